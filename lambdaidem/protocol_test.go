package lambdaidem_test

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"net/url"
	"os"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/aws/aws-lambda-go/lambdacontext"

	"github.com/lambdaidem/toolkit/lambdaidem"
	"github.com/lambdaidem/toolkit/lambdaidem/store"
)

type config = lambdaidem.Config

func TestADuplicateGetsTheFirstAnswerQuietly(t *testing.T) {
	withFixture(t, config{}, func(f *fixture) {
		f.expect(1, nil, f.inDoubt(false, nil))
		f.expect(1, nil, nil)
		f.equal(f.puts.Load()+f.gets.Load(), 3)
		f.equal(f.log.String(), "")
	})
}

func TestAKilledOwnerBlocksUntilItsLeaseEndsThenTheWorkIsInDoubt(t *testing.T) {
	for timeout, lease := range map[time.Duration]time.Duration{3 * time.Second: 8 * time.Second, 15 * time.Minute: 45 * time.Second} {
		withFixture(t, config{}, func(f *fixture) {
			f.die(f.within(timeout), nil)
			time.Sleep(lease - time.Millisecond)
			f.expect(0, lambdaidem.ErrInProgress, nil)
			time.Sleep(time.Millisecond)
			f.expect(0, errBoom, f.inDoubt(true, errBoom))
			f.expect(2, nil, f.inDoubt(true, nil)) // an outright failure since does not clear the doubt
			f.expect(2, nil, nil)
		})
	}
}

func TestHoldInDoubtHoldsUntilTheKeyIsForgotten(t *testing.T) {
	withFixture(t, config{HoldInDoubt: true}, func(f *fixture) {
		f.die(f.Context(), nil)
		f.is(f.guard.Forget(f.Context(), "K"), lambdaidem.ErrInProgress)
		time.Sleep(24 * time.Hour)
		f.expect(0, lambdaidem.ErrInDoubt, nil)
		f.is(f.guard.Forget(f.Context(), "K"), nil)
		f.expect(1, nil, f.inDoubt(false, nil))
	})
}

func TestWhatPutsWorkInDoubt(t *testing.T) {
	for name, c := range map[string]struct {
		fn    func(context.Context) error
		doubt bool
	}{
		"plain error":        {failing(errBoom), false},
		"panic":              {func(context.Context) error { panic(errDeclined) }, true},
		"marked":             {failing(fmt.Errorf("charge: %w", lambdaidem.InDoubt(errBoom))), true},
		"marked failure":     {failing(lambdaidem.InDoubt(errDeclined)), true},
		"marked, then final": {failing(lambdaidem.Final(lambdaidem.InDoubt(errBoom))), true},
		"nil failure":        {failing((*lambdaidem.Failure)(nil)), false},
		"own timeout":        {failing(fmt.Errorf("charge: %w", context.DeadlineExceeded)), true},
		"socket timeout":     {failing(errors.Join(errBoom, &url.Error{Err: &net.OpError{Err: os.ErrDeadlineExceeded}})), true},
		"gRPC timeout":       {failing(fmt.Errorf("charge: %w", errors.New("rpc error: code = DeadlineExceeded desc = late"))), true},
		"no response":        {failing(&url.Error{Err: io.EOF}), true},
		"connection reset":   {failing(&url.Error{Err: &net.OpError{Err: syscall.ECONNRESET}}), true},
		"connection refused": {failing(&url.Error{Err: &net.OpError{Err: syscall.ECONNREFUSED}}), false},
		"end of a file":      {failing(io.EOF), false},
		"step that panics": {func(ctx context.Context) error {
			panicOf(func() { _, _ = lambdaidem.Step(ctx, "s", func(context.Context) (int, error) { panic("boom") }) })
			return errBoom
		}, true},
		"error, cut off": {func(ctx context.Context) error { <-ctx.Done(); return errBoom }, true},
	} {
		withFixture(t, config{}, func(f *fixture) {
			f.equal(panicOf(func() { _, _ = f.do(f.within(time.Second), c.fn) }) != nil, name == "panic")
			// Only doubt keeps a released key bound to its payload.
			_, err := f.guard.Lookup(f.Context(), "K")
			f.equal(errors.Is(err, lambdaidem.ErrNotFound), !c.doubt)
			_, err = lambdaidem.Do(f.Context(), f.guard, "K", "other", func(context.Context) (int, error) { return 0, errBoom })
			f.equal(errors.Is(err, lambdaidem.ErrMismatch), c.doubt)
			f.expect(2, nil, f.inDoubt(c.doubt, nil))
		})
	}
}

