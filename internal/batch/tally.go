package batch

import (
	"context"
	"errors"
	"reflect"
	"time"

	"github.com/aws/aws-lambda-go/events"

	verdict "github.com/lambdaidem/toolkit/internal/verdict"
)

// Tally tells a wrapper around an SQS adapter what the adapter's answer to Lambda cannot:
// why each record failed. The wrapper undertakes to acknowledge the others itself.
type Tally struct {
	Records  int
	Setbacks []Setback
}

// SQSAdapter is one of the guard's own handlers of SQS events.
type SQSAdapter func(context.Context, events.SQSEvent) (events.SQSEventResponse, error)

// Invoke is what users are given, so that [IsSQSAdapter] can know it again.
func (a SQSAdapter) Invoke(ctx context.Context, e events.SQSEvent) (events.SQSEventResponse, error) {
	return a(ctx, e)
}

// IsSQSAdapter reports whether h is an adapter with none of the user's code around it. Only
// then does a message that the adapter has finished need no more work.
func IsSQSAdapter(h SQSAdapter) bool {
	return reflect.ValueOf(h).Pointer() == reflect.ValueOf(h.Invoke).Pointer() // the values of one method share their code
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

// In returns a context whose one batch reports to the tally. Those that its handlers
// start do not.
func (t *Tally) In(ctx context.Context) context.Context { return context.WithValue(ctx, tallyKey{}, t) }

func (t *Tally) add(b *Batch) {
	t.Records = len(b.Items)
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
