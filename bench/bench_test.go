package main

import (
	"bytes"
	"context"
	"errors"
	"math"
	"os"
	"path/filepath"
	"reflect"
	"strings"
	"testing"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/dynamodb"
	"github.com/aws/aws-sdk-go-v2/service/dynamodb/types"

	"github.com/lambdaidem/toolkit/bench/contender"
	"github.com/lambdaidem/toolkit/internal/rig"
)

type attributes = map[string]types.AttributeValue

func text(s string) types.AttributeValue { return &types.AttributeValueMemberS{Value: s} }

// sized returns an item of size bytes, given an id of one.
func sized(id string, size int) attributes {
	return attributes{"id": text(id), "b": &types.AttributeValueMemberB{Value: bytes.Repeat([]byte{7}, size-4)}}
}

func proxied(t *testing.T, r route) (*proxy, *dynamodb.Client) {
	p := startProxy(t)
	p.reset(r)
	return p, rig.DynamoDB(t, func(o *dynamodb.Options) { o.BaseEndpoint = &p.url })
}

func TestProxyAnswersAsDynamoDBLocalDoesAndCountsUnits(t *testing.T) {
	var table string
	var db *dynamodb.Client
	put := func(it attributes) func(context.Context) (any, error) {
		return func(ctx context.Context) (any, error) {
			_, err := db.PutItem(ctx, &dynamodb.PutItemInput{
				TableName: &table, Item: it, ConditionExpression: aws.String("attribute_not_exists(id)"),
				ReturnValuesOnConditionCheckFailure: types.ReturnValuesOnConditionCheckFailureAllOld,
			})
			if refusal, ok := errors.AsType[*types.ConditionalCheckFailedException](err); ok {
				return refusal.Item, nil
			}
			return nil, err
		}
	}
	get := func(id string) func(context.Context) (any, error) {
		return func(ctx context.Context) (any, error) {
			out, err := db.GetItem(ctx, &dynamodb.GetItemInput{TableName: &table, Key: attributes{"id": text(id)}, ConsistentRead: aws.Bool(true)})
			if err != nil {
				return nil, err
			}
			return out.Item, nil
		}
	}
	execute := func(statement, value string, ids ...string) func(context.Context) (any, error) {
		return func(ctx context.Context) (any, error) {
			var in dynamodb.BatchExecuteStatementInput
			for _, id := range ids {
				in.Statements = append(in.Statements, types.BatchStatementRequest{
					Statement: aws.String(strings.Replace(statement, "$table", table, 1)), Parameters: []types.AttributeValue{text(value), text(id)},
				})
			}
			out, err := db.BatchExecuteStatement(ctx, &in)
			if err != nil {
				return nil, err
			}
			codes := make([]types.BatchStatementErrorCodeEnum, len(out.Responses))
			for i, r := range out.Responses {
				if r.Error != nil {
					codes[i] = r.Error.Code
				}
			}
			return codes, nil
		}
	}
	steps := []struct {
		name          string
		call          func(context.Context) (any, error)
		writes, reads int
	}{
		{"two inserts", execute(`INSERT INTO "$table" VALUE {'s':?,'id':?}`, "new", "x", "y"), 2, 0},
		{"a put of 1 KB", put(sized("a", 1024)), 1, 0},
		{"a put of a byte more", put(sized("b", 1025)), 2, 0},
		{"a put of over 4 KB", put(sized("c", 4097)), 5, 0},
		{"a refused put, billed by the stored item", put(sized("c", 10)), 5, 0},
		{"a read of over 4 KB", get("c"), 0, 2},
		{"a read of nothing", get("absent"), 0, 1},
		{"an insert that is refused, and one that is not", execute(`INSERT INTO "$table" VALUE {'s':?,'id':?}`, "new", "b", "z"), 3, 0},
		{"updates, one past 1 KB", execute(`UPDATE "$table" SET "s"=? WHERE "id"=?`, "changed", "a", "x"), 3, 0},
		{"an UpdateItem", func(ctx context.Context) (any, error) {
			_, err := db.UpdateItem(ctx, &dynamodb.UpdateItemInput{
				TableName: &table, Key: attributes{"id": text("a")}, UpdateExpression: aws.String("SET #t = :t"),
				ExpressionAttributeNames: map[string]string{"#t": "t"}, ExpressionAttributeValues: attributes{":t": text("added")},
			})
			return nil, err
		}, 2, 0},
		{"a batch read of the updated item and of nothing", func(ctx context.Context) (any, error) {
			out, err := db.BatchGetItem(ctx, &dynamodb.BatchGetItemInput{RequestItems: map[string]types.KeysAndAttributes{
				table: {Keys: []attributes{{"id": text("a")}, {"id": text("absent")}}, ConsistentRead: aws.Bool(true)},
			}})
			if err != nil {
				return nil, err
			}
			return out.Responses[table], nil
		}, 0, 2},
		{"a transaction, at double the price", func(ctx context.Context) (any, error) {
			_, err := db.TransactWriteItems(ctx, &dynamodb.TransactWriteItemsInput{TransactItems: []types.TransactWriteItem{
				{Put: &types.Put{TableName: &table, Item: sized("d", 10)}}, {Put: &types.Put{TableName: &table, Item: sized("e", 1025)}},
			}})
			return nil, err
		}, 6, 0},
	}

	var fromLocal []any
	for _, local := range []bool{true, false} {
		var p *proxy
		p, db = proxied(t, route{local, flat(0)})
		if table = "no-such-table"; local {
			table = rig.Table(t)
		}
		for i, step := range steps {
			answer, err := step.call(t.Context())
			rig.Must(t, err)
			if got := p.take(); got.requests != 1 || got.writeUnits != step.writes || got.readUnits != step.reads || got.wrongReplies != 0 {
				t.Errorf("%s, on %s: counted %+v, want %d write and %d read units", step.name, table, got, step.writes, step.reads)
			}
			if local {
				fromLocal = append(fromLocal, answer)
			} else if !reflect.DeepEqual(answer, fromLocal[i]) {
				t.Errorf("%s: the proxy answers %v, and DynamoDB Local %v", step.name, answer, fromLocal[i])
			}
		}
	}
}

