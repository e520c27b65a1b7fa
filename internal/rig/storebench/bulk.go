package storebench

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"log/slog"
	"slices"
	"testing"

	"github.com/lambdaidem/toolkit/lambdaidem"
	"github.com/lambdaidem/toolkit/lambdaidem/store"
)

// Bulk times a whole batch through a bulk handler. open gives a store and, if it has
// transactions, what the handler stages for a call of n entries.
func Bulk(b *testing.B, open func(*testing.B) (s store.Store, stage func(ctx context.Context, n int) error)) {
	for _, n := range []int{1, 10, 100, 1000, 10_000} {
		for _, mix := range []struct {
			name            string
			copies, failing int
		}{{"new", 0, 0}, {"10%copies", n / 10, 0}, {"100%copies", n, 0}, {"1failing", 0, 1}} {
			if n == 1 && mix.name == "10%copies" {
				continue
			}
			b.Run(fmt.Sprint(n, "/", mix.name), func(b *testing.B) {
				s, stage := open(b)
				measureBulk(b, s, stage, n, mix.copies, mix.failing)
			})
		}
	}
}

func measureBulk(b *testing.B, s store.Store, stage func(context.Context, int) error, n, copies, failing int) {
	g, err := lambdaidem.New(s, lambdaidem.Config{Name: "bench", Logger: slog.New(slog.DiscardHandler)})
	if err != nil {
		b.Fatal(err)
	}
	calls, ran := 0, 0
	handle := lambdaidem.Bulk(g, func(ctx context.Context, entries []*lambdaidem.Entry[error]) error {
		for _, e := range entries {
			e.Fail(e.Record)
		}
		if calls, ran = calls+1, ran+len(entries); stage == nil {
			return nil
		}
		return stage(ctx, len(entries))
	}, nil)
	deliver := func(batch []lambdaidem.Message[error], wantFailed int) {
		if failed := slices.DeleteFunc(handle(b.Context(), batch), func(err error) bool { return err == nil }); len(failed) != wantFailed {
			b.Fatalf("%d failed, want %d: %.300v", len(failed), wantFailed, errors.Join(failed...))
		}
	}
	message := func() lambdaidem.Message[error] {
		key := rand.Text()
		return lambdaidem.Message[error]{Key: key, Payload: fmt.Appendf(nil, `{"id":%q,"note":"%0150d"}`, key, 0)}
	}

	// Copies are spread through the batch. A batch of nothing else is a redelivery.
	var old []lambdaidem.Message[error]
	for range copies {
		old = append(old, message())
	}
	deliver(old, 0)
	calls, ran = 0, 0
	batch := make([]lambdaidem.Message[error], n)
	for b.Loop() {
		for i := range batch {
			if batch[i] = message(); copies > 0 && i%(n/copies) == 0 {
				batch[i] = old[i/(n/copies)]
			}
			batch[i].Redelivered = copies == n
		}
		if failing > 0 {
			batch[n/2].Record = errors.New("it fails")
		}
		deliver(batch, failing)
	}
	if failing == 0 && ran != b.N*(n-copies) {
		b.Fatalf("%d entries ran, want %d", ran, b.N*(n-copies))
	}
	b.ReportMetric(0, "ns/op")
	b.ReportMetric(b.Elapsed().Seconds()*1000/float64(b.N), "ms")
	b.ReportMetric(float64(calls)/float64(b.N), "calls")
}
