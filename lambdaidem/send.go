package lambdaidem

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/cenkalti/backoff/v5"

	"github.com/lambdaidem/toolkit/lambdaidem/store"
)

const (
	// How long to go on starting new tries. Each is longer than a first try, so
	// one hung request never decides anything.
	claimPatience   = 2500 * time.Millisecond
	outcomePatience = 5 * time.Second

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

// patience bounds the retries of one request.
type patience struct {
	total  time.Duration
	needBy time.Time // when an answer stops being useful; zero if never
	stop   time.Time // when even a try in flight is given up; zero if never
}

// patience stops short of a Lambda timeout, which would take with it the
// caller's success or a batch's failure list. Code that is at or past its
// deadline and still running has nothing to lose by going on.
func (c *call) patience(total time.Duration) patience {
	p := patience{total: total, needBy: c.deadline}
	if c.mortal {
		if left := time.Until(c.deadline); left > minAnswerTime {
			p.stop = c.deadline.Add(-min(left/5, maxAnswerTime))
		}
	}
	return p
}

// A try makes one request for some items, and gives up on it after limit.
type (
	try[T any] func(ctx context.Context, limit time.Duration, items []T) []store.Reply
	putFunc    = try[store.Write]
)

// send repeats a request for the items that met a passing error. That is safe
// for writes because each is fenced, and recognised if it has already landed.
func send[T any](ctx context.Context, p patience, items []T, try try[T]) []store.Reply {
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
			pauses = newPauses()
		}
		if !sleep(ctx, pauses.NextBackOff()) {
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

func (c *call) read(ctx context.Context, patience time.Duration, ids []string) []store.Reply {
	return send(ctx, c.patience(patience), ids, func(ctx context.Context, limit time.Duration, ids []string) []store.Reply {
		return c.ask(ctx, "get", len(ids), limit, func(ctx context.Context) []store.Reply { return c.store.Get(ctx, ids) })
	})
}

func (c *call) put(ctx context.Context, limit time.Duration, writes []store.Write) []store.Reply {
	return c.ask(ctx, "put", len(writes), limit+timeToCarry(writes), func(ctx context.Context) []store.Reply {
		return c.store.Put(ctx, writes)
	})
}

// committer sends one write together with effects, which store.Stage accepts
// only for a Committer.
func (c *call) committer(effects store.Effects) putFunc {
	return func(ctx context.Context, limit time.Duration, writes []store.Write) []store.Reply {
		if q, ok := effects.(store.Queued); ok {
			defer q.AwaitTurn(ctx)()
		}
		return c.ask(ctx, "commit", 1, limit+timeToCarry(writes), func(ctx context.Context) []store.Reply {
			return []store.Reply{c.store.(store.Committer).Commit(ctx, writes[0], effects)}
		})
	}
}

// ask is the one place where the store is called.
func (c *call) ask(ctx context.Context, op string, n int, limit time.Duration, request func(context.Context) []store.Reply) []store.Reply {
	ctx, cancel := context.WithTimeout(ctx, limit)
	defer cancel()
	start := time.Now()
	replies := request(ctx)
	if len(replies) != n {
		err := fmt.Errorf("%T gave %d replies for %d records", c.store, len(replies), n)
		replies = slices.Repeat([]store.Reply{{Err: store.Permanent(err)}}, n)
	}
	var first error
	for i := 0; i < n && first == nil; i++ {
		if err := replies[i].Err; err != nil && !errors.As(err, new(*store.RejectedError)) {
			first = err
		}
	}
	c.observeStore(op, start, n, first)
	return replies
}

func timeToCarry(writes []store.Write) time.Duration {
	size := 0
	for i := range writes {
		size += len(writes[i].Record.Answer.Data) + stepsSize(writes[i].Record.Steps)
	}
	return time.Duration(size) * tryPerByte
}

func newPauses() backoff.BackOff {
	return &backoff.ExponentialBackOff{
		InitialInterval:     10 * time.Millisecond,
		Multiplier:          2,
		RandomizationFactor: 0.5,
		MaxInterval:         250 * time.Millisecond,
	}
}

// sleep reports whether it slept for d with ctx still live.
func sleep(ctx context.Context, d time.Duration) bool {
	select {
	case <-time.After(d):
	case <-ctx.Done():
	}
	return ctx.Err() == nil
}
