package lambdaidem_test

import (
	"context"
	"crypto/rand"
	"fmt"
	"runtime"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/aws/aws-lambda-go/events"

	"github.com/lambdaidem/toolkit/lambdaidem"
	"github.com/lambdaidem/toolkit/lambdaidem/store"
)

func (f *fixture) wantDelivery(ran, failed []string, wantRan, wantFailed string) {
	f.Helper()
	if got := strings.Join(ran, " "); got != wantRan {
		f.Errorf("ran %q, want %q", got, wantRan)
	}
	if got := strings.Join(failed, " "); got != wantFailed {
		f.Errorf("failed %q, want %q", got, wantFailed)
	}
}

// lapse leaves a key as if so many processes had died while they held it.
func (f *fixture) lapse(id string, times int) {
	for range times {
		victim := f.peer(config{})
		victim.deliver(f.Context(), batchOf(id), lambdaidem.SQSOptions{}, func(context.Context, string) error {
			victim.tamper(func(context.Context, []store.Write) []store.Reply {
				return []store.Reply{{Err: store.Permanent(errDown)}}
			})
			return errBoom
		})
		time.Sleep(time.Minute)
	}
}

func TestTroubledRecordsRunAfterTheRestUnlessTheirGroupForbids(t *testing.T) {
	withFixture(t, config{}, func(f *fixture) {
		o := lambdaidem.SQSOptions{}
		f.lapse("a:twice", 2)
		f.lapse("c:once", 1)
		f.deliver(f.Context(), batchOf("b:failed"), o, failOn("failed", errBoom))
		ran, failed := f.deliver(f.Context(), batchOf("a:twice", "a:behind", "b:failed", "c:once", "d:new"), o, nil)
		f.wantDelivery(ran, failed, "new once failed twice behind", "")
	})
}

func TestARecordThatHasLapsedRunsByItself(t *testing.T) {
	withFixture(t, config{}, func(f *fixture) {
		f.lapse("a", 1)
		f.lapse("b", 1)
		f.deliver(f.Context(), batchOf("a", "b", "c"), lambdaidem.SQSOptions{Concurrency: 3}, func(ctx context.Context, id string) error {
			time.Sleep(time.Second)
			for _, other := range []string{"a", "b", "c"} {
				if r, _ := f.guard.Lookup(ctx, other); other != id && r.Held(time.Now()) {
					t.Errorf("%s was claimed while %s ran", other, id)
				}
			}
			return nil
		})
	})
}

func TestAKillerWaitsWhileOthersCanBeAcknowledgedButOnlyForAnHour(t *testing.T) {
	withFixture(t, config{}, func(f *fixture) {
		o := lambdaidem.SQSOptions{}
		f.lapse("alone", 3)
		f.lapse("killer", 3)
		ran, failed := f.deliver(f.Context(), batchOf("killer", "a"), o, nil)
		f.wantDelivery(ran, failed, "a", "killer")
		ran, failed = f.deliver(f.Context(), batchOf("alone"), o, nil)
		f.wantDelivery(ran, failed, "alone", "")
		time.Sleep(time.Hour)
		ran, failed = f.deliver(f.Context(), batchOf("killer", "b"), o, nil)
		f.wantDelivery(ran, failed, "b killer", "")
	})
}

func TestRetryClearsTheLapses(t *testing.T) {
	withFixture(t, config{}, func(f *fixture) {
		f.lapse("killer", 3)
		f.is(f.guard.Retry(f.Context(), "killer"), nil)
		ran, failed := f.deliver(f.Context(), batchOf("killer", "a"), lambdaidem.SQSOptions{}, nil)
		f.wantDelivery(ran, failed, "killer a", "")
	})
}

type statusError int

func (statusError) Error() string         { return "the service said no" }
func (e statusError) HTTPStatusCode() int { return int(e) }