func TestAPastDeadlineMeansNoClaimAndNoRun(t *testing.T) {
	withFixture(t, config{}, func(f *fixture) {
		_, err := f.do(f.within(-time.Second), nil)
		f.is(err, context.DeadlineExceeded)
		f.equal(f.runs.Load()+f.puts.Load(), 0)
	})
}

func TestTheHandlersContextEndsInTimeToRecordItsOutcome(t *testing.T) {
	withFixture(t, config{}, func(f *fixture) {
		ctx := f.within(10 * time.Second)
		_, err := f.do(ctx, func(ctx context.Context) error { <-ctx.Done(); return nil })
		f.is(errors.Join(err, ctx.Err()), nil)
		f.expect(1, nil, nil)
	})
}

func TestALiveOwnerKeepsItsKeyHoweverLongItRuns(t *testing.T) {
	withFixture(t, config{}, func(f *fixture) {
		for key, ctx := range []func() context.Context{f.Context, func() context.Context { return f.within(time.Second) }} {
			finish := f.hold(ctx())
			for range 100 {
				time.Sleep(17 * time.Second)
				f.expect(0, lambdaidem.ErrInProgress, nil)
			}
			f.is(finish(nil), nil)
			f.expect(int64(key+1), nil, nil)
			f.is(f.guard.Forget(f.Context(), "K"), nil)
		}
	})
}

func TestARefusedCallLeavesTheOwnersRecordAlone(t *testing.T) {
	withFixture(t, config{}, func(f *fixture) {
		finish := f.hold(f.Context())
		before, _ := f.guard.Lookup(f.Context(), "K")
		f.expect(0, lambdaidem.ErrInProgress, nil)
		_, err := lambdaidem.Do(f.Context(), f.guard, "K", "other", returning(0))
		f.is(err, lambdaidem.ErrMismatch)
		after, _ := f.guard.Lookup(f.Context(), "K")
		f.equal(after, before)
		f.is(finish(nil), nil)
	})
}

func TestAReplacedOwnerChangesNothing(t *testing.T) {
	for _, late := range []error{nil, errBoom, errDeclined} {
		withFixture(t, config{}, func(a *fixture) {
			finish := a.hold(a.Context())
			b := a.peer(config{Now: func() time.Time { return time.Now().Add(time.Minute) }})
			b.runs.Store(6)
			b.expect(7, nil, b.inDoubt(true, nil))
			err := finish(late)
			a.is(err, lambdaidem.ErrLeaseLost)
			a.equal(errors.Is(err, errDeclined), false)
			a.expect(7, nil, nil)
		})
	}
}

func TestLosingTheLeaseCancelsTheHandler(t *testing.T) {
	for name, lose := range map[string]func(*fixture){
		"replaced": func(f *fixture) {
			f.peer(config{Now: func() time.Time { return time.Now().Add(time.Minute) }}).expect(1, nil, nil)
		},
		"cannot renew": func(f *fixture) { f.down.Store(true) },
		"store hangs": func(f *fixture) {
			f.tamper(func(ctx context.Context, _ []store.Write) []store.Reply { <-ctx.Done(); return failAll(1) })
		},
	} {
		withFixture(t, config{}, func(f *fixture) {
			began := time.Now()
			_, _ = f.do(f.Context(), func(ctx context.Context) error {
				lose(f)
				<-ctx.Done()
				f.is(context.Cause(ctx), lambdaidem.ErrLeaseLost)
				if time.Since(began) > 45*time.Second {
					t.Errorf("%s: cancelled after %v", name, time.Since(began))
				}
				return ctx.Err()
			})
		})
	}
}

func TestAHandlerThatStartsLateInItsBatchIsCancelledWithItsLeaseToo(t *testing.T) {
	withFixture(t, config{}, func(f *fixture) {
		var waited time.Duration
		h := lambdaidem.Batch(f.guard, func(ctx context.Context, first bool) error {
			if first {
				time.Sleep(time.Minute) // past the first renewal
				return nil
			}
			f.down.Store(true)
			began := time.Now()
			select {
			case <-ctx.Done():
			case <-time.After(time.Hour):
			}
			waited = time.Since(began)
			f.is(context.Cause(ctx), lambdaidem.ErrLeaseLost)
			return ctx.Err()
		}, nil)
		h(f.Context(), []lambdaidem.Message[bool]{{Record: true, Key: "a"}, {Key: "b"}})
		f.equal(waited, 30*time.Second) // the lease of 45 s was last renewed at 45 s
	})
}

