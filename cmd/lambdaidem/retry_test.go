package main

import (
	"bytes"
	"context"
	"crypto/rand"
	"errors"
	"flag"
	"fmt"
	"io"
	"log/slog"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/aws/aws-lambda-go/events"
	"github.com/aws/aws-sdk-go-v2/service/dynamodb"
	"golang.org/x/sync/errgroup"

	"github.com/lambdaidem/toolkit/internal/rig"
	"github.com/lambdaidem/toolkit/lambdaidem"
	"github.com/lambdaidem/toolkit/lambdaidem/idemtest"
	"github.com/lambdaidem/toolkit/lambdaidem/store"
)

var bug = &lambdaidem.Failure{Code: "bug", Message: "no such country"}

// with returns the same table under a guard of other settings.
func (r records) with(c lambdaidem.Config) records {
	var err error
	c.Logger = slog.New(slog.DiscardHandler)
	r.guard, err = lambdaidem.New(r.store, c)
	rig.Must(r.t, err)
	return r
}

// order delivers a key to a handler that charges in a step and then returns then.
func (r records) order(key string, charges *atomic.Int32, then error) error {
	_, err := lambdaidem.Do(r.t.Context(), r.guard, key, nil, func(ctx context.Context) (string, error) {
		_, err := lambdaidem.Step(ctx, "charge", func(context.Context) (string, error) { charges.Add(1); return "card 4242", nil })
		return "shipped", errors.Join(err, then)
	})
	return err
}

// undone stores a failure whose undo returned undoErr.
func (r records) undone(key string, undoErr error) {
	_, _ = lambdaidem.Do(r.t.Context(), r.guard, key, nil, func(ctx context.Context) (int, error) {
		lambdaidem.Undo(ctx, "refund", func(context.Context) error { return undoErr })
		_, _ = lambdaidem.Step(ctx, "charge", func(context.Context) (int, error) { return 1, nil })
		return 0, bug
	})
}

func idOf(key string) string {
	id, _ := lambdaidem.RecordID("pay", "", key)
	return id
}

func TestRetryReopensOneFailureAndKeepsItsStepsForAsLongAsItsGuardWould(t *testing.T) {
	const quarter = 90 * 24 * time.Hour
	r, charges := newRecords(t).with(lambdaidem.Config{Name: "pay", Retention: quarter}), new(atomic.Int32)
	_ = r.order("k", charges, bug)
	args := []string{"retry", "-g", "pay", "-k", "k"}
	command(t, exitNo, args...).says("failed", `"charge" success: card 4242`, "Reopen 1 record", "nothing was done")
	if err := r.order("k", charges, nil); !errors.Is(err, bug) {
		t.Fatalf("reopened without a yes: %v", err)
	}
	interactive(t, strings.NewReader("y\n"), exitYes, args...).says("reopened 1 record", "redrive")
	command(t, exitYes, args...).says("open already")
	if v := decode[recordView](command(t, exitYes, "inspect", "--json", idOf("k"))); v.Status != statusReopened || v.ExpiresAt.Sub(v.UpdatedAt) != quarter {
		t.Errorf("after the retry: %+v", v)
	}
	if err := r.order("k", charges, nil); err != nil || charges.Load() != 1 {
		t.Errorf("the redelivery gave %v, after %d charges", err, charges.Load())
	}
	command(t, exitNo, append(args, "--yes")...).says("it succeeded", "reopened 0 records")
	command(t, exitNo, "retry", "--yes", r.put("pay", "live", store.Running, time.Hour, false)).says("a live owner")
	command(t, exitNo, "retry", "--yes", idOf("unused")).says("never seen")
}