func TestDeadLetterTakesOnlyWhatNoRetryCanHelp(t *testing.T) {
	withFixture(t, config{}, func(f *fixture) {
		f.lapse("g:killer", 3)
		_, _ = lambdaidem.Do(f.Context(), f.guard, "mismatch", "other", returning(0))
		var taken []string
		o := lambdaidem.SQSOptions{
			Key: func(m events.SQSMessage) (string, error) {
				return m.MessageId, map[string]error{"keyless": errBoom, "unavailable": statusError(503), "timeout": context.DeadlineExceeded}[m.MessageId]
			},
			DeadLetter: func(_ context.Context, m events.SQSMessage, cause error) error {
				if taken = append(taken, m.MessageId); cause == nil || m.MessageId == "unsent" {
					return errDown
				}
				return nil
			},
		}
		event := batchOf("g:unreadable", "g:keyless", "g:mismatch", "g:declined", "g:killer", "g:good", "erred", "unavailable", "timeout", "unsent")
		event.Records[0].Body = "{"
		ran, failed := f.deliver(f.Context(), event, o, func(_ context.Context, id string) error {
			return map[string]error{"declined": errDeclined, "unsent": errDeclined, "erred": errBoom}[id]
		})
		f.wantDelivery(ran, failed, "declined erred unsent good", "erred unavailable timeout unsent")
		f.equal(taken, []string{"unreadable", "keyless", "mismatch", "declined", "unsent", "killer"})
	})
}

func TestDeadLetterTakesWorkThatIsHeldButNothingBehindAFailure(t *testing.T) {
	withFixture(t, config{HoldInDoubt: true}, func(f *fixture) {
		f.lapse("held", 1)
		o := lambdaidem.SQSOptions{DeadLetter: func(context.Context, events.SQSMessage, error) error { return nil }}
		event := batchOf("held", "g:erred", "g:")
		ran, failed := f.deliver(f.Context(), events.SQSEvent{Records: event.Records[:2]}, o, failOn("erred", errBoom))
		f.wantDelivery(ran, failed, "erred", "erred")
		_, failed = f.deliver(f.Context(), events.SQSEvent{Records: event.Records[1:]}, o, failOn("erred", errBoom))
		f.equal(len(failed), 2)
	})
}

func TestCallersWithShortDeadlinesSayNothingOfTheStore(t *testing.T) {
	var reports []lambdaidem.Report
	observe := func(_ context.Context, r lambdaidem.Report) { reports = append(reports, r) }
	withFixture(t, config{Breaker: &lambdaidem.Breaker{}, Observer: observe}, func(f *fixture) {
		latency := 8 * time.Millisecond
		f.tamper(func(ctx context.Context, w []store.Write) []store.Reply {
			select {
			case <-time.After(latency):
				return f.Store.Put(ctx, w)
			case <-ctx.Done():
				return []store.Reply{{Err: ctx.Err()}}
			}
		})
		for range 5 {
			_, err := f.do(f.within(3*time.Millisecond), nil)
			f.is(err, context.DeadlineExceeded)
		}
		for _, r := range reports {
			f.equal(r.Records[0].Outcome, lambdaidem.OutcomeNotStarted)
			f.equal(slices.ContainsFunc(r.StoreCalls, func(c lambdaidem.StoreCall) bool { return c.Err != nil }), false)
		}
		f.expect(1, nil, nil)

		latency = time.Hour // a hung store still opens it
		for range 5 {
			_, _ = f.do(f.within(time.Second), nil)
		}
		_, err := f.do(f.Context(), nil)
		f.equal(strings.Contains(fmt.Sprint(err), "breaker is open"), true)
	})
}