func TestASlowClaimIsRenewedInTime(t *testing.T) {
	withFixture(t, config{Lease: 3 * time.Second}, func(f *fixture) {
		f.tamper(func(ctx context.Context, writes []store.Write) []store.Reply {
			f.tamper(nil)
			time.Sleep(1900 * time.Millisecond)
			return f.Store.Put(ctx, writes)
		})
		f.expect(1, nil, func(ctx context.Context) error { time.Sleep(time.Minute); return ctx.Err() })
	})
}

func TestALateOwnerThatWasNotReplacedStillCompletes(t *testing.T) {
	withFixture(t, config{}, func(f *fixture) {
		f.expect(1, nil, func(context.Context) error {
			f.down.Store(true)
			time.Sleep(time.Hour)
			f.down.Store(false)
			return nil
		})
		f.expect(1, nil, nil)
	})
}

func TestAWriteWhoseReplyWasLostIsRecognised(t *testing.T) {
	withFixture(t, config{}, func(f *fixture) {
		f.tamper(func(ctx context.Context, writes []store.Write) []store.Reply {
			if replies := f.Store.Put(ctx, writes); !replies[0].Applied {
				return replies
			}
			return failAll(1)
		})
		f.expect(0, errBoom, failing(errBoom))
		f.expect(2, nil, f.inDoubt(false, nil))
		f.expect(2, nil, nil)
		f.is(f.guard.Forget(f.Context(), "K"), nil)
		f.equal(f.log.String(), "")
	})
}

func TestNoDelayedWriteUndoesANewerOne(t *testing.T) {
	withFixture(t, config{}, func(f *fixture) {
		var history []store.Write
		f.tamper(func(ctx context.Context, writes []store.Write) []store.Reply {
			replies := f.Store.Put(ctx, writes)
			history = append(history, writes...)
			for _, old := range history {
				if f.Store.Put(ctx, []store.Write{old})[0].Applied {
					t.Errorf("a copy of %+v was applied", old)
				}
			}
			return replies
		})
		f.expect(0, errBoom, failing(errBoom))
		f.expect(2, nil, func(context.Context) error { time.Sleep(time.Minute); return nil })
		f.is(f.guard.Forget(f.Context(), "K"), nil)
		f.expect(3, nil, nil)
	})
}

func TestSuccessIsStoredThoughTheCallerCancels(t *testing.T) {
	withFixture(t, config{}, func(f *fixture) {
		ctx, cancel := context.WithCancel(f.Context())
		defer cancel()
		_, err := f.do(ctx, func(context.Context) error { cancel(); return nil })
		f.is(err, nil)
		f.expect(1, nil, nil)
	})
}

func TestOperationsAndTenantsDoNotShareAKey(t *testing.T) {
	withFixture(t, config{}, func(f *fixture) {
		inner := f.peer(config{Name: "inner"})
		inner.runs.Store(10)
		f.expect(1, nil, func(ctx context.Context) error { _, err := inner.do(ctx, nil); return err })
		inner.expect(11, nil, nil)
		for _, want := range []int{2, 3, 2, 3} {
			got, _ := f.do(lambdacontext.NewContext(f.Context(), &lambdacontext.LambdaContext{TenantID: fmt.Sprint(want), AwsRequestID: "same"}), nil)
			f.equal(got, want)
		}
		f.expect(1, nil, nil)
	})
}

func TestWithoutAUsableKeyNothingRuns(t *testing.T) {
	withFixture(t, config{}, func(f *fixture) {
		for i, key := range []string{"", "", lambdaidem.JoinKey("a", ""), strings.Repeat("k", lambdaidem.MaxKey+1)} {
			got, err := lambdaidem.Do(f.Context(), f.guard, key, i, returning("ran"))
			f.is(err, lambdaidem.ErrNoKey)
			f.equal(got, "")
		}
		f.equal(f.puts.Load(), 0)
		_, err := lambdaidem.Do(f.Context(), f.guard, strings.Repeat("k", lambdaidem.MaxKey), nil, returning(1))
		f.is(err, nil)
	})
}

func TestAFailureIsStoredWithItsFields(t *testing.T) {
	withFixture(t, config{}, func(f *fixture) {
		wrapped := fmt.Errorf("charge: %w", errDeclined)
		f.expect(0, wrapped, failing(wrapped))
		_, err := f.do(f.Context(), nil)
		f.equal(fmt.Sprintf("%#v", err), fmt.Sprintf("%#v", errDeclined))
		f.is(err, errDeclined)
		f.is(lambdaidem.Final(errBoom), &lambdaidem.Failure{Message: "boom"})
		f.is(errors.Join(lambdaidem.Final(nil), lambdaidem.InDoubt(nil)), nil)
	})
}

