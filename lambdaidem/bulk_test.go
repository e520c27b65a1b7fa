package lambdaidem_test

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/aws/aws-lambda-go/events"

	"github.com/lambdaidem/toolkit/dynamostore"
	"github.com/lambdaidem/toolkit/lambdaidem"
	"github.com/lambdaidem/toolkit/lambdaidem/idemtest"
	"github.com/lambdaidem/toolkit/lambdaidem/store"
)

type sqsEntries = []*lambdaidem.Entry[events.SQSMessage]

// bulkRun is a bulk handler that notes each of its calls as the IDs in it, with a
// "?" after one that is in doubt.
type bulkRun struct {
	*fixture
	handler func(context.Context, events.SQSEvent) (events.SQSEventResponse, error)
	work    func(context.Context, sqsEntries) error
	mu      sync.Mutex
	calls   []string
}

func newBulkRun(f *fixture, o lambdaidem.SQSOptions) *bulkRun {
	r := &bulkRun{fixture: f}
	o.ReportBatchItemFailures = true
	r.handler = lambdaidem.SQSBulk(f.guard, func(ctx context.Context, entries sqsEntries) error {
		var ids []string
		for _, e := range entries {
			ids = append(ids, e.Record.MessageId+map[bool]string{true: "?"}[e.Attempt.InDoubt])
		}
		r.mu.Lock()
		r.calls = append(r.calls, strings.Join(ids, " "))
		r.mu.Unlock()
		if r.work == nil {
			return nil
		}
		return r.work(ctx, entries)
	}, &o)
	return r
}

// withStaging runs a test on a store that commits staged writes.
func withStaging(t *testing.T, c config, o lambdaidem.SQSOptions, test func(*bulkRun, *idemtest.Store)) {
	t.Helper()
	synctest.Test(t, func(t *testing.T) {
		s := newShop(t, c)
		test(newBulkRun(&fixture{T: t, guard: s.guard}, o), s.store)
	})
}

func (r *bulkRun) want(event events.SQSEvent, wantFailed string, wantCalls ...string) {
	r.Helper()
	r.calls = nil
	response, _ := r.handler(r.Context(), event)
	if got := strings.Join(failedIn(response), " "); got != wantFailed || !slices.Equal(r.calls, wantCalls) {
		r.Errorf("the calls were %q, and %q failed; want %q, and %q", r.calls, got, wantCalls, wantFailed)
	}
}

// hold starts a call that waits. The func lets it succeed, and gives the IDs that failed.
func (r *bulkRun) hold(ids ...string) func() []string {
	proceed, done := make(chan struct{}), make(chan []string)
	work := r.work
	r.work = func(ctx context.Context, entries sqsEntries) (err error) {
		if work != nil {
			err = work(ctx, entries)
		}
		<-proceed
		return err
	}
	go func() {
		response, _ := r.handler(r.Context(), batchOf(ids...))
		done <- failedIn(response)
	}()
	synctest.Wait()
	return func() []string { close(proceed); return <-done }
}

func failEntry(id string, err error) func(context.Context, sqsEntries) error {
	return func(_ context.Context, entries sqsEntries) error {
		for _, e := range entries {
			if e.Record.MessageId == id {
				e.Fail(err)
			}
		}
		return nil
	}
}

// stageEach stages a write to a table named for each entry.
func stageEach(ctx context.Context, entries sqsEntries) error {
	for _, e := range entries {
		if err := dynamostore.StageOr(ctx, errNoStock, conditionalPut(e.Record.MessageId)); err != nil {
			return err
		}
	}
	return nil
}

func tablesWritten(s *idemtest.Store) (tables []string) {
	for _, w := range s.Committed() {
		tables = append(tables, *w.Put.TableName)
	}
	return tables
}

func redelivered(event events.SQSEvent) events.SQSEvent {
	for i := range event.Records {
		event.Records[i].Attributes = map[string]string{"ApproximateReceiveCount": "2"}
	}
	return event
}