func TestProxyOwnsUpToASuccessThatItShouldHaveRefused(t *testing.T) {
	p, db := proxied(t, route{latency: flat(0)})
	for range 2 {
		_, err := db.PutItem(t.Context(), &dynamodb.PutItemInput{
			TableName: aws.String("table"), Item: sized("a", 10), ConditionExpression: aws.String("attribute_not_exists(id)"),
		})
		rig.Must(t, err)
	}
	if got := p.take(); got.wrongReplies != 1 || got.requests != 2 || got.connections < 1 {
		t.Errorf("counted %+v, want one wrong reply in two requests, and a connection", got)
	}
}

func TestGoContendersDoTheWorkInTheExpectedRequestsAndUnits(t *testing.T) {
	b := newBench(t, options{})
	us, plain := b.start(ours, b.build("ours")), b.start(baseline, b.build("bare"))
	type spent struct{ requests, writeUnits int }
	for _, c := range []struct {
		workload
		want map[*process]spent
	}{
		{single("one event", contender.Event), map[*process]spent{us: {2, 2}, plain: {2, 2}}},
		{single("one request", contender.HTTP), map[*process]spent{us: {2, 2}, plain: {2, 2}}},
		{single("a plain write", contender.Event).with(writes), map[*process]spent{us: {3, 3}, plain: {3, 3}}},
		{single("a staged write", contender.Event).with(stages), map[*process]spent{us: {2, 5}, plain: {3, 3}}},
		{batch("in turn", 10, 1), map[*process]spent{us: {11, 20}, plain: {20, 20}}},
		{batch("duplicates", 10, 1).with(duplicate), map[*process]spent{us: {1, 0}, plain: {10, 10}}},
		{batch("bulk", 100, 100).with(bulk), map[*process]spent{us: {5, 101}, plain: {200, 200}}},
		{batch("a counter", 100, 100).with(bulk, counts), map[*process]spent{us: {5, 104}, plain: {300, 300}}},
		{batch("items", 10, 1).with(bulk, stages), map[*process]spent{us: {2, 32}, plain: {30, 30}}},
		{batch("a copy", 10, 1).with(bulk, counts, func(w *workload) { w.copies = 10 }), map[*process]spent{us: {4, 14}}},
		{batch("a failure", 10, 1).with(bulk, counts, func(w *workload) { w.failing = true }), map[*process]spent{us: {3, 15}}},
	} {
		for p, want := range c.want {
			s := b.turn(p, c.workload, route{latency: flat(time.Millisecond)}, 1)
			if got := (spent{s.requests, s.writeUnits}); got != want {
				t.Errorf("%s, %s: spent %+v, want %+v", p.name, c.name, got, want)
			}
		}
	}
}

