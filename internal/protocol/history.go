package protocol

import (
	"time"

	"github.com/lambdaidem/toolkit/internal/storeio"
	"github.com/lambdaidem/toolkit/lambdaidem/store"
)

// What a batch may learn of a key before it claims it.

// History is what has befallen a key, by the record that was last seen.
type History struct {
	Lapses int           // leases that ended, the last one too
	Errors int           // attempts that released it
	Idle   time.Duration // since its last lease ended
	Stalls int           // how often this call's asking met a passing error
}

// Pending reports whether the claim has yet to be decided, and its history so far.
func (cl *Claim) Pending() (h History, pending bool) {
	cl.call.mu.Lock()
	defer cl.call.mu.Unlock()
	if cl.state != unasked {
		return h, false
	}
	if cl.seen == nil { // the usual case, which needs no clock
		return History{Stalls: cl.stalls}, true
	}
	return cl.history(cl.call.guard.now()), true
}

// WasTried reports whether an earlier attempt at a held claim has failed or lapsed.
func (cl *Claim) WasTried() (tried bool) {
	cl.call.locked(func() { tried = cl.record.Errors+cl.record.Lapses > 0 || cl.record.InDoubt })
	return tried
}

func (cl *Claim) history(now time.Time) History {
	h := History{Stalls: cl.stalls}
	if r := cl.seen; r != nil && now.Before(r.ExpiresAt) && r.State != store.Completed {
		h.Lapses, h.Errors, h.Idle = r.Lapses, r.Errors, now.Sub(r.LeaseUntil)
		if r.Lapsed(now) {
			h.Lapses++
		}
	}
	return h
}

// Preview reads at once the keys that probably have records, if there are more
// than few: unlike a claim, a read blocks nobody. Acquire reads whatever it misses.
func (c *Call) Preview(claims []*Claim, few int) {
	c.mu.Lock()
	defer c.mu.Unlock()
	now := c.guard.now()
	claims = where(claims, func(cl *Claim) bool { return cl.readFirst && c.io.Cache.Get(cl.id, now) == nil })
	if len(claims) <= few || c.ctx.Err() != nil || c.io.Breaker.IsOpen() {
		return
	}
	var replies []store.Reply
	c.unlocked(func() { replies = storeio.Send(c.ctx, c.io.Patience(0), idsOf(claims), c.io.Get) })
	for i, reply := range c.withReceipts(replies) {
		// A running record will have changed by the time its turn comes.
		if reply.Err == nil && (reply.Record == nil || reply.Record.State != store.Running) {
			claims[i].seen, claims[i].readFirst = reply.Record, false
			c.io.Cache.Add(reply.Record)
		}
	}
}