func TestOneWriteCompletesABulkCallForEveryReader(t *testing.T) {
	withFixture(t, config{}, func(f *fixture) {
		writes := 0
		f.tamper(func(ctx context.Context, w []store.Write) []store.Reply { writes += len(w); return f.Store.Put(ctx, w) })
		r := newBulkRun(f, lambdaidem.SQSOptions{})
		r.want(batchOf("a", "b", "a", "c"), "", "a b c")
		f.equal(writes, 3+1)

		time.Sleep(24 * time.Hour) // long after the leases
		r.want(batchOf("c", "d", "a"), "", "d")
		ran, failed := f.deliver(f.Context(), batchOf("b", "e"), lambdaidem.SQSOptions{}, nil)
		f.wantDelivery(ran, failed, "e", "")
		record, err := f.guard.Lookup(f.Context(), "a")
		f.is(err, nil)
		f.equal(record.State, store.Completed)
		f.is(f.guard.Retry(f.Context(), "a"), lambdaidem.ErrCannotRetry)
		f.is(f.guard.Forget(f.Context(), "a"), nil)
		r.want(batchOf("a", "b", "e"), "", "a")
	})
}

func TestAnEntryHasItsPayloadAndTheKeyThatASingleHandlerWouldGet(t *testing.T) {
	withFixture(t, config{}, func(f *fixture) {
		var single lambdaidem.Attempt
		f.deliver(f.Context(), batchOf("a"), lambdaidem.SQSOptions{}, func(ctx context.Context, _ string) error {
			single, _ = lambdaidem.AttemptFrom(ctx)
			return errBoom
		})
		r := newBulkRun(f, lambdaidem.SQSOptions{})
		r.work = func(ctx context.Context, entries sqsEntries) error {
			_, inAttempt := lambdaidem.AttemptFrom(ctx)
			f.equal(inAttempt, false)
			f.equal(entries[0].Attempt, single)
			f.equal(string(entries[0].Payload), `"a"`)
			return nil
		}
		r.want(batchOf("a"), "", "a")
	})
}

func TestAFailedEntryEndsAloneAndThoseBehindItAreInDoubt(t *testing.T) {
	withFixture(t, config{}, func(f *fixture) {
		r, event := newBulkRun(f, lambdaidem.SQSOptions{}), batchOf("g:a", "g:b", "h:c", "g:d")
		r.work = failEntry("b", errBoom)
		r.want(event, "b d", "a b c d")
		r.work = failEntry("d", errDeclined)
		r.want(event, "d", "b d?")
		r.want(event, "d")
	})
}

func TestNothingBehindARecordThatCannotRunIsInTheCall(t *testing.T) {
	withFixture(t, config{}, func(f *fixture) {
		_, _ = lambdaidem.Do(f.Context(), f.guard, "b", "other", returning(0))
		event := batchOf("g:a", "g:b", "g:c", "h:d")
		newBulkRun(f, lambdaidem.SQSOptions{}).want(event, "b c", "a d")
		setAside := lambdaidem.SQSOptions{DeadLetter: func(context.Context, events.SQSMessage, error) error { return nil }}
		newBulkRun(f, setAside).want(batchOf("g:e", "g:b", "g:c"), "", "e", "c")
		newBulkRun(f, setAside).want(batchOf("g:e", "g:c"), "")
	})
}

func TestAFailedEntryKeepsAStagedTotalFromCommitting(t *testing.T) {
	withStaging(t, config{}, lambdaidem.SQSOptions{}, func(r *bulkRun, s *idemtest.Store) {
		r.work = func(ctx context.Context, entries sqsEntries) error {
			return errors.Join(stageEach(ctx, entries), failEntry("b", errBoom)(ctx, entries))
		}
		r.want(batchOf("a", "b", "c"), "b", "a b c", "a? c?")
		r.equal(tablesWritten(s), []string{"a", "c"})
	})
}

