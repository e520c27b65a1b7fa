package lambdaidem_test

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/lambdaidem/toolkit/lambdaidem"
	"github.com/lambdaidem/toolkit/lambdaidem/store"
)

// step runs a step that notes its name on ran, and answers with its key.
func step(ctx context.Context, ran *tape, name string, fail error) (string, error) {
	return lambdaidem.Step(ctx, name, func(ctx context.Context) (string, error) {
		fmt.Fprint(ran, name)
		a, _ := lambdaidem.AttemptFrom(ctx)
		return a.Key, fail
	})
}

func TestStepsSurviveAReleaseAndATakeover(t *testing.T) {
	withFixture(t, config{}, func(f *fixture) {
		var ran tape
		keys := map[string]bool{}
		saga := func(ctx context.Context, last error) error {
			attempt, _ := lambdaidem.AttemptFrom(ctx)
			a, err := step(ctx, &ran, "a", nil)
			f.is(err, nil)
			_, err = step(ctx, &ran, "b", errDeclined)
			f.is(err, errDeclined)
			c, err := step(ctx, &ran, "c", last)
			keys[attempt.Key], keys[a], keys[c] = true, true, true
			return err
		}
		f.expect(0, errBoom, func(ctx context.Context) error { return saga(ctx, errBoom) })
		_, err := lambdaidem.Do(f.Context(), f.guard, "K", "other", returning(0))
		f.is(err, lambdaidem.ErrMismatch)
		f.die(f.Context(), func(ctx context.Context) { _ = saga(ctx, nil) })
		time.Sleep(time.Minute)
		f.expect(2, nil, func(ctx context.Context) error { return saga(ctx, nil) })
		f.equal(&ran, "abcc")
		f.equal(len(keys), 4) // the attempt's, two steps', and the failed step's empty one
	})
}

func TestConcurrentStepsAreAllSaved(t *testing.T) {
	withFixture(t, config{}, func(f *fixture) {
		var ran tape
		all := func(ctx context.Context) {
			var wg sync.WaitGroup
			for i := range 10 {
				wg.Go(func() { _, err := step(ctx, &ran, fmt.Sprint(i), nil); f.is(err, nil) })
			}
			wg.Wait()
		}
		f.die(f.Context(), all)
		time.Sleep(time.Minute)
		f.expect(1, nil, func(ctx context.Context) error { all(ctx); return nil })
		f.equal(len(ran.String()), 10)
	})
}

func TestAStepInDoubtMarksTheRecordWhateverTheHandlerReturns(t *testing.T) {
	withFixture(t, config{}, func(f *fixture) {
		f.expect(0, errBoom, func(ctx context.Context) error {
			_, _ = step(ctx, new(tape), "a", lambdaidem.InDoubt(errDown))
			return errBoom
		})
		f.expect(2, nil, f.inDoubt(true, nil))
	})
}

func TestAStepThatCannotBeSavedRidesOnTheNextWrite(t *testing.T) {
	withFixture(t, config{}, func(f *fixture) {
		var ran tape
		f.expect(0, lambdaidem.ErrStore, func(ctx context.Context) error {
			f.down.Store(true)
			defer f.down.Store(false)
			_, err := step(ctx, &ran, "a", nil)
			f.is(err, nil)
			_, err = step(ctx, &ran, "b", errDeclined)
			return err
		})
		f.expect(0, errDeclined, func(ctx context.Context) error {
			_, first := step(ctx, &ran, "a", nil)
			_, second := step(ctx, &ran, "b", nil)
			return errors.Join(first, second)
		})
		f.equal(&ran, "ab")
	})
}

func TestAReplacedOwnerRunsNoFurtherStep(t *testing.T) {
	withFixture(t, config{}, func(f *fixture) {
		var ran tape
		f.expect(0, lambdaidem.ErrLeaseLost, func(ctx context.Context) error {
			f.peer(config{Now: func() time.Time { return time.Now().Add(time.Minute) }}).expect(1, nil, nil)
			for _, name := range []string{"a", "b"} {
				_, err := step(context.WithoutCancel(ctx), &ran, name, nil)
				f.is(err, lambdaidem.ErrLeaseLost)
			}
			return nil
		})
		f.equal(&ran, "a")
	})
}

func TestStepsShareOneSizeLimit(t *testing.T) {
	withFixture(t, config{}, func(f *fixture) {
		for _, want := range []error{nil, lambdaidem.ErrStepResultOmitted} {
			f.expect(0, errBoom, func(ctx context.Context) error {
				_, err := lambdaidem.Step(ctx, "a", returning(make([]byte, store.MaxData)))
				f.is(err, nil)
				_, err = lambdaidem.Step(ctx, "b", returning(1))
				f.is(err, want)
				return errBoom
			})
		}
	})
}

func TestAMisusedStepDoesNotRun(t *testing.T) {
	withFixture(t, config{}, func(f *fixture) {
		var ran tape
		refuses := func(ctx context.Context, name, want string) {
			if _, err := step(ctx, &ran, name, nil); err == nil || !strings.Contains(err.Error(), want) {
				t.Errorf("got %v, want %q", err, want)
			}
		}
		refuses(f.Context(), "a", "guarded handler")
		var kept context.Context
		f.expect(1, nil, func(ctx context.Context) error {
			for i := range 1000 {
				_, err := step(ctx, new(tape), fmt.Sprint(i), nil)
				f.is(err, nil)
			}
			refuses(ctx, "0", "used twice")
			refuses(ctx, "", "needs a name")
			refuses(ctx, "more", "limit of 1000")
			kept = ctx
			return nil
		})
		refuses(kept, "late", "after its handler returned")
		f.equal(&ran, "")
	})
}

func TestAFailureJoinedWithAFailedCompensationIsRetried(t *testing.T) {
	withFixture(t, config{}, func(f *fixture) {
		var ran tape
		for _, refund := range []error{errDown, nil, nil} {
			f.expect(0, cmp.Or[error](refund, errDeclined), func(ctx context.Context) error {
				_, ship := step(ctx, &ran, "s", fmt.Errorf("%w: %w", errDeclined, errBoom))
				f.equal(errors.Is(ship, errBoom), false) // a replay could not say so
				_, undo := step(ctx, &ran, "r", refund)
				return errors.Join(ship, undo)
			})
		}
		f.equal([]any{&ran, f.runs.Load()}, "[srr 2]")
	})
}