func TestRetryReopensExactlyWhatAFilterMatches(t *testing.T) {
	r, charges := newRecords(t), new(atomic.Int32)
	for i := range 12 {
		_ = r.order(fmt.Sprint(i), charges, bug)
	}
	declined := &lambdaidem.Failure{Code: "declined"}
	old := r.with(lambdaidem.Config{Name: "pay", Now: func() time.Time { return time.Now().Add(-48 * time.Hour) }})
	other := r.with(lambdaidem.Config{Name: "pay#other"})
	_, _, _ = r.order("declined", charges, declined), old.order("old", charges, bug), other.order("0", charges, bug)
	r.undone("undone", nil)
	before := charges.Load()

	args := []string{"retry", "-g", "pay", "--code", "bug", "--since", "24h", "--page-size=5", "--progress=0s"}
	shown := command(t, exitNo, args...)
	shown.says("Reopen 12 records", "scanning: ")
	if rows := strings.Join(strings.Fields(shown.stderr), " "); !strings.Contains(rows, `12 failed bug "charge" reopen 1 failed bug "charge" leave: its steps were undone`) {
		t.Errorf("the summary is\n%s", shown.stderr)
	}
	o := command(t, exitNo, append(args, "--yes", "--json")...)
	o.says("reopening: 12 of 12")
	if got := decode[retried](o); got.Reopened != 12 || len(got.Left) != 1 || got.Left[0].ID != idOf("undone") {
		t.Errorf("retry reported %+v", got)
	}
	if waiting := listed(command(t, exitYes, "list", "--json", "--status=reopened")); len(waiting) != 12 {
		t.Errorf("reopened: %q", waiting)
	}
	for i := range 12 {
		rig.Must(t, r.order(fmt.Sprint(i), charges, nil))
	}
	if r.order("declined", charges, nil) == nil || r.order("old", charges, nil) == nil || other.order("0", charges, nil) == nil {
		t.Error("a failure outside the filter was reopened")
	}
	if again := charges.Load() - before; again != 0 {
		t.Errorf("%d charges were made again", again)
	}
	command(t, exitNo, "retry", "-g", "pay", "--code", "", "--yes").says("matches")
	command(t, exitYes, "retry", "-g", "pay", "--code", "bug", "--until", "24h", "--yes").says("reopened 1 record")
}

func TestRetryLiftsHoldsOnlyWhenAskedTo(t *testing.T) {
	r, charges := newRecords(t).with(lambdaidem.Config{Name: "pay", HoldInDoubt: true}), new(atomic.Int32)
	_ = r.order("k", charges, lambdaidem.InDoubt(io.EOF))
	command(t, exitNo, "retry", "-g", "pay", "--status", "failed", "--yes")
	if err := r.order("k", charges, nil); !errors.Is(err, lambdaidem.ErrInDoubt) {
		t.Fatalf("not held: %v", err)
	}
	command(t, exitYes, "retry", "-g", "pay", "--status", "in-doubt", "--yes").says("warning: 1 record in doubt", "reopened 1 record")
	if err := r.order("k", charges, nil); err != nil || charges.Load() != 1 {
		t.Errorf("the redelivery gave %v, after %d charges", err, charges.Load())
	}
}

func TestRetrySparesARecordThatChangedSinceItWasShown(t *testing.T) {
	r, charges := newRecords(t), new(atomic.Int32)
	_, _ = r.order("same", charges, bug), r.order("changed", charges, bug)
	declined := &lambdaidem.Failure{Code: "declined"}
	meanwhile := slowYes(func() {
		rig.Must(t, r.guard.Retry(t.Context(), "changed"))
		_ = r.order("changed", charges, declined)
	})
	interactive(t, meanwhile, exitNo, "retry", "-g", "pay", "--code", "bug").says("reopened 1 record", idOf("changed")+": it has changed")
	if err := r.order("changed", charges, nil); !errors.Is(err, declined) {
		t.Errorf("the newer failure was reopened: %v", err)
	}
}