func TestACallIsSplitUntilTheCauseIsAlone(t *testing.T) {
	failsWith := func(err error) func(context.Context, sqsEntries) error {
		return func(ctx context.Context, entries sqsEntries) error {
			if slices.ContainsFunc(entries, func(e *lambdaidem.Entry[events.SQSMessage]) bool { return e.Record.MessageId == "c" }) {
				return err
			}
			return stageEach(ctx, entries)
		}
	}
	for cause, work := range map[string]func(context.Context, sqsEntries) error{
		"a refused write": stageEach, "a Failure": failsWith(errDeclined), "an error on a redelivery": failsWith(errBoom),
	} {
		t.Run(cause, func(t *testing.T) {
			event := batchOf("a", "b", "c", "d")
			if strings.HasSuffix(cause, "redelivery") {
				event = redelivered(event)
			}
			withStaging(t, config{}, lambdaidem.SQSOptions{}, func(r *bulkRun, s *idemtest.Store) {
				s.FailConditions(idemtest.OnTable("c"))
				r.work = work
				r.want(event, "c", "a b c d", "a? b?", "c? d?", "c?", "d?")
				r.equal(tablesWritten(s), []string{"a", "b", "d"})
			})
			withStaging(t, config{HoldInDoubt: true}, lambdaidem.SQSOptions{}, func(r *bulkRun, s *idemtest.Store) {
				s.FailConditions(idemtest.OnTable("c"))
				r.work = work
				r.want(event, "a b c d", "a b c d")
				r.want(event, "a b c d")
			})
		})
	}
}

func TestAnErrorOnAFirstDeliveryReleasesTheWholeCall(t *testing.T) {
	withFixture(t, config{}, func(f *fixture) {
		r := newBulkRun(f, lambdaidem.SQSOptions{})
		r.work = func(context.Context, sqsEntries) error { return errBoom }
		r.want(batchOf("a", "b"), "a b", "a b")
		r.work = func(context.Context, sqsEntries) error { panic("boom") }
		r.want(batchOf("c", "d"), "c d", "c d")
		r.work = nil
		r.want(batchOf("a", "b", "c", "d"), "", "a? b? c? d?")
	})
}

func TestASizeThatFittedIsRemembered(t *testing.T) {
	withStaging(t, config{}, lambdaidem.SQSOptions{}, func(r *bulkRun, s *idemtest.Store) {
		r.work = stageEach
		for _, first := range []bool{true, false} {
			event := batchOf(numbered(1000)[map[bool]int{false: 500}[first]:][:500]...)
			r.calls = nil
			_, err := r.handler(r.Context(), event)
			if rerun := strings.Contains(strings.Join(r.calls, ""), "?"); err != nil || rerun != first {
				t.Errorf("%d calls and %v; want some run again: %v", len(r.calls), err, first)
			}
		}
		r.equal(len(r.calls), 8)
		r.equal(len(s.Committed()), 1000)
	})
}

func TestACallIsSizedToTheTimeLeft(t *testing.T) {
	withFixture(t, config{}, func(f *fixture) {
		r := newBulkRun(f, lambdaidem.SQSOptions{})
		r.work = func(ctx context.Context, entries sqsEntries) error {
			select {
			case <-time.After(time.Duration(len(entries)) * 10 * time.Millisecond):
			case <-ctx.Done():
			}
			return ctx.Err()
		}
		left := 1000
		for receive := 0; receive < 7 && left > 0; receive++ {
			response, _ := r.handler(f.within(3*time.Second), batchOf(numbered(1000)...))
			left = len(response.BatchItemFailures)
		}
		f.equal(left, 0)
	})
}

