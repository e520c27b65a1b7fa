package lambdaidem_test

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/dynamodb/types"

	"github.com/lambdaidem/toolkit/dynamostore"
	"github.com/lambdaidem/toolkit/lambdaidem"
	"github.com/lambdaidem/toolkit/lambdaidem/idemtest"
	"github.com/lambdaidem/toolkit/lambdaidem/store"
)

// shop is an order's handler: it charges, reserves, and stages the shipment.
type shop struct {
	*testing.T
	store *idemtest.Store
	guard *lambdaidem.Guard
	did   []string
	fails map[string]error // by the name of a step or an undo
	keys  map[string]bool
}

var errNoStock = &lambdaidem.Failure{Code: "NoStock", Status: 409}

func newShop(t *testing.T, c config) *shop {
	s := &shop{T: t, store: idemtest.NewStore(), fails: map[string]error{}, keys: map[string]bool{}}
	c.Name, c.Logger = "order", slog.New(slog.DiscardHandler)
	var err error
	if s.guard, err = lambdaidem.New(s.store, c); err != nil {
		t.Fatal(err)
	}
	return s
}

func conditionalPut(table string) types.TransactWriteItem {
	return types.TransactWriteItem{Put: &types.Put{
		TableName: &table, ConditionExpression: aws.String("x"), Item: map[string]types.AttributeValue{"id": &types.AttributeValueMemberS{Value: "1"}},
	}}
}

func (s *shop) effect(name string) func(context.Context) error {
	return func(ctx context.Context) error {
		a, _ := lambdaidem.AttemptFrom(ctx)
		s.did, s.keys[a.Key] = append(s.did, name), true
		return s.fails[name]
	}
}

func (s *shop) step(ctx context.Context, name string) error {
	_, err := lambdaidem.Step(ctx, name, func(ctx context.Context) (int, error) { return 0, s.effect(name)(ctx) })
	return err
}

func (s *shop) place(ctx context.Context) error {
	for _, name := range []string{"charge", "reserve"} {
		if err := s.step(ctx, name); err != nil {
			return err
		}
		lambdaidem.Undo(ctx, name, s.effect("un"+name))
	}
	return dynamostore.StageOr(ctx, errNoStock, conditionalPut("stock"))
}

// want delivers the order, and checks its error and the effects that it had.
func (s *shop) want(handler func(context.Context) error, wantErr error, effects ...string) {
	s.Helper()
	s.did = nil
	_, err := lambdaidem.Do(s.Context(), s.guard, "K", nil, func(ctx context.Context) (int, error) { return 0, handler(ctx) })
	_, isAnswer := errors.AsType[*lambdaidem.Failure](err)
	if _, wantAnswer := errors.AsType[*lambdaidem.Failure](wantErr); !errors.Is(err, wantErr) || isAnswer != wantAnswer || !slices.Equal(s.did, effects) {
		s.Errorf("got %v after %q; want %v after %q", err, s.did, wantErr, effects)
	}
}

func (s *shop) wantCommitted(n int) {
	s.Helper()
	if got := len(s.store.Committed()); got != n {
		s.Errorf("%d staged writes committed, want %d", got, n)
	}
}

func (s *shop) wantRetry(want error) {
	s.Helper()
	if err := s.guard.Retry(s.Context(), "K"); !errors.Is(err, want) {
		s.Errorf("Retry gave %v, want %v", err, want)
	}
}

func TestASuccessUndoesNothing(t *testing.T) {
	s := newShop(t, config{})
	s.want(s.place, nil, "charge", "reserve")
	s.wantCommitted(1)
	s.wantRetry(lambdaidem.ErrCannotRetry)
}

func TestAFailedStageOrIsUndoneLastFirstAndOnce(t *testing.T) {
	s := newShop(t, config{})
	s.store.FailConditions(idemtest.OnTable("stock"))
	s.want(s.place, errNoStock, "charge", "reserve", "unreserve", "uncharge")
	s.want(s.place, errNoStock)
	if len(s.keys) != 4 {
		t.Errorf("two steps and two undos had %d keys", len(s.keys))
	}
	s.wantRetry(lambdaidem.ErrCannotRetry)
}

