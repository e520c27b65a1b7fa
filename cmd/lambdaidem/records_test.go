package main

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"slices"
	"strconv"
	"strings"
	"sync/atomic"
	"testing"
	"time"
	"unicode/utf8"

	"github.com/aws/aws-lambda-go/events"
	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/feature/dynamodb/attributevalue"
	"github.com/aws/aws-sdk-go-v2/service/dynamodb"
	"github.com/aws/aws-sdk-go-v2/service/dynamodb/types"

	"github.com/lambdaidem/toolkit/dynamostore"
	"github.com/lambdaidem/toolkit/internal/rig"
	"github.com/lambdaidem/toolkit/lambdaidem"
	"github.com/lambdaidem/toolkit/lambdaidem/idemtest"
	"github.com/lambdaidem/toolkit/lambdaidem/store"
)

// records is a table, which the command finds through the environment, and a guard "pay" on it.
type records struct {
	t     testing.TB
	table string
	store *dynamostore.Store
	guard *lambdaidem.Guard
}

func newRecords(t testing.TB) records {
	onStack(t)
	return recordsIn(t, rig.Table(t), nil)
}

func recordsIn(t testing.TB, table string, o *dynamostore.Options) records {
	t.Setenv("IDEMPOTENCY_TABLE", table)
	s := dynamostore.New(rig.DynamoDB(t), table, o)
	g, err := lambdaidem.New(s, lambdaidem.Config{Name: "pay", Logger: slog.New(slog.DiscardHandler)})
	rig.Must(t, err)
	return records{t, table, s, g}
}

// do returns what a delivery of the key gets, if its handler would return result.
func (r records) do(ctx context.Context, key, result string) string {
	got, err := lambdaidem.Do(ctx, r.guard, key, nil, func(context.Context) (string, error) { return result, nil })
	rig.Must(r.t, err)
	return got
}

// put writes a record whose lease ends after lease, and which expires an hour later.
func (r records) put(guard, key string, state store.State, lease time.Duration, inDoubt bool) string {
	id, _ := lambdaidem.RecordID(guard, "", key)
	now := time.Now()
	rig.Must(r.t, r.store.Put(r.t.Context(), []store.Write{{Record: store.Record{
		ID: id, State: state, Owner: "owner", Version: 1, InDoubt: inDoubt,
		UpdatedAt: now, LeaseUntil: now.Add(lease), ExpiresAt: now.Add(lease + time.Hour),
	}}})[0].Err)
	return id
}

func stringKeys(t *testing.T, ttl string, names ...string) string {
	in := &dynamodb.CreateTableInput{TableName: aws.String(rig.Name("table")), BillingMode: types.BillingModePayPerRequest}
	for i, name := range names {
		in.AttributeDefinitions = append(in.AttributeDefinitions, types.AttributeDefinition{AttributeName: &name, AttributeType: "S"})
		in.KeySchema = append(in.KeySchema, types.KeySchemaElement{AttributeName: &name, KeyType: []types.KeyType{"HASH", "RANGE"}[i]})
	}
	return rig.CreateTable(t, in, ttl)
}

func TestInspectFindsARecordHoweverItIsNamed(t *testing.T) {
	r := newRecords(t)
	r.do(t.Context(), "a,b", "plain")
	r.do(t.Context(), lambdaidem.JoinKey("a", "b"), "joined")
	r.do(idemtest.TenantContext(t.Context(), "acme"), "a,b", "tenant's")
	_, err := lambdaidem.APIGatewayV2(r.guard, func(context.Context, events.APIGatewayV2HTTPRequest) (events.APIGatewayV2HTTPResponse, error) {
		return events.APIGatewayV2HTTPResponse{StatusCode: 201, Body: "scoped"}, nil
	}, nil)(t.Context(), idemtest.Request{Key: "k", Caller: "buyer"}.APIGatewayV2())
	rig.Must(t, err)

	for want, args := range map[string][]string{
		"success: plain":            {"-k", "a,b"},
		"success: joined":           {"-k", "a", "-k", "b"},
		"success: tenant's":         {"-k", "a,b", "--tenant", "acme"},
		"success, HTTP 201: scoped": {"-k", "k", "--scope", `iam="arn:aws:iam::123456789012:user/buyer"`},
	} {
		view := decode[recordView](command(t, exitYes, append([]string{"inspect", "--json", "-g", "pay"}, args...)...))
		command(t, exitYes, "inspect", view.ID).says("completed", want)
	}
	command(t, exitNo, "inspect", "-g", "pay", "-k", "unused").says("there is no record")
	command(t, exitUnknown, "inspect", "-t", rig.Name("missing"), "-g", "pay", "-k", "a,b").says("does not exist")
}