func TestCallsThatShareAGroupRunInOrderAndOthersAtOnce(t *testing.T) {
	withFixture(t, config{}, func(f *fixture) {
		var specs []string
		for i := range 40 {
			specs = append(specs, fmt.Sprintf("%d:%d-%02d", i%2, i%2, i))
		}
		var order [2][]string
		r, began := newBulkRun(f, lambdaidem.SQSOptions{BulkSize: 5, Concurrency: 4}), time.Now()
		r.work = func(_ context.Context, entries sqsEntries) error {
			time.Sleep(time.Second)
			for _, e := range entries {
				id := e.Record.MessageId
				order[id[0]-'0'] = append(order[id[0]-'0'], id)
			}
			return nil
		}
		_, err := r.handler(f.Context(), batchOf(specs...))
		f.is(err, nil)
		f.equal(len(order[0]) == 20 && slices.IsSorted(order[0]) && slices.IsSorted(order[1]), true)
		f.equal(time.Since(began), 4*time.Second)
	})
}

func TestTheNextCallsClaimsDoNotCompeteWithACommit(t *testing.T) {
	withFixture(t, config{}, func(f *fixture) {
		var landed tape
		f.tamper(func(ctx context.Context, w []store.Write) []store.Reply {
			if w[0].Record.State == store.Receipt {
				time.Sleep(time.Second)
			}
			fmt.Fprintf(&landed, "%d %s; ", len(w), w[0].Record.State)
			return f.Store.Put(ctx, w)
		})
		newBulkRun(f, lambdaidem.SQSOptions{BulkSize: 2}).want(batchOf("a", "b", "c", "d"), "", "a b", "c d")
		f.equal(landed.String(), "2 running; 1 receipt; 2 running; 1 receipt; ")
	})
}

func TestStepUndoAndStageAlwaysAreErrorsInABulkHandler(t *testing.T) {
	for _, misuse := range []func(context.Context){
		func(ctx context.Context) { _, _ = lambdaidem.Step(ctx, "s", returning(1)) },
		func(ctx context.Context) { lambdaidem.Undo(ctx, "u", failing(nil)) },
		func(ctx context.Context) { _ = dynamostore.StageAlways(ctx, conditionalPut("t")) },
	} {
		withStaging(t, config{}, lambdaidem.SQSOptions{}, func(r *bulkRun, s *idemtest.Store) {
			r.work = func(ctx context.Context, _ sqsEntries) error { misuse(ctx); return nil }
			if _, err := r.handler(r.Context(), batchOf("a", "b")); !strings.Contains(fmt.Sprint(err), "use a handler of one record") || len(s.Committed()) > 0 {
				t.Errorf("got %v", err)
			}
		})
	}
}

func TestATakeoverOfOneEntryShutsOutTheWholeCommit(t *testing.T) {
	withStaging(t, config{}, lambdaidem.SQSOptions{}, func(r *bulkRun, s *idemtest.Store) {
		r.work = stageEach
		finish := r.hold("a", "b")
		fast, err := lambdaidem.New(s, config{Name: "order", Logger: slog.New(slog.DiscardHandler), Now: func() time.Time { return time.Now().Add(time.Minute) }})
		r.is(err, nil)
		taker := newBulkRun(&fixture{T: r.T, guard: fast}, lambdaidem.SQSOptions{})
		taker.work = stageEach
		taker.want(batchOf("a"), "", "a?")
		r.equal(finish(), []string{"a", "b"})
		r.want(batchOf("a", "b"), "", "b?")
		r.equal(tablesWritten(s), []string{"a", "b"})
	})
}

func TestLapsedRecordsRunAmongThirtyTwoAtMost(t *testing.T) {
	withFixture(t, config{}, func(f *fixture) {
		victim := newBulkRun(f.peer(config{}), lambdaidem.SQSOptions{})
		victim.work = func(context.Context, sqsEntries) error { victim.down.Store(true); return nil }
		_, _ = victim.handler(f.Context(), batchOf(numbered(100)...))
		time.Sleep(time.Minute)
		r := newBulkRun(f, lambdaidem.SQSOptions{})
		_, err := r.handler(f.Context(), batchOf(numbered(100)...))
		f.is(err, nil)
		f.equal(len(r.calls), 4)
		f.equal(strings.Count(r.calls[0], "?"), 32)
	})
}

