package storetest

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/lambdaidem/toolkit/lambdaidem"
)

// guard returns a guard on the store, and how far its clock is ahead.
func (s suite) guard() (*lambdaidem.Guard, *atomic.Int64) {
	var skew atomic.Int64
	g, err := lambdaidem.New(s.store, lambdaidem.Config{
		Name: newID(), Retention: time.Hour, Wait: time.Minute, Logger: slog.New(slog.DiscardHandler),
		Now: func() time.Time { return time.Now().Add(time.Duration(skew.Load())) },
	})
	if err != nil {
		s.Fatal(err)
	}
	return g, &skew
}

// guardsAHandler takes one key through its whole life under a real guard.
func guardsAHandler(s suite) {
	g, skew := s.guard()
	var steps, runs atomic.Int64
	deliver := func(fail error) (int64, error) {
		return lambdaidem.Do(s.Context(), g, "key", "payload", func(ctx context.Context) (int64, error) {
			_, err := lambdaidem.Step(ctx, "step", func(context.Context) (int64, error) { return steps.Add(1), nil })
			return runs.Add(1), errors.Join(err, fail)
		})
	}
	race := func(wantRun, wantSteps int64) {
		var wg sync.WaitGroup
		for range 8 {
			wg.Go(func() {
				if got, err := deliver(nil); got != wantRun || err != nil {
					s.Errorf("got the answer of run %d and error %v, want run %d", got, err, wantRun)
				}
			})
		}
		wg.Wait()
		if runs.Load() != wantRun || steps.Load() != wantSteps {
			s.Fatalf("%d runs and %d steps, want %d and %d", runs.Load(), steps.Load(), wantRun, wantSteps)
		}
	}

	boom := errors.New("boom")
	if _, err := deliver(boom); !errors.Is(err, boom) {
		s.Fatalf("got %v, want the handler's error", err)
	}
	race(2, 1) // released: it runs again, but its step does not
	if err := g.Forget(s.Context(), "key"); err != nil {
		s.Fatal(err)
	}
	race(3, 2)
	skew.Store(int64(time.Hour + time.Second))
	race(4, 3) // expired, though the store still has it
}

// guardsABulkHandler does the same for keys that one receipt completes.
func guardsABulkHandler(s suite) {
	g, skew := s.guard()
	var keys []string
	var messages []lambdaidem.Message[string]
	for i := range 30 {
		keys = append(keys, fmt.Sprintf("%02d", i))
		messages = append(messages, lambdaidem.Message[string]{Record: keys[i], Key: keys[i]})
	}
	boom := errors.New("boom")
	// send fails one key, if any is named, and returns those that ran.
	send := func(failing string) (ran []string, errs []error) {
		errs = lambdaidem.Bulk(g, func(_ context.Context, entries []*lambdaidem.Entry[string]) error {
			for _, e := range entries {
				if ran = append(ran, e.Record); e.Record == failing {
					e.Fail(boom)
				}
			}
			return nil
		}, nil)(s.Context(), messages)
		return ran, errs
	}
	deliver := func(failing string) []string {
		ran, errs := send(failing)
		for i, err := range errs {
			if keys[i] == failing && !errors.Is(err, boom) || keys[i] != failing && err != nil {
				s.Errorf("key %s got %v, when the one to fail was %q", keys[i], err, failing)
			}
		}
		return ran
	}
	want := func(when string, ran []string, want ...string) {
		if slices.Sort(ran); !slices.Equal(ran, want) {
			s.Fatalf("%s, %v ran, want %v", when, ran, want)
		}
	}

	want("at first", deliver("07"), keys...)
	want("after one failed", deliver(""), "07")
	if err := errors.Join(lambdaidem.Batch(g, func(context.Context, string) error { return boom }, nil)(s.Context(), messages)...); err != nil {
		s.Fatalf("a handler of one record does not see that all are done: %v", err)
	}
	if err := g.Forget(s.Context(), "11"); err != nil {
		s.Fatal(err)
	}
	want("after one was forgotten", deliver(""), "11")
	skew.Store(int64(30 * time.Minute))
	want("after the leases ended", deliver(""))

	skew.Store(int64(3 * time.Hour))
	ran := make([][]string, 4)
	var racers sync.WaitGroup
	for i := range ran {
		racers.Go(func() { ran[i], _ = send("") }) // a key that another holds is an error
	}
	racers.Wait()
	want("in a race after they expired", append(slices.Concat(ran...), deliver("")...), keys...)
}