func TestARecordStartsWithoutWaitingForTheSlowestClaim(t *testing.T) {
	for _, hold := range []bool{false, true} {
		withFixture(t, config{HoldInDoubt: hold}, func(f *fixture) {
			hot, _ := lambdaidem.RecordID("op", "", "a")
			began := time.Now()
			f.tamper(func(ctx context.Context, writes []store.Write) (replies []store.Reply) {
				for i, w := range writes {
					if w.Record.ID == hot && time.Since(began) < time.Second {
						replies = append(replies, store.Reply{Err: store.ErrThrottled})
					} else {
						replies = append(replies, f.Store.Put(ctx, writes[i:i+1])...)
					}
				}
				return replies
			})
			ran, failed := f.deliver(f.Context(), batchOf("a", "b", "c"), lambdaidem.SQSOptions{}, func(_ context.Context, id string) error {
				if id != "a" && time.Since(began) > 0 {
					t.Errorf("%s waited %v", id, time.Since(began))
				}
				return nil
			})
			f.wantDelivery(ran, failed, "b c a", "")
		})
	}
}

func TestATakeoverIsInDoubtThoughTheClockStepsBackMeanwhile(t *testing.T) {
	var ahead atomic.Int64
	withFixture(t, config{Now: func() time.Time { return time.Now().Add(time.Duration(ahead.Load())) }}, func(f *fixture) {
		finish := newBulkRun(f.peer(config{}), lambdaidem.SQSOptions{}).hold("a")
		ahead.Store(int64(time.Minute))
		f.tamper(func(ctx context.Context, w []store.Write) []store.Reply {
			if w[0].Record.State == store.Receipt {
				ahead.Store(0)
			}
			return f.Store.Put(ctx, w)
		})
		ran, failed := f.deliver(f.Context(), batchOf("a"), lambdaidem.SQSOptions{}, func(ctx context.Context, _ string) error { return f.inDoubt(true, nil)(ctx) })
		f.wantDelivery(ran, failed, "a", "")
		finish()
	})
}

func setAsideIn(ids *[]string) func(context.Context, events.SQSMessage, error) error {
	return func(_ context.Context, m events.SQSMessage, _ error) error {
		*ids = append(*ids, m.MessageId)
		return nil
	}
}

func TestOneUnreadableBodyDoesNotDeadLetterItsWholeCall(t *testing.T) {
	withFixture(t, config{}, func(f *fixture) {
		var dead []string
		r := newBulkRun(f, lambdaidem.SQSOptions{DeadLetter: setAsideIn(&dead)})
		one := lambdaidem.JSONBody(func(context.Context, string) error { return nil })
		r.work = func(ctx context.Context, entries sqsEntries) error {
			for _, e := range entries {
				if err := one(ctx, e.Record); err != nil {
					return err
				}
			}
			return nil
		}
		event := batchOf("bad", "b", "c")
		event.Records[0].Body = "{"
		_, _ = r.handler(f.Context(), event)
		if slices.Contains(dead, "b") {
			t.Errorf("set aside and acknowledged: %q", dead)
		}
	})
}

func TestANestedBatchsUnreadableRecordIsNotOurs(t *testing.T) {
	withFixture(t, config{}, func(f *fixture) {
		inner := lambdaidem.SQS(f.peer(config{Name: "inner"}).guard, lambdaidem.JSONBody(func(_ context.Context, id string) error { return errBoom }), &lambdaidem.SQSOptions{ReportBatchItemFailures: true})
		var dead []string
		f.deliver(f.Context(), batchOf("outer"), lambdaidem.SQSOptions{DeadLetter: setAsideIn(&dead)}, func(ctx context.Context, _ string) error {
			event := batchOf("bad", "passing")
			event.Records[0].Body = "{"
			_, err := inner(ctx, event)
			return err
		})
		f.equal(dead, []string{})
	})
}