func TestARequestTakesWhatWasMeasuredForItsKindAndSize(t *testing.T) {
	for _, c := range []struct {
		operation, item string
		items           int
		want            float64
	}{
		{"PutItem", `"TableName":`, 1, 7.55},
		{"BatchExecuteStatement", `"Statement":`, 25, 10.2},
		{"BatchGetItem", `"id":`, 5, 8.14},
		{"TransactWriteItems", `"TableName":`, 5, 25.3},
		{"TransactWriteItems", `"TableName":`, 15, 28.7},
	} {
		got := latency{}.of(c.operation, itemsIn(c.operation, strings.Repeat(c.item, c.items)))
		if want := time.Duration(math.Round(c.want * 1e6)); got != want {
			t.Errorf("%s of %d takes %v, want %v", c.operation, c.items, got, want)
		}
	}
}

func TestCheckRefusesWorkThatWasNotDone(t *testing.T) {
	const good = `{"batchItemFailures":[]}`
	w := batch("", 10, 1)
	report := func(runs int, answers ...string) contender.Report {
		return contender.Report{Runs: runs, Answers: answers}
	}
	rig.Must(t, w.check(1, report(10, good), tally{completions: 10}))
	for name, err := range map[string]error{
		"a run is missing":        w.check(1, report(9, good), tally{completions: 10}),
		"a completion is missing": w.check(1, report(10, good), tally{completions: 9}),
		"an answer is missing":    w.check(1, report(10), tally{completions: 10}),
		"a record failed":         w.check(1, report(10, `{"batchItemFailures":[{"itemIdentifier":"a"}]}`), tally{completions: 10}),
		"the proxy was wrong":     w.check(1, report(10, good), tally{completions: 10, wrongReplies: 1}),
		"a write is missing":      w.with(writes).check(1, report(10, good), tally{completions: 10, effects: 9}),
		"a write was doubled":     w.with(counts).check(1, report(10, good), tally{completions: 10, effects: 11}),
		"a duplicate ran":         w.with(duplicate).check(1, report(1, good), tally{}),
		"a request got a 503":     single("", contender.HTTP).check(1, report(1, `{"statusCode":503,"body":"{}"}`), tally{completions: 1}),
	} {
		if err == nil {
			t.Errorf("passed, though %s", name)
		}
	}
}

func TestFloorCountsSequentialRoundTrips(t *testing.T) {
	for _, c := range []struct {
		workload
		want time.Duration
	}{
		{single("one", contender.Do), 2},
		{single("steps", contender.Do).with(func(w *workload) { w.Steps = 3 }), 5},
		{batch("in turn", 10, 1), 11},
		{batch("four at once", 10, 4), 4},
		{batch("three groups", 10, 10).with(func(w *workload) { w.groups = 3 }), 5},
		{batch("duplicates", 10, 1).with(duplicate), 1},
		{batch("bulk", 10, 1).with(bulk), 2},
	} {
		if got := c.floor(flat(1)); got != c.want {
			t.Errorf("%s: %d round trips, want %d", c.name, got, c.want)
		}
	}
}

func TestWriteReplacesEachMarkedSectionAndNothingElse(t *testing.T) {
	page, err := splice("a\n<!-- bench:x -->\nold\n<!-- /bench:x -->\nb\n", section{"x", "new\n"})
	if want := "a\n<!-- bench:x -->\nnew\n<!-- /bench:x -->\nb\n"; page != want || err != nil {
		t.Errorf("got %q, %v; want %q", page, err, want)
	}
	if _, err := splice(page, section{"y", ""}); err == nil {
		t.Error("a section with no markers was dropped in silence")
	}
	for name, path := range pageOf {
		doc, err := os.ReadFile(filepath.Join("..", path))
		rig.Must(t, err)
		_, err = splice(string(doc), section{name: name})
		rig.Must(t, err)
	}
}