func TestTheEndpointFlagWinsOverTheEnvironment(t *testing.T) {
	r := newRecords(t)
	r.do(t.Context(), "k", "found")
	endpoint := *rig.DynamoDB(t).Options().BaseEndpoint
	t.Setenv("AWS_ENDPOINT_URL_DYNAMODB", "http://"+rig.FreeAddr(t))
	command(t, exitYes, "inspect", "-g", "pay", "-k", "k", "--endpoint-url", endpoint).says("found")
}

func TestStoredTextStaysText(t *testing.T) {
	r := newRecords(t)
	const hostile = "é\x1b[2J\nstatus\tforged\r\u009b\u202e\x7f\U000e0041"
	_, _ = lambdaidem.Do(t.Context(), r.guard, "steps", nil, func(ctx context.Context) (int, error) {
		_, _ = lambdaidem.Step(ctx, hostile, func(context.Context) (string, error) { return hostile, nil })
		_, _ = lambdaidem.Step(ctx, "bytes", func(context.Context) (string, error) { return "\x9b\xff", nil })
		_, _ = lambdaidem.Step(ctx, "failure", func(context.Context) (int, error) { return 0, lambdaidem.Final(errors.New(hostile)) })
		return 0, lambdaidem.InDoubt(errors.New("timeout"))
	})
	r.put(hostile, "k", store.Running, time.Hour, false)
	_ = r.order("coded", new(atomic.Int32), &lambdaidem.Failure{Code: hostile})

	asJSON := command(t, exitYes, "inspect", "-g", "pay", "-k", "steps", "--json")
	if steps := decode[recordView](asJSON).Steps; steps[0].Step != hostile || steps[0].Text != hostile || string(steps[1].Base64) != "\x9b\xff" {
		t.Errorf("JSON changed the steps: %+v", steps)
	}
	for _, o := range []outcome{
		asJSON, command(t, exitYes, "inspect", "-g", "pay", "-k", "steps"), command(t, exitYes, "list"), command(t, exitYes, "list", "--json"),
		command(t, exitNo, "retry", "-g", "pay", "--status=in-doubt"), command(t, exitNo, "retry", "-g", "pay", "--status=failed"),
		command(t, exitYes, "id", "-g", hostile, "-k", "k"), command(t, exitNo, "inspect", "-g", "misspelt", "-k", "k"),
		command(t, exitNo, "forget", "-g", "pay", "-k", "steps"), command(t, exitNo, "inspect", "-g", hostile, "-k", "unused"),
	} {
		text := o.stdout + o.stderr
		if o.says("é"); strings.ContainsFunc(text, func(r rune) bool { return r != '\n' && !strconv.IsPrint(r) }) ||
			!utf8.ValidString(text) || strings.Contains(text, "[2J\n") {
			t.Errorf("a terminal would act on %q", text)
		}
	}
}

func TestForgetAsksFirst(t *testing.T) {
	r := newRecords(t)
	r.do(t.Context(), "k", "first")
	args := []string{"forget", "-g", "pay", "-k", "k"}
	for _, answer := range []string{"", "\n", "n\n", "yesterday\n"} {
		interactive(t, strings.NewReader(answer), exitNo, args...).says("success: first", "[y/N]")
	}
	if got := r.do(t.Context(), "k", "second"); got != "first" {
		t.Fatalf("forgotten without a yes: %q", got)
	}
	interactive(t, strings.NewReader("Y\r\n"), exitYes, args...).says("forgot pay#")
	command(t, exitNo, args...).says("there is no record")
	if got := r.do(t.Context(), "k", "second"); got != "second" {
		t.Errorf("the key still replays %q", got)
	}
	if got := decode[struct{ Forgotten recordView }](command(t, exitYes, append(args, "--yes", "--json")...)); got.Forgotten.Answer.Text != "second" {
		t.Errorf("forget reported %+v", got)
	}
}

// slowYes is a person during whose thinking something happens.
type slowYes func()

func (meanwhile slowYes) Read(p []byte) (int, error) {
	meanwhile()
	return copy(p, "y\n"), io.EOF
}

func TestForgetSparesALiveOwnerAndARecordThatChangedSinceItWasShown(t *testing.T) {
	r := newRecords(t)
	command(t, exitNo, "forget", "--yes", r.put("pay", "live", store.Running, time.Hour, false)).says("a live owner")

	_, _ = lambdaidem.Do(t.Context(), r.guard, "k", nil, func(context.Context) (int, error) { return 0, lambdaidem.InDoubt(io.EOF) })
	retry := slowYes(func() { r.do(t.Context(), "k", "paid") })
	interactive(t, retry, exitNo, "forget", "-g", "pay", "-k", "k").says("in-doubt", "has changed")
	if got := r.do(t.Context(), "k", "paid again"); got != "paid" {
		t.Errorf("the new answer was forgotten: %q", got)
	}
}

