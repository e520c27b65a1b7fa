package protocol

import (
	"cmp"
	"context"
	"slices"
	"time"

	"github.com/lambdaidem/toolkit/internal/storeio"
	verdict "github.com/lambdaidem/toolkit/internal/verdict"
	"github.com/lambdaidem/toolkit/lambdaidem/store"
)

const (
	// maxLease frees a dead owner's key before Lambda's first asynchronous retry.
	maxLease    = 45 * time.Second
	leaseMargin = 5 * time.Second
)

// lease returns the length of a lease that starts now.
func (c *Call) lease() time.Duration {
	switch {
	case c.guard.config.Lease > 0:
		return c.guard.config.Lease
	case c.io.Deadline.IsZero():
		return maxLease
	}
	return min(max(time.Until(c.io.Deadline), 0), maxLease-leaseMargin) + leaseMargin
}

// keeper renews all the leases of a call together, and has its attempts watched. It is
// one timer, so a call that ends within half a lease pays for no other, no goroutine
// and no write.
type keeper struct {
	timer   *time.Timer
	wakesAt time.Time // zero once it has
	cancel  context.CancelFunc
	done    chan struct{}
}

func (k *keeper) wakesBefore(t time.Time) bool { return !k.wakesAt.IsZero() && k.wakesAt.Before(t) }

// keepLeases starts the keeper, for a first lease that ends at until.
func (c *Call) keepLeases(until time.Time) {
	if c.keeper.timer != nil {
		return
	}
	ctx, cancel := context.WithCancel(c.detached)
	done, sleep := make(chan struct{}), until.Sub(c.guard.now())-c.lease()/2
	c.keeper = keeper{wakesAt: time.Now().Add(sleep), cancel: cancel, done: done, timer: time.AfterFunc(sleep, func() {
		defer close(done)
		c.locked(c.watchAttempts)
		for next := time.Now(); storeio.Sleep(ctx, time.Until(next)); {
			// A renewal has until the old lease ends, half a lease from now.
			next = time.Now().Add(c.lease() / 2)
			c.locked(func() {
				c.written = slices.DeleteFunc(c.written, func(cl *Claim) bool { return cl.state == closed && cl.result.Outcome != "" })
				_ = c.renew(ctx, storeio.Until(next), c.io.Put, c.written...) // a claim that it fails will lapse
			})
		}
	})}
}

// watchAttempts watches those that have started. Later ones are watched as they start.
func (c *Call) watchAttempts() {
	c.keeper.wakesAt = time.Time{}
	for _, cl := range c.written {
		if cl.attempt != nil {
			cl.attempt.watch()
		}
	}
}

func (k *keeper) stop() {
	if k.timer != nil {
		k.cancel()
		if !k.timer.Stop() {
			<-k.done
		}
	}
}

// renew writes each claim as it now stands, with a new lease, and returns the
// last error. It is called with the lock, and lets go of it meanwhile.
func (c *Call) renew(ctx context.Context, p storeio.Patience, put storeio.Request[store.Write], claims ...*Claim) (err error) {
	sent := make(map[string]*Claim, len(claims))
	var writes []store.Write
	now := c.guard.now()
	for _, cl := range claims {
		if cl.replaced || cl.state == closed || !cl.leased() {
			err = verdict.LeaseLost(cl.id, nil).Err
		} else {
			sent[cl.id], writes = cl, append(writes, cl.renewal(now))
		}
	}
	// A renewal counts from its own reply, not from that of the slowest beside it.
	confirming := func(ctx context.Context, limit time.Duration, writes []store.Write) []store.Reply {
		replies := put(ctx, limit, writes)
		c.mu.Lock()
		defer c.mu.Unlock()
		for i := range writes {
			sent[writes[i].Record.ID].confirm(&writes[i], replies[i])
		}
		return replies
	}
	var replies []store.Reply
	c.unlocked(func() { replies = storeio.Send(ctx, p, writes, confirming) })
	for i, reply := range replies {
		switch id := writes[i].Record.ID; {
		case ours(&writes[i], reply) > 0:
		case reply.Err != nil:
			err = verdict.StoreFailed(id, reply.Err).Err
		default:
			err = verdict.LeaseLost(id, nil).Err
		}
	}
	return err
}

// confirm moves the end of a lease by what the store said to a write.
func (cl *Claim) confirm(w *store.Write, reply store.Reply) {
	stored := cmp.Or(reply.Record, &w.Record) // a refusal may show another write of ours
	switch mine := ours(w, reply) > 0; {
	case mine && stored.Version > cl.confirmed:
		cl.confirmed, cl.heldUntil = stored.Version, stored.LeaseUntil
		cl.lapsesAt = time.Now().Add(cl.heldUntil.Sub(cl.call.guard.config.Now()))
	case !mine && reply.Err == nil:
		if cl.replaced = true; cl.attempt != nil {
			cl.attempt.interrupt()
		}
	}
}