func TestAnExpiredRecordCountsAsAbsent(t *testing.T) {
	withFixture(t, config{Retention: time.Hour, CacheSize: 1}, func(f *fixture) {
		f.expect(1, nil, nil)
		time.Sleep(time.Hour - time.Millisecond)
		f.expect(1, nil, nil)
		time.Sleep(time.Millisecond)
		_, err := f.guard.Lookup(f.Context(), "K")
		f.is(err, lambdaidem.ErrNotFound)
		f.equal(f.Len(), 1)
		got, err := lambdaidem.Do(f.Context(), f.guard, "K", "another payload", returning("new"))
		f.equal([]any{got, err}, []any{"new", nil})
	})
}

func TestNoClaimMeansNoRunButASuccessIsNeverTakenBack(t *testing.T) {
	withFixture(t, config{}, func(f *fixture) {
		f.down.Store(true)
		_, err := f.do(f.Context(), nil)
		f.is(err, lambdaidem.ErrStore)
		f.is(err, errDown)
		f.down.Store(false)
		f.expect(1, nil, func(context.Context) error { f.down.Store(true); return nil })
		f.equal(strings.Contains(f.log.String(), `level=ERROR msg="lambdaidem: work done but not recorded`), true)
		f.down.Store(false)
		f.expect(0, lambdaidem.ErrInProgress, nil)
	})
}

func TestAnOutageDoesNotTurnASuccessIntoALambdaTimeout(t *testing.T) {
	withFixture(t, config{}, func(f *fixture) {
		ctx := lambdacontext.NewContext(f.within(3*time.Second), &lambdacontext.LambdaContext{AwsRequestID: "r"})
		ran, failed := f.deliver(ctx, batchOf("a", "b"), lambdaidem.SQSOptions{}, func(ctx context.Context, _ string) error {
			f.tamper(func(ctx context.Context, w []store.Write) []store.Reply { <-ctx.Done(); return failAll(len(w)) })
			_, err := lambdaidem.Step(ctx, "step", returning(1))
			return err
		})
		f.equal([]any{ran, failed, ctx.Err()}, "[[a] [b] <nil>]")
	})
}

func TestALargeRecordIsGivenTimeToArrive(t *testing.T) {
	withFixture(t, config{}, func(f *fixture) {
		f.expect(1, nil, nil)
		f.tamper(func(ctx context.Context, w []store.Write) []store.Reply {
			select {
			case <-time.After(10 * time.Second):
				return f.Store.Put(ctx, w)
			case <-ctx.Done():
				return []store.Reply{{Err: ctx.Err(), Size: store.MaxData}}
			}
		})
		f.expect(1, nil, nil)
	})
}

func TestAResultThatTheStoreWillNotTakeIsOmittedRatherThanRunAgain(t *testing.T) {
	withFixture(t, config{}, func(f *fixture) {
		f.tamper(func(ctx context.Context, w []store.Write) []store.Reply {
			if len(w[0].Record.Answer.Data) > 1000 {
				return failAll(1)
			}
			return f.Store.Put(ctx, w)
		})
		for _, want := range []error{nil, lambdaidem.ErrResultOmitted} {
			got, err := lambdaidem.Do(f.Context(), f.guard, "K", nil, returning(make([]byte, 100_000)))
			f.is(err, want)
			f.equal(len(got) > 0, want == nil)
		}
	})
}

func TestAClaimThatLandsAsTheCallerGivesUpIsFreed(t *testing.T) {
	withFixture(t, config{HoldInDoubt: true}, func(f *fixture) {
		ctx, cancel := context.WithCancel(f.Context())
		defer cancel()
		f.tamper(func(ctx context.Context, writes []store.Write) []store.Reply {
			f.Store.Put(ctx, writes)
			f.tamper(nil)
			cancel()
			return failAll(1)
		})
		_, err := f.do(ctx, nil)
		f.is(err, lambdaidem.ErrStore)
		f.expect(1, nil, nil)
	})
}

func TestWaitGivesADuplicateTheRunningCallsAnswer(t *testing.T) {
	for first, want := range map[error]int64{nil: 1, errBoom: 2} {
		withFixture(t, config{Wait: 10 * time.Second}, func(f *fixture) {
			finish, began := f.hold(f.Context()), time.Now()
			f.expect(0, lambdaidem.ErrInProgress, nil)
			f.equal(time.Since(began), 10*time.Second)
			_, err := f.do(f.within(time.Second), nil)
			f.is(err, lambdaidem.ErrInProgress)
			time.AfterFunc(3*time.Second, func() { f.is(finish(first), first) })
			f.expect(want, nil, nil)
		})
	}
}