func TestRetryStopsAtAnInterruptOrAFaultAndCanBeRunAgain(t *testing.T) {
	r, charges := newRecords(t), new(atomic.Int32)
	for i := range 10 {
		_ = r.order(fmt.Sprint(i), charges, bug)
	}
	args := []string{"retry", "-g", "pay", "--code=bug", "--json", "--concurrency=1", "--progress=0s"}
	ctx, interrupt := context.WithCancel(t.Context())
	defer interrupt()
	var stdout strings.Builder
	code := run(&app{ctx: ctx, stdout: &stdout, stderr: onLine{"reopening: 3 of", interrupt}}, append(args, "--yes"))
	reopened, left := decode[retried](outcome{t: t, stdout: stdout.String()}).Reopened, listed(command(t, exitYes, "list", "--json", "--code=bug"))
	if code != exitUnknown || reopened < 3 || len(left) == 0 || reopened+len(left) != 10 {
		t.Fatalf("it exited with %d, reported %d and left %d", code, reopened, len(left))
	}
	dropTable := slowYes(func() {
		_, err := rig.DynamoDB(t).DeleteTable(t.Context(), &dynamodb.DeleteTableInput{TableName: &r.table})
		rig.Must(t, err)
	})
	interactive(t, dropTable, exitUnknown, args...).says(fmt.Sprint("stopped after 0 of ", len(left)), "does not exist")
}

// onLine is a terminal whose watcher acts on seeing some text.
type onLine struct {
	text string
	act  func()
}

func (w onLine) Write(line []byte) (int, error) {
	if bytes.Contains(line, []byte(w.text)) {
		w.act()
	}
	return len(line), nil
}

func TestRetryWarnsOfAFailedStepWhichRunsOnceItIsRenamed(t *testing.T) {
	r := newRecords(t)
	deliver := func(step string, result error) error {
		_, err := lambdaidem.Do(t.Context(), r.guard, "k", nil, func(ctx context.Context) (int, error) {
			return lambdaidem.Step(ctx, step, func(context.Context) (int, error) { return 0, result })
		})
		return err
	}
	_ = deliver("label", bug)
	command(t, exitYes, "retry", "-g", "pay", "--code", "bug", "--yes").says(`"label" (failed)`, "rename it")
	rig.Must(t, deliver("label-2", nil))
}

func TestListFindsFailuresByCodeAndCompletedWork(t *testing.T) {
	r, charges := newRecords(t), new(atomic.Int32)
	_, _, _ = r.order("bug", charges, bug), r.order("final", charges, lambdaidem.Final(io.EOF)), r.order("done", charges, nil)
	_ = r.order("released", charges, io.EOF)
	r.undone("undoing", io.EOF)
	large := make([]byte, 500<<10)
	rand.Read(large)
	_, _ = lambdaidem.Do(t.Context(), r.guard, "large", nil, func(ctx context.Context) (int, error) {
		_, _ = lambdaidem.Step(ctx, "scan", func(context.Context) ([]byte, error) { return large, nil })
		return 0, bug
	})
	for flags, keys := range map[string][]string{
		"--limit=0": {"failed bug", "failed final", "failed large", "undoing undoing"}, "--code=bug": {"failed bug", "failed large"},
		"--code=": {"failed final"}, "--status=completed,released": {"completed done", "released released"}, "--until=1h": nil,
		"--status=any --code=bug --since=2020-01-31t09:00:00+01:00": {"failed bug", "failed large", "undoing undoing"},
	} {
		var want []string
		for _, line := range keys {
			status, key, _ := strings.Cut(line, " ")
			want = append(want, status+" "+idOf(key))
		}
		slices.Sort(want)
		if got := listed(command(t, exitYes, append([]string{"list", "--json"}, strings.Fields(flags)...)...)); !slices.Equal(got, want) {
			t.Errorf("%s: %q, want %q", flags, got, keys)
		}
	}
}

func TestAStoredResponseIsFoundByItsStatusAndItsRolesMarkerIsNoWork(t *testing.T) {
	r := newRecords(t)
	event := idemtest.Request{Key: "k"}.APIGatewayV2()
	event.RequestContext.Authorizer = &events.APIGatewayV2HTTPRequestContextAuthorizerDescription{
		IAM: &events.APIGatewayV2HTTPRequestContextAuthorizerIAMDescription{UserARN: "arn:aws:sts::123456789012:assumed-role/shop/one"},
	}
	_, err := lambdaidem.APIGatewayV2(r.guard, func(context.Context, events.APIGatewayV2HTTPRequest) (events.APIGatewayV2HTTPResponse, error) {
		return events.APIGatewayV2HTTPResponse{StatusCode: 402}, nil
	}, nil)(t.Context(), event)
	rig.Must(t, err)
	if got := decode[listing](command(t, exitYes, "list", "--json", "--status=any")); got.Scanned != 2 || len(got.Records) != 1 || got.Records[0].Code != "402" {
		t.Errorf("list gave %+v", got)
	}
	command(t, exitYes, "retry", "-g", "pay", "--code", "402", "--yes").says("reopened 1 record")
}

