package batch

import (
	"context"
	"errors"
	"sync"
	"time"

	verdict "github.com/lambdaidem/toolkit/internal/verdict"
)

// Tally tells a wrapper around an adapter what the adapter's answer to Lambda cannot:
// why each record failed. The wrapper undertakes to acknowledge the others itself.
// Read the fields once the adapter has returned.
type Tally struct {
	mu       sync.Mutex
	Seen     map[string]bool // the names of the messages that an adapter took
	Records  int
	Setbacks []Setback
}

// Setback is a record that must not be acknowledged. One that was held back has the
// prospects of the record before it.
type Setback struct {
	Name     string
	Err      error
	Hopeless bool          // no retry can help
	Lease    time.Duration // if it is in progress elsewhere, what was left of that lease
}

type tallyKey struct{}

// WithTally returns a context whose batches report to a new tally. Those that their
// handlers start do not.
func WithTally(ctx context.Context) (context.Context, *Tally) {
	t := &Tally{Seen: map[string]bool{}}
	return context.WithValue(ctx, tallyKey{}, t), t
}

// TallyOf returns the context's tally, or nil.
func TallyOf(ctx context.Context) *Tally {
	t, _ := ctx.Value(tallyKey{}).(*Tally)
	return t
}

// See notes a message whose records, if it has any, are all about to go into one batch.
func (t *Tally) See(name string) {
	if t != nil {
		t.mu.Lock()
		defer t.mu.Unlock()
		t.Seen[name] = true
	}
}

func (t *Tally) add(b *Batch) {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.Records += len(b.Items)
	lastOf := map[string]Setback{} // by group
	for i := range b.Items {
		it := &b.Items[i]
		if it.err == nil {
			continue
		}
		s := lastOf[it.Group]
		if !it.heldBack() {
			// A retry can still help a hook that failed, or store a failure that was not stored.
			hookFailed := b.offers(it) || !errors.Is(it.err, it.result.Err)
			s.Hopeless = hopeless(it.result) && !hookFailed && it.result.Outcome != verdict.OutcomeNotRecorded
			s.Lease = it.result.Lease
		}
		s.Name, s.Err = it.Name, it.err
		lastOf[it.Group], t.Setbacks = s, append(t.Setbacks, s)
	}
}