func TestTheCacheIsBoundedAndStillChecksThePayload(t *testing.T) {
	withFixture(t, config{CacheSize: 3}, func(f *fixture) {
		asks := func(key string, size int) bool {
			before := f.puts.Load()
			_, err := lambdaidem.Do(f.Context(), f.guard, key, nil, returning(make([]byte, size)))
			f.is(err, nil)
			return f.puts.Load() > before
		}
		f.equal([]bool{asks("a", 1), asks("a", 1), asks("b", 1), asks("c", 1), asks("d", 1), asks("a", 1)}, "[true false true true true true]")
		f.equal([]bool{asks("x", 6<<20), asks("y", 6<<20), asks("z", 6<<20), asks("y", 0), asks("x", 0)}, "[true true true false true]")
		f.expect(1, nil, nil)
		_, err := lambdaidem.Do(f.Context(), f.guard, "K", "other", returning(0))
		f.is(err, lambdaidem.ErrMismatch)
		f.is(f.guard.Forget(f.Context(), "K"), nil)
		f.expect(2, nil, nil)
	})
}

func TestForgetRecordSparesARecordThatHasChanged(t *testing.T) {
	withFixture(t, config{}, func(f *fixture) {
		f.is(f.guard.Forget(f.Context(), "K"), nil)
		f.die(f.Context(), nil)
		time.Sleep(time.Minute)
		seen, _ := f.guard.Lookup(f.Context(), "K")
		f.expect(1, nil, nil)
		f.is(f.guard.ForgetRecord(f.Context(), seen), lambdaidem.ErrInProgress)
		f.expect(1, nil, nil)
	})
}

func TestTheBreakerStopsNewClaimsAndNothingElse(t *testing.T) {
	withFixture(t, config{Breaker: &lambdaidem.Breaker{Failures: 2, Cooldown: time.Second}}, func(f *fixture) {
		finish := f.hold(f.Context())
		other := func() error {
			_, err := lambdaidem.Do(f.Context(), f.guard, "other", nil, returning(0))
			return err
		}
		f.down.Store(true)
		f.is(errors.Join(other(), other()), errDown)
		f.down.Store(false)
		before := f.puts.Load()
		err := other()
		f.is(err, lambdaidem.ErrStore)
		f.is(err, errDown)
		f.equal(f.puts.Load(), before)

		f.is(finish(nil), nil)
		f.peer(config{}).expect(1, nil, nil)
		time.Sleep(time.Second + time.Millisecond)
		f.is(other(), nil)
	})
}

func TestTheObserverHearsOfEachOutcomeAndNoKeyIsLogged(t *testing.T) {
	var heard []string
	withFixture(t, config{Observer: func(_ context.Context, r lambdaidem.Report) {
		heard = append(heard, fmt.Sprint(r.Records[0].Outcome, " ", r.Records[0].InDoubt, " ", len(r.StoreCalls)))
	}}, func(f *fixture) {
		ctx := lambdacontext.NewContext(f.Context(), &lambdacontext.LambdaContext{AwsRequestID: "request-1"})
		for _, c := range []struct {
			key, payload string
			err          error
		}{{"secret", "private", lambdaidem.InDoubt(errBoom)}, {"secret", "private", nil}, {"secret", "private", nil}, {"secret", "x", nil}, {}} {
			_, _ = lambdaidem.Do(ctx, f.guard, c.key, c.payload, func(context.Context) (int, error) { return 0, c.err })
		}
		f.equal(heard, "[released false 2 ran true 3 replayed false 1 mismatch false 1 refused false 0]")
		id, _ := lambdaidem.RecordID("op", "", "secret")
		if log := f.log.String(); !strings.Contains(log, "requestId=request-1 record="+id) || strings.Contains(log, "secret") || strings.Contains(log, "private") {
			t.Errorf("log: %s", log)
		}
	})
}

func TestNewRefusesABadFieldByName(t *testing.T) {
	for field, c := range map[string]config{
		"Name is": {}, "Name must": {Name: "a\nb"}, "Retention": {Name: "n", Retention: 3600}, "Lease": {Name: "n", Lease: -1},
		"Wait": {Name: "n", Wait: -1}, "CacheSize": {Name: "n", CacheSize: -1}, "store": {Name: "n"},
		"Breaker": {Name: "n", Breaker: &lambdaidem.Breaker{Failures: -1}},
	} {
		if _, err := lambdaidem.New(nil, c); err == nil || !strings.Contains(err.Error(), field) {
			t.Errorf("%s: got %v", field, err)
		}
	}
}
