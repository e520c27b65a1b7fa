package storeio

import (
	"context"
	"errors"
	"time"

	"github.com/cenkalti/backoff/v5"

	"github.com/lambdaidem/toolkit/lambdaidem/store"
)

const (
	// How long to go on starting new tries. Each is longer than a first try, so
	// one hung request never decides anything.
	claimPatience   = 2500 * time.Millisecond
	OutcomePatience = 5 * time.Second

	// A first try gets a third of the time left, within these bounds. Each try
	// that runs out of time doubles the limit for the next.
	minTry = 250 * time.Millisecond
	maxTry = 2 * time.Second

	// A healthy store has answered by then.
	fairTime = 100 * time.Millisecond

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

	claiming  bool      // give way when throttled
	lastClaim time.Time // after which a throttled claim is not tried again; zero if never
	partial   bool      // stop once any item is answered
}

// ClaimPatience is for new claims, and the reads that decide them.
func (s *Session) ClaimPatience() Patience {
	p := s.Patience(claimPatience)
	if p.claiming = true; !s.Deadline.IsZero() {
		p.lastClaim = s.lastClaim()
	}
	return p
}

// UntilAnyIsAnswered returns a patience that ends once any item has its answer, or
// with the first try if something has already.
func (p Patience) UntilAnyIsAnswered(already bool) Patience {
	if p.partial = true; already {
		p.total = 0
	}
	return p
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
	for tried, failures := began, 0; time.Since(began) < p.total; failures++ {
		var again []T
		var at []int
		size := 0
		for i, reply := range replies {
			if reply.Retryable() {
				again, at, size = append(again, items[i]), append(at, i), size+reply.Size
			}
		}
		if len(again) == 0 || p.partial && len(again) < len(items) {
			break
		}
		if time.Since(tried) >= limit {
			limit *= 2
		}
		if pauses == nil {
			pauses = NewPauses()
		}
		pause := pauses.NextBackOff()
		if err := replies[at[0]].Err; p.claiming && errors.Is(err, store.ErrThrottled) {
			if pause = ClaimPause(failures, err); !p.lastClaim.IsZero() && pause > time.Until(p.lastClaim) {
				break
			}
		}
		if !Sleep(ctx, pause) {
			break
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
func NewPauses() backoff.BackOff { return newPauses(10*time.Millisecond, 250*time.Millisecond) }

func newPauses(first, longest time.Duration) backoff.BackOff {
	return &backoff.ExponentialBackOff{InitialInterval: first, Multiplier: 2, RandomizationFactor: 0.5, MaxInterval: longest}
}

// CutShort reports whether the caller behind ctx has left, or its deadline came too
// soon after began for a healthy store to be sure of answering. A request that then
// fails says nothing of the store.
func CutShort(ctx context.Context, began time.Time) bool {
	// The clock is asked too, since a socket's deadline may fire before the context's.
	end, ok := ctx.Deadline()
	return errors.Is(ctx.Err(), context.Canceled) || ok && end.Sub(began) < fairTime && !time.Now().Before(end)
}

// Sleep reports whether it slept for d with ctx still live.
func Sleep(ctx context.Context, d time.Duration) bool {
	select {
	case <-time.After(d):
	case <-ctx.Done():
	}
	return ctx.Err() == nil
}