func TestAnExpiredBulkClaimIsNotCommittedByItsFrozenOwner(t *testing.T) {
	var frozen atomic.Int64
	now := func() time.Time { return time.Now().Add(time.Duration(frozen.Load())) }
	withStaging(t, config{Retention: time.Minute, Now: now}, lambdaidem.SQSOptions{}, func(r *bulkRun, s *idemtest.Store) {
		r.work = stageEach
		finish := r.hold("a")
		frozen.Store(int64(2 * time.Minute))
		taker := newBulkRun(r.fixture, lambdaidem.SQSOptions{})
		taker.work = stageEach
		taker.want(batchOf("a"), "", "a")
		r.equal(finish(), []string{"a"})
		r.equal(tablesWritten(s), []string{"a"})
	})
}

// Two calls that each held a part of one batch would otherwise wait for each other.
func TestABulkCallRunsWhatItHoldsBeforeItWaitsForAnotherOwner(t *testing.T) {
	withFixture(t, config{Wait: time.Minute}, func(f *fixture) {
		finish := newBulkRun(f, lambdaidem.SQSOptions{}).hold("g:b")
		r, began := newBulkRun(f, lambdaidem.SQSOptions{}), time.Now()
		r.work = func(_ context.Context, entries sqsEntries) error {
			if entries[0].Record.MessageId == "a" {
				time.AfterFunc(time.Second, func() { finish() })
			}
			return nil
		}
		r.want(batchOf("g:b", "h:a", "g:c", "h:d"), "", "a d", "c")
		if took := time.Since(began); took > 2*time.Second {
			f.Errorf("the batch took %v, though the other owner finished a second after its first call", took)
		}
	})
}

func TestABulkCallThatFailsHalfwayLeavesDoubt(t *testing.T) {
	withFixture(t, config{HoldInDoubt: true}, func(f *fixture) {
		r, charged, down := newBulkRun(f, lambdaidem.SQSOptions{}), map[string]int{}, true
		r.work = func(_ context.Context, entries sqsEntries) error {
			for _, e := range entries {
				if e.Record.MessageId == "c" && down {
					return errBoom
				}
				charged[e.Record.MessageId]++
			}
			return nil
		}
		_, _ = r.handler(f.Context(), batchOf("a", "b", "c"))
		down = false
		_, _ = r.handler(f.Context(), batchOf("a", "b", "c"))
		if charged["a"] > 1 {
			t.Errorf("under HoldInDoubt the calls were %q, and the charges %v", r.calls, charged)
		}
	})
}

func TestForgetRefusesAReceipt(t *testing.T) {
	withStaging(t, config{}, lambdaidem.SQSOptions{}, func(r *bulkRun, s *idemtest.Store) {
		var id string
		r.work = func(ctx context.Context, entries sqsEntries) error {
			id = entries[0].Attempt.ID
			return stageEach(ctx, entries)
		}
		r.want(batchOf("a", "b", "c"), "", "a b c")
		record, _ := r.guard.LookupID(r.Context(), id)
		err := r.guard.ForgetID(r.Context(), record.Receipt)
		time.Sleep(time.Minute)
		_, _ = r.handler(r.Context(), batchOf("a", "b", "c"))
		if n := len(s.Committed()); n != 3 {
			t.Errorf("Forget of %s gave %v, and %d writes committed for 3 messages", record.Receipt, err, n)
		}
	})
}

func TestAFailureIsNotStoredAheadOfItsGroup(t *testing.T) {
	withStaging(t, config{}, lambdaidem.SQSOptions{}, func(r *bulkRun, s *idemtest.Store) {
		var second string
		r.work = func(ctx context.Context, entries sqsEntries) error {
			balance := 100
			for _, e := range entries {
				if balance -= 80; balance < 0 {
					second = e.Attempt.ID
					e.Fail(errDeclined)
				} else if err := dynamostore.StageOr(ctx, errNoStock, conditionalPut(e.Record.MessageId)); err != nil {
					return err
				}
			}
			return nil
		}
		s.FailConditions(idemtest.OnTable("a"))
		_, _ = r.handler(r.Context(), batchOf("acct:a", "acct:b"))
		if record, _ := r.guard.LookupID(r.Context(), second); second == "" || record.Answer.Failed {
			t.Errorf("b is declined for good because of a's debit, and %d debits committed", len(s.Committed()))
		}
	})
}