func TestEveryCommandReadsABulkClaimThroughItsReceipt(t *testing.T) {
	// The claims' leases ended long ago, so without their receipt they would look lapsed.
	r := newRecords(t).with(lambdaidem.Config{Name: "pay", Now: func() time.Time { return time.Now().Add(-time.Hour) }})
	var ran []string
	deliver := func() {
		lambdaidem.Bulk(r.guard, func(_ context.Context, entries []*lambdaidem.Entry[string]) error {
			for _, e := range entries {
				if ran = append(ran, e.Record); e.Record == "c" {
					e.Fail(bug)
				}
			}
			return nil
		}, nil)(t.Context(), []lambdaidem.Message[string]{{Record: "a", Key: "a"}, {Record: "b", Key: "b"}, {Record: "c", Key: "c"}})
	}
	deliver()
	want := slices.Sorted(slices.Values([]string{"completed " + idOf("a"), "completed " + idOf("b"), "failed " + idOf("c")}))
	for flag, want := range map[string][]string{"--status=any": want, "--status=completed": want[:2], "--limit=0": want[2:], "--status=in-doubt": nil} {
		if got := listed(command(t, exitYes, "list", "--json", flag)); !slices.Equal(got, want) {
			t.Errorf("%s: %q, want %q", flag, got, want)
		}
	}
	if v := decode[recordView](command(t, exitYes, "inspect", "--json", idOf("a"))); v.Status != statusCompleted || v.InDoubt || v.Lapses != 0 {
		t.Errorf("inspect gave %+v", v)
	}
	command(t, exitNo, "retry", "--yes", idOf("a")).says("it succeeded")
	command(t, exitNo, "retry", "--yes", "-g", "pay", "--status=in-doubt").says("matches")
	command(t, exitYes, "forget", "--yes", idOf("b")).says("completed")
	if deliver(); !slices.Equal(ran, []string{"a", "b", "c", "b"}) {
		t.Errorf("the handler got %q", ran)
	}
}

// reversed stands in for a cipher, of which the command knows nothing.
type reversed struct{}

func (reversed) Encrypt(text, _ []byte) ([]byte, error) {
	text = bytes.Clone(text)
	slices.Reverse(text)
	return text, nil
}
func (c reversed) Decrypt(text, _ []byte) ([]byte, error) { return c.Encrypt(text, nil) }

func TestASealedFailureIsFoundAndRetriedButNotPrinted(t *testing.T) {
	r, charges := newRecords(t).with(lambdaidem.Config{Name: "pay", Cipher: reversed{}}), new(atomic.Int32)
	_ = r.order("k", charges, bug)
	command(t, exitYes, "inspect", idOf("k")).says(`"charge" success, sealed`, `failure "bug", sealed`)
	v := decode[recordView](command(t, exitYes, "inspect", "--json", idOf("k")))
	for _, a := range append(v.Steps, *v.Answer) {
		if !a.Sealed || a.Text != "" || a.Base64 != nil {
			t.Errorf("a sealed answer is shown as %+v", a)
		}
	}
	command(t, exitYes, "retry", "-g", "pay", "--code", "bug", "--yes")
	if err := r.order("k", charges, nil); err != nil || charges.Load() != 1 {
		t.Errorf("the redelivery gave %v, after %d charges", err, charges.Load())
	}
}