func TestOnceAnUndoHasBegunTheOrderNeverShips(t *testing.T) {
	for _, refusal := range []error{errBoom, errDeclined} {
		s := newShop(t, config{})
		s.store.FailConditions(idemtest.OnTable("stock"))
		s.fails["uncharge"] = refusal
		s.did = nil
		_, err := lambdaidem.Do(t.Context(), s.guard, "K", nil, func(ctx context.Context) (int, error) { return 0, s.place(ctx) })
		if err == nil || errors.As(err, new(*lambdaidem.Failure)) {
			t.Errorf("with the refund unfinished, the caller got %v", err)
		}

		s.store.FailConditions(nil) // the stock is back
		s.fails["uncharge"] = nil
		s.wantRetry(nil)
		s.want(func(ctx context.Context) error {
			if a, _ := lambdaidem.AttemptFrom(ctx); !a.Undoing {
				t.Error("the handler was not told that it is only undoing")
			}
			err := s.place(ctx)
			if late := s.step(ctx, "label"); !errors.Is(late, errNoStock) {
				t.Errorf("a new step gave %v", late)
			}
			return err
		}, errNoStock, "uncharge")
		s.wantCommitted(0)
	}
}

func TestAFailureIsNotStoredWhileAnUndoIsUnregistered(t *testing.T) {
	s := newShop(t, config{})
	s.want(func(ctx context.Context) error { return cmp.Or(s.place(ctx), errBoom) }, errBoom, "charge", "reserve")
	_, err := lambdaidem.Do(t.Context(), s.guard, "K", nil, func(context.Context) (int, error) { return 0, errDeclined })
	if err == nil || !strings.Contains(err.Error(), "did not register it again") {
		t.Errorf("got %v", err)
	}
	s.want(s.place, errDeclined, "unreserve", "uncharge")
}

func TestWritesForAFailureCommitOnceAfterItsUndos(t *testing.T) {
	s := newShop(t, config{})
	decline := func(ctx context.Context) error {
		return errors.Join(s.place(ctx), dynamostore.StageAlways(ctx, conditionalPut("declines")), errDeclined)
	}
	s.fails["uncharge"] = errBoom
	s.want(decline, errBoom, "charge", "reserve", "unreserve", "uncharge")
	s.wantCommitted(0)
	s.fails["uncharge"] = nil
	s.want(decline, errDeclined, "uncharge")
	s.wantCommitted(1)
}

func TestAMisusedUndoFailsTheAttempt(t *testing.T) {
	nothing := failing(nil)
	for want, misuse := range map[string]func(context.Context){
		"used twice": func(ctx context.Context) { lambdaidem.Undo(ctx, "u", nothing); lambdaidem.Undo(ctx, "u", nothing) },
		"a name of":  func(ctx context.Context) { lambdaidem.Undo(ctx, "", nothing) },
		"before or after the step": func(ctx context.Context) {
			_, _ = lambdaidem.Step(ctx, "s", func(ctx context.Context) (int, error) { lambdaidem.Undo(ctx, "u", nothing); return 0, nil })
		},
	} {
		withFixture(t, config{}, func(f *fixture) {
			if _, err := f.do(f.Context(), func(ctx context.Context) error { misuse(ctx); return nil }); !strings.Contains(fmt.Sprint(err), want) {
				t.Errorf("got %v, want %q", err, want)
			}
		})
	}
	if panicOf(func() { lambdaidem.Undo(t.Context(), "u", nothing) }) == nil {
		t.Error("outside a handler, the undo was dropped in silence")
	}
}

func TestRetryAfterABugKeepsTheChargeAndShowsIt(t *testing.T) {
	s := newShop(t, config{CacheSize: 10})
	buggy := func(ctx context.Context) error { return cmp.Or[error](s.step(ctx, "charge"), errDeclined) }
	s.wantRetry(lambdaidem.ErrNotFound)
	s.want(buggy, errDeclined, "charge")
	if r, err := s.guard.Lookup(t.Context(), "K"); err != nil || len(r.Steps) != 1 || r.Steps[0].Name != "charge" {
		t.Errorf("the stored failure shows the steps %v (%v)", r.Steps, err)
	}
	s.wantRetry(nil)
	s.want(s.place, nil, "reserve")
}