func TestWaitDoesNotTurnAWholeCallIntoKillers(t *testing.T) {
	c := config{Wait: 10 * time.Second}
	withFixture(t, c, func(f *fixture) {
		event := batchOf(numbered(100)...)
		var sizes []int
		for range 3 {
			victim := newBulkRun(f.peer(c), lambdaidem.SQSOptions{})
			var died time.Time
			victim.work = func(_ context.Context, entries sqsEntries) error {
				if entries[0].Record.MessageId == "0" { // the one record that kills
					sizes, died = append(sizes, len(entries)), time.Now()
					victim.down.Store(true)
				}
				return nil
			}
			_, _ = victim.handler(f.Context(), event)
			time.Sleep(time.Until(died.Add(40 * time.Second))) // 5 s before the leases end
		}
		time.Sleep(time.Minute)
		var dead []string
		_, _ = newBulkRun(f, lambdaidem.SQSOptions{DeadLetter: setAsideIn(&dead)}).handler(f.Context(), event)
		if len(dead) > 1 {
			t.Errorf("the fatal calls had %v entries, and %d records were set aside as killers", sizes, len(dead))
		}
	})
}

func TestGoexitInABulkHandlerLeavesDoubt(t *testing.T) {
	withFixture(t, config{}, func(f *fixture) {
		r, done := newBulkRun(f, lambdaidem.SQSOptions{}), make(chan struct{})
		r.work = func(context.Context, sqsEntries) error { runtime.Goexit(); return nil }
		go func() { defer close(done); _, _ = r.handler(f.Context(), batchOf("a", "b")) }()
		<-done
		r.work = nil
		r.want(batchOf("a", "b"), "", "a? b?")
	})
}

func TestGoexitHoldsBackItsGroup(t *testing.T) {
	withFixture(t, config{}, func(f *fixture) {
		ran, failed := f.deliver(f.Context(), batchOf("g:a", "g:b", "h:c"), lambdaidem.SQSOptions{Concurrency: 2}, func(_ context.Context, id string) error {
			if id == "a" {
				runtime.Goexit()
			}
			return nil
		})
		if slices.Contains(ran, "b") {
			t.Errorf("ran %q, failed %q", ran, failed)
		}
	})
}

func TestRetryKeepsTheDoubtOfALeaseThatEndsMeanwhile(t *testing.T) {
	withFixture(t, config{}, func(f *fixture) {
		f.die(f.Context(), nil)
		held, _ := f.guard.Lookup(f.Context(), "K")
		for early := range 8 {
			var ticks atomic.Int64
			operator := f.peer(config{Now: func() time.Time {
				return held.LeaseUntil.Add(time.Duration(ticks.Add(1)+int64(early)-8) * time.Millisecond)
			}})
			if operator.guard.Retry(f.Context(), "K") == nil {
				break
			}
		}
		if r, _ := f.guard.Lookup(f.Context(), "K"); r.State == store.Released && !r.InDoubt {
			t.Error("a dead owner's claim was reopened without doubt")
		}
	})
}

type panickingCipher struct{ lambdaidem.Cipher }

func TestAPanicInTheCipherLeavesDoubt(t *testing.T) {
	withFixture(t, config{Cipher: panickingCipher{}}, func(f *fixture) {
		panicOf(func() { _, _ = f.do(f.Context(), nil) })
		f.equal(f.runs.Load(), 1)
		_, _ = f.peer(config{}).do(f.Context(), f.inDoubt(true, nil))
	})
}

func TestACopyIsNoMismatchWithAKeyThatKeepsBeingForgotten(t *testing.T) {
	withFixture(t, config{}, func(f *fixture) {
		f.onPut.Store(func(_ context.Context, writes []store.Write) []store.Reply {
			forgotten := store.Record{ID: writes[0].Record.ID, State: store.Released, Owner: rand.Text(), Version: 1, ExpiresAt: time.Now().Add(time.Hour)}
			return []store.Reply{{Record: &forgotten}}
		})
		run := lambdaidem.Batch(f.guard, func(context.Context, int) error { return nil }, nil)
		for _, err := range run(f.Context(), []lambdaidem.Message[int]{{Key: "K"}, {Key: "K"}}) {
			f.is(err, lambdaidem.ErrInProgress)
		}
	})
}