func TestFailAfterReturnIsLogged(t *testing.T) {
	withFixture(t, config{}, func(f *fixture) {
		r := newBulkRun(f, lambdaidem.SQSOptions{})
		var kept sqsEntries
		r.work = func(_ context.Context, entries sqsEntries) error { kept = entries; return nil }
		r.want(batchOf("a"), "", "a")
		if kept[0].Fail(errBoom); !strings.Contains(f.log.String(), "boom") {
			t.Error("a is acknowledged, and its failure left no trace")
		}
	})
}

func TestACallOfFixedCostIsNotStuckAtOneEntry(t *testing.T) {
	withFixture(t, config{}, func(f *fixture) {
		r := newBulkRun(f, lambdaidem.SQSOptions{})
		r.work = func(ctx context.Context, _ sqsEntries) error { // a load that takes 3 s at any size
			select {
			case <-time.After(3 * time.Second):
			case <-ctx.Done():
			}
			return ctx.Err()
		}
		_, _ = r.handler(f.within(10*time.Second), batchOf("quiet-hour"))
		left := 0
		for range 20 {
			response, _ := r.handler(f.within(10*time.Second), batchOf(numbered(1000)...))
			left = len(response.BatchItemFailures)
		}
		if left > 0 {
			t.Errorf("%d of 1000 are left after 20 invocations, and one call would have done; last calls %q", left, r.calls[len(r.calls)-3:])
		}
	})
}

func TestOneOversizedRecordDoesNotShrinkLaterCallsToOne(t *testing.T) {
	withStaging(t, config{}, lambdaidem.SQSOptions{}, func(r *bulkRun, _ *idemtest.Store) {
		r.work = func(ctx context.Context, entries sqsEntries) error {
			if entries[0].Record.MessageId == "odd" {
				return dynamostore.Stage(ctx, conditionalPut("t"), conditionalPut("t"))
			}
			return dynamostore.Stage(ctx, conditionalPut("total"))
		}
		_, _ = r.handler(r.Context(), batchOf(append([]string{"odd"}, numbered(2000)[1000:1999]...)...))
		r.calls = nil
		_, _ = r.handler(r.Context(), batchOf(numbered(1000)...))
		if len(r.calls) > 2 {
			t.Errorf("500 had fitted, and the next 1000 good records took %d calls", len(r.calls))
		}
	})
}

// A seal is not fenced by the claim, so one on old news would shut out a healthy owner.
func TestOldNewsOfAClaimDoesNotSealItsReceipt(t *testing.T) {
	withFixture(t, config{Lease: time.Second}, func(f *fixture) {
		owner := newBulkRun(f, lambdaidem.SQSOptions{})
		finish := owner.hold("a")
		seen, err := f.guard.Lookup(f.Context(), "a")
		f.is(err, nil)

		slow := f.peer(config{})
		slow.onPut.Store(func(ctx context.Context, writes []store.Write) []store.Reply {
			defer time.Sleep(1500 * time.Millisecond)
			return f.Store.Put(ctx, writes)
		})
		newBulkRun(slow, lambdaidem.SQSOptions{}).want(batchOf("a"), "a")
		f.is(f.guard.ForgetRecord(f.Context(), seen), lambdaidem.ErrInProgress)
		if receipt := f.Store.Get(f.Context(), []string{seen.Receipt})[0].Record; receipt != nil {
			t.Error("the receipt was sealed")
		}
		f.equal(len(finish()), 0)
	})
}