func TestInspectSaysWhatBecameOfAKey(t *testing.T) {
	r := newRecords(t)
	command(t, exitNo, "inspect", idOf("k")).says("no records at all")
	_, _ = lambdaidem.Do(t.Context(), r.guard, "tried", nil, func(context.Context) (int, error) { return 0, io.EOF })
	r.do(t.Context(), "forgotten", "")
	rig.Must(t, r.guard.Forget(t.Context(), "forgotten"))
	r.undone("undone", nil)
	r.undone("undoing", io.EOF)

	command(t, exitNo, "inspect", idOf("tried")).says("tried and given up", "1 (attempts that gave up", "counts as new")
	command(t, exitNo, "inspect", idOf("forgotten")).says("it is forgotten")
	command(t, exitNo, "inspect", idOf("unused")).says("never seen")
	command(t, exitNo, "inspect", "-g", "Pay", "-k", "tried").says(`no record in the table has the guard's name "Pay"; the names there are ["pay"]`)
	command(t, exitYes, "inspect", idOf("undone")).says("failed", `"charge" success`, `"refund" is done`, "no retry", "no such country")
	command(t, exitYes, "inspect", idOf("undoing")).says("undoing", `"refund" is unfinished`, "no such country")
	command(t, exitYes, "inspect", r.put("pay", "died", store.Running, -time.Minute, false)).says("in-doubt", "1 (leases that ended")
}

func TestForgetWarnsOfWhatItWouldDrop(t *testing.T) {
	r := newRecords(t)
	_ = r.order("failed", new(atomic.Int32), bug)
	r.undone("undoing", io.EOF)
	r.undone("undone", nil)
	r.do(t.Context(), "plain", "")
	command(t, exitYes, "forget", "--yes", idOf("failed")).says("warning: this drops the saved steps", "lambdaidem retry '"+idOf("failed"))
	command(t, exitNo, "forget", idOf("undoing")).says("they will never run", "only redrive")
	for key, unwanted := range map[string]string{"plain": "warning", "undone": "lambdaidem retry"} {
		if o := command(t, exitNo, "forget", idOf(key)); strings.Contains(o.stderr, unwanted) {
			t.Errorf("%s: %s", key, o.stderr)
		}
	}
}

func TestIDPrintsWhatTheGuardLogsAndNeedsNoAWS(t *testing.T) {
	isolate(t)
	t.Setenv("AWS_REGION", "")
	if got := command(t, exitYes, "id", "-g", "pay", "-k", "order-17").stdout; got != idOf("order-17")+"\n" {
		t.Errorf("id printed %q", got)
	}
}

var tableSize = flag.Int("records", 5000, "how many records BenchmarkListAndRetry stores; half are failures")

// Run it with -benchtime 1x.
func BenchmarkListAndRetry(b *testing.B) {
	r, charges := newRecords(b), new(atomic.Int32)
	var listing, retrying time.Duration
	timed := func(total *time.Duration, want string, args ...string) {
		began := time.Now()
		command(b, exitYes, args...).says(want)
		*total += time.Since(began)
	}
	for b.Loop() {
		var workers errgroup.Group
		workers.SetLimit(8)
		for i := range *tableSize {
			workers.Go(func() error { _ = r.order(fmt.Sprint(i), charges, []error{bug, nil}[i%2]); return nil })
		}
		rig.Must(b, workers.Wait())
		failures := (*tableSize + 1) / 2
		timed(&listing, fmt.Sprint(failures, " found"), "list", "--code=bug", "--limit=0")
		timed(&retrying, fmt.Sprint("reopened ", failures), "retry", "-g", "pay", "--code=bug", "--yes")
	}
	b.ReportMetric(listing.Seconds()/float64(b.N), "s/list")
	b.ReportMetric(retrying.Seconds()/float64(b.N), "s/retry")
}

func TestRetryShowsEveryCodeThatItReopens(t *testing.T) {
	r, charges := newRecords(t), new(atomic.Int32)
	for i := range 20 {
		_ = r.order(fmt.Sprint(i), charges, &lambdaidem.Failure{Code: fmt.Sprint("bug", i)})
	}
	_ = r.order("x", charges, &lambdaidem.Failure{Code: "fraud"})
	if o := command(t, exitNo, "retry", "-g", "pay", "--status", "failed"); !strings.Contains(o.stderr, "fraud") {
		t.Error("it would reopen a code that it did not show")
	}
}