func TestRetryRefusesAFailureThatCommittedWrites(t *testing.T) {
	for always, want := range map[bool]error{true: lambdaidem.ErrCannotRetry, false: nil} {
		s, stage := newShop(t, config{}), dynamostore.Stage
		if always {
			stage = dynamostore.StageAlways
		}
		s.want(func(ctx context.Context) error { return errors.Join(stage(ctx, conditionalPut("t")), errDeclined) }, errDeclined)
		s.wantRetry(want)
	}
}

func TestRetryRefusesAFailureInFormat1AndALiveClaim(t *testing.T) {
	withFixture(t, config{}, func(f *fixture) {
		finish := f.hold(f.Context())
		f.is(f.guard.Retry(f.Context(), "K"), lambdaidem.ErrInProgress)
		f.is(finish(errDeclined), errDeclined)
		r, _ := f.guard.Lookup(f.Context(), "K")
		r.Format1 = true
		f.Put(f.Context(), []store.Write{{Record: r, Expect: r.Fence()}})
		f.is(f.guard.Retry(f.Context(), "K"), lambdaidem.ErrCannotRetry)
	})
}

func TestRetryLiftsAHoldUntilTheNextDoubt(t *testing.T) {
	withFixture(t, config{HoldInDoubt: true}, func(f *fixture) {
		f.die(f.Context(), nil)
		time.Sleep(time.Minute)
		f.expect(0, lambdaidem.ErrInDoubt, nil)
		seen, _ := f.guard.Lookup(f.Context(), "K")
		f.is(f.guard.RetryRecord(f.Context(), seen), nil)
		f.is(f.guard.RetryRecord(f.Context(), seen), lambdaidem.ErrInProgress) // it has changed
		f.expect(0, errBoom, f.inDoubt(true, errBoom))
		f.expect(0, errBoom, f.inDoubt(true, lambdaidem.InDoubt(errBoom)))
		f.expect(0, lambdaidem.ErrInDoubt, nil)
	})
}

func TestAFailedConditionIsDoubtUnlessTheHandlerNamedItsError(t *testing.T) {
	for wantDoubt, stage := range map[bool]func(context.Context) error{
		true:  func(ctx context.Context) error { return dynamostore.Stage(ctx, conditionalPut("t")) },
		false: func(ctx context.Context) error { return dynamostore.StageOr(ctx, errBoom, conditionalPut("t")) },
	} {
		s := newShop(t, config{HoldInDoubt: true})
		s.store.FailConditions(idemtest.OnTable("t"))
		var err error
		for range 2 {
			_, err = lambdaidem.Do(t.Context(), s.guard, "K", nil, func(ctx context.Context) (int, error) { return 0, stage(ctx) })
		}
		if errors.Is(err, lambdaidem.ErrInDoubt) != wantDoubt {
			t.Errorf("the second delivery gave %v; want it held: %v", err, wantDoubt)
		}
	}
}

func TestAHandlerThatIgnoresAStagingErrorDoesNotComplete(t *testing.T) {
	for _, answer := range []error{nil, errDeclined} {
		s := newShop(t, config{})
		_, err := lambdaidem.Do(t.Context(), s.guard, "K", nil, func(ctx context.Context) (int, error) {
			_ = dynamostore.Stage(ctx, conditionalPut("t"))
			_ = dynamostore.StageAlways(ctx, types.TransactWriteItem{})
			return 0, answer
		})
		if r, _ := s.guard.Lookup(t.Context(), "K"); err == nil || r.State != store.Released || !r.InDoubt {
			t.Errorf("got %v, and the record is %v", err, r.State)
		}
		s.wantCommitted(0)
	}
}

func TestFinalDoesNotHideAnUnfinishedStep(t *testing.T) {
	for _, why := range []error{errDeclined, errors.New("declined")} {
		s := newShop(t, config{})
		saga := func(ctx context.Context) error { return lambdaidem.Final(errors.Join(why, s.step(ctx, "refund"))) }
		s.fails["refund"] = errDown
		s.want(saga, errDown, "refund")
		s.fails["refund"] = nil
		s.want(saga, lambdaidem.Final(why), "refund")
		s.want(saga, lambdaidem.Final(why))
	}
}

