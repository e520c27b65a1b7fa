package storeio

import (
	"context"
	"slices"
	"time"

	"github.com/cenkalti/backoff/v5"

	"github.com/lambdaidem/toolkit/lambdaidem/store"
)

const (
	// How long to go on starting new tries. Each is longer than a first try, so
	// one hung request never decides anything.
	ClaimPatience   = 2500 * time.Millisecond
	OutcomePatience = 5 * time.Second

	// A first try gets a third of the time left, within these bounds. Each try
	// that runs out of time doubles the limit for the next.
	minTry = 250 * time.Millisecond
	maxTry = 2 * time.Second

	// The time kept back from retries for answering Lambda.
	minAnswerTime = 2 * time.Millisecond
	maxAnswerTime = 100 * time.Millisecond

	// A try gets this much longer for each byte: a second for each MiB.
	tryPerByte = time.Microsecond
)

// Patience bounds the retries of one request.
type Patience struct {
	total  time.Duration
	needBy time.Time // when an answer stops being useful; zero if never
	stop   time.Time // when even a try in flight is given up; zero if never
}

// Patience stops short of a Lambda timeout, which would take with it the
// caller's success or a batch's failure list. Code that is at or past its
// deadline and still running has nothing to lose by going on.
func (s *Session) Patience(total time.Duration) Patience {
	p := Patience{total: total, needBy: s.Deadline}
	if s.Mortal {
		if left := time.Until(s.Deadline); left > minAnswerTime {
			p.stop = s.Deadline.Add(-min(left/5, maxAnswerTime))
		}
	}
	return p
}

// Until is the patience for a request that is of no use after end.
func Until(end time.Time) Patience {
	return Patience{total: time.Until(end), needBy: end, stop: end}
}

// A Request asks the store once about some items, and gives up after limit.
type Request[T any] func(ctx context.Context, limit time.Duration, items []T) []store.Reply

// Send repeats a request for the items that met a passing error. That is safe
// for writes because each is fenced, and recognised if it has already landed.
func Send[T any](ctx context.Context, p Patience, items []T, try Request[T]) []store.Reply {
	if len(items) == 0 {
		return nil
	}
	began, limit := time.Now(), maxTry
	if !p.stop.IsZero() {
		var cancel context.CancelFunc
		ctx, cancel = context.WithDeadline(ctx, p.stop)
		defer cancel()
	}
	if left := p.needBy.Sub(began); left > 0 {
		limit = min(max(left/3, minTry), maxTry)
	}
	replies := try(ctx, limit, items)

	var pauses backoff.BackOff
	for tried := began; slices.ContainsFunc(replies, store.Reply.Retryable) && time.Since(began) < p.total; {
		if time.Since(tried) >= limit {
			limit *= 2
		}
		if pauses == nil {
			pauses = NewPauses()
		}
		if !Sleep(ctx, pauses.NextBackOff()) {
			break
		}
		var again []T
		var at []int
		size := 0
		for i, reply := range replies {
			if reply.Retryable() {
				again, at, size = append(again, items[i]), append(at, i), size+reply.Size
			}
		}
		tried = time.Now()
		for i, reply := range try(ctx, limit+time.Duration(size)*tryPerByte, again) {
			replies[at[i]] = reply
		}
	}
	return replies
}

func timeToCarry(writes []store.Write) time.Duration {
	size := 0
	for i := range writes {
		size += writes[i].Record.DataSize()
	}
	return time.Duration(size) * tryPerByte
}

// NewPauses returns the pauses to make between looks at the store.
func NewPauses() backoff.BackOff {
	return &backoff.ExponentialBackOff{
		InitialInterval:     10 * time.Millisecond,
		Multiplier:          2,
		RandomizationFactor: 0.5,
		MaxInterval:         250 * time.Millisecond,
	}
}

// Sleep reports whether it slept for d with ctx still live.
func Sleep(ctx context.Context, d time.Duration) bool {
	select {
	case <-time.After(d):
	case <-ctx.Done():
	}
	return ctx.Err() == nil
}