func TestARecordThatLostAPartCanBeShownAndForgotten(t *testing.T) {
	r := newRecords(t)
	large := make([]byte, 500<<10)
	rand.Read(large)
	r.do(t.Context(), "k", string(large))
	command(t, exitYes, "inspect", "-g", "pay", "-k", "k").says("(512000 bytes)")

	db := rig.DynamoDB(t)
	all, err := db.Scan(t.Context(), &dynamodb.ScanInput{TableName: &r.table})
	rig.Must(t, err)
	part := slices.IndexFunc(all.Items, func(it map[string]types.AttributeValue) bool { return it[dynamostore.StateAttribute] == nil })
	_, err = db.DeleteItem(t.Context(), &dynamodb.DeleteItemInput{TableName: &r.table, Key: map[string]types.AttributeValue{"id": all.Items[part]["id"]}})
	rig.Must(t, err)

	command(t, exitYes, "forget", "-g", "pay", "-k", "k", "--yes").says("a part of it is lost")
	if got := r.do(t.Context(), "k", "new"); got != "new" {
		t.Errorf("the key replays %d bytes", len(got))
	}
}

func listed(o outcome) (lines []string) {
	o.t.Helper()
	for _, r := range decode[listing](o).Records {
		lines = append(lines, fmt.Sprint(r.Status, " ", r.ID))
	}
	return slices.Sorted(slices.Values(lines))
}

func TestListShowsWhatIsInProgressOrInDoubt(t *testing.T) {
	r := newRecords(t)
	r.do(t.Context(), "completed", "")
	r.put("pay", "released", store.Released, 0, false)
	r.put("pay", "expired", store.Running, -2*time.Hour, true)
	live := "in-progress " + r.put("pay", "live", store.Running, time.Hour, true)
	lapsed := "in-doubt " + r.put("pay", "lapsed", store.Running, -time.Minute, false)
	marked := "in-doubt " + r.put("pay#other", "marked", store.Released, 0, true)
	for _, attributes := range []map[string]string{{"id": "powertools"}, {"id": "damaged", dynamostore.StateAttribute: "running"}} {
		item, _ := attributevalue.MarshalMap(attributes)
		_, err := rig.DynamoDB(t).PutItem(t.Context(), &dynamodb.PutItemInput{TableName: &r.table, Item: item})
		rig.Must(t, err)
	}
	for flag, want := range map[string][]string{
		"--limit=0": {live, lapsed, marked, "unreadable damaged"}, "--guard=pay": {live, lapsed},
		"--status=in-doubt": {lapsed, marked}, "--status=in-progress": {live}, "--guard=none": nil,
	} {
		slices.Sort(want)
		if got := listed(command(t, exitYes, "list", "--json", flag)); !slices.Equal(got, want) {
			t.Errorf("%s: %q, want %q", flag, got, want)
		}
	}
	command(t, exitYes, "list", "--page-size=3", "--progress=0s").says("scanning: ", "4 found in ") // 8 items, until TTL takes the expired one
	command(t, exitUnknown, "list", "-t", rig.Name("missing")).says("ResourceNotFound")
}

func TestListPagesThroughASingleTableDesignWithNoGapOrRepeat(t *testing.T) {
	onStack(t)
	r := recordsIn(t, stringKeys(t, "", "pk", "sk"), &dynamostore.Options{PartitionKey: "pk", SortKey: "sk"})
	var want []string
	for i := range 11 {
		r.do(t.Context(), fmt.Sprint("done", i), "")
		want = append(want, "in-progress "+r.put("pay", fmt.Sprint(i), store.Running, time.Hour, false))
	}
	slices.Sort(want)
	for _, pageSize := range []string{"1", "5", "100"} {
		var got []string
		for after, more := "", true; more; more = after != "" {
			o := command(t, exitYes, "list", "--json", "--partition-key=pk", "--sort-key=sk", "--limit=3", "--page-size", pageSize, "--after", after)
			if page := listed(o); len(page) > 3 || len(got) > len(want) {
				t.Fatalf("a page of %d, after %d", len(page), len(got))
			}
			got, after = append(got, listed(o)...), decode[listing](o).Next
		}
		if slices.Sort(got); !slices.Equal(got, want) {
			t.Errorf("pages of %s gave %q, want %q", pageSize, got, want)
		}
	}
}