func TestAnUnfinishedOperationNeverSaysThatItIsDone(t *testing.T) {
	type hidden struct{ n int }
	withFixture(t, config{}, func(f *fixture) {
		inner := f.peer(config{Name: "inner"})
		for key, part := range map[string]func(context.Context) (hidden, error){
			"step": func(ctx context.Context) (hidden, error) { return lambdaidem.Step(ctx, "s", returning(hidden{1})) },
			"nested guard": func(ctx context.Context) (hidden, error) {
				return lambdaidem.Do(ctx, inner.guard, "k", nil, returning(hidden{1}))
			},
		} {
			for _, want := range []error{errBoom, lambdaidem.ErrStepResultOmitted} {
				_, err := lambdaidem.Do(f.Context(), f.guard, key, nil, func(ctx context.Context) (int, error) {
					_, err := part(ctx)
					return 0, cmp.Or(err, errBoom)
				})
				if !errors.Is(err, want) || errors.Is(err, lambdaidem.ErrResultOmitted) {
					t.Errorf("%s: got %v, want %v", key, err, want)
				}
			}
		}
	})
}

func TestAStoredFailureIsLoggedOnceAndReportedAsFailed(t *testing.T) {
	failed := 0
	withFixture(t, config{Observer: func(_ context.Context, r lambdaidem.Report) {
		if r.Records[0].Failed {
			failed++
		}
	}}, func(f *fixture) {
		f.expect(0, errDeclined, failing(errDeclined))
		f.expect(0, errDeclined, nil)
		f.equal(failed, 2)
		f.equal(strings.Count(f.log.String(), "failure stored"), 1)
	})
}

func TestAFailureThatComesBeforeASavedStepSaysThatNothingUndoesIt(t *testing.T) {
	withFixture(t, config{}, func(f *fixture) {
		_, _ = f.do(f.Context(), func(ctx context.Context) error {
			_, _ = lambdaidem.Step(ctx, "charge", func(context.Context) (int, error) { return 1, nil })
			return errBoom
		})
		_, err := f.do(f.Context(), func(context.Context) error { return errNoStock })
		f.is(err, errNoStock)
		if log := f.log.String(); !strings.Contains(log, "nothing will undo them") || !strings.Contains(log, "[charge]") {
			t.Errorf("the log is %s", log)
		}
	})
}

func TestANestedGuardDoesNotShipWhileItsOrderIsUndone(t *testing.T) {
	s, inStock := newShop(t, config{}), false
	handler := func(ctx context.Context) (int, error) {
		if err := s.step(ctx, "charge"); err != nil {
			return 0, err
		}
		lambdaidem.Undo(ctx, "refund", s.effect("refund"))
		if !inStock {
			return 0, errNoStock
		}
		return lambdaidem.Do(ctx, s.guard, "ship-K", nil, func(ctx context.Context) (int, error) {
			return 0, dynamostore.Stage(ctx, conditionalPut("shipments"))
		})
	}
	s.fails["refund"] = errBoom
	_, _ = lambdaidem.Do(t.Context(), s.guard, "K", nil, handler)
	s.fails["refund"], inStock = nil, true
	_, err := lambdaidem.Do(t.Context(), s.guard, "K", nil, handler)
	if n := len(s.store.Committed()); n > 0 {
		t.Errorf("did %q, answered %v, and shipped %d", s.did, err, n)
	}
}

// A provider would take the refund for a repeat of the charge.
func TestAnUndoHasItsOwnKeyEvenByItsHandlersContext(t *testing.T) {
	s := newShop(t, config{})
	s.want(func(ctx context.Context) error {
		_ = s.effect("charge")(ctx)
		lambdaidem.Undo(ctx, "refund", func(context.Context) error { return s.effect("refund")(ctx) })
		return errNoStock
	}, errNoStock, "charge", "refund")
	if len(s.keys) != 2 {
		t.Errorf("the keys were %v", s.keys)
	}
}
