package protocol

import (
	"errors"
	"slices"
	"time"

	"github.com/lambdaidem/toolkit/internal/storeio"
	verdict "github.com/lambdaidem/toolkit/internal/verdict"
	"github.com/lambdaidem/toolkit/lambdaidem/store"
)

// A key that changes hands this often while we try for it is in progress.
const maxClaimRounds = 4

// judge returns the verdict that a stored record gives an event, or false if the
// key may be claimed.
func (c *Call) judge(r *store.Record, who *Identity, now time.Time) (verdict.Result, bool) {
	if r.Gone(now) {
		return verdict.Result{}, false
	}
	switch how := who.differs(r); {
	case how != nil:
		return verdict.Mismatch(r.ID, how), true
	case r.State == store.Completed:
		return verdict.Result{Outcome: verdict.OutcomeReplayed, Answer: r.Answer}, true
	case r.Held(now):
		return verdict.InProgress(r.ID), true
	case c.guard.config.HoldInDoubt && (r.Lapsed(now) || r.InDoubt && !r.Reopened):
		return verdict.HeldInDoubt(r.ID), true
	}
	return verdict.Result{}, false
}

// Preview reads at once the keys that probably have records, if there are more
// than few: unlike a claim, a read blocks nobody. Acquire reads whatever it misses.
func (c *Call) Preview(claims []*Claim, few int) {
	now := c.guard.now()
	c.locked(func() {
		claims = slices.DeleteFunc(slices.Clone(claims), func(cl *Claim) bool { return !cl.readFirst || c.io.Cache.Get(cl.id, now) != nil })
	})
	if len(claims) <= few || c.ctx.Err() != nil || c.io.Breaker.IsOpen() {
		return
	}
	replies := c.read(c.ctx, 0, idsOf(claims))
	c.mu.Lock()
	defer c.mu.Unlock()
	for i, reply := range replies {
		// A running record will have changed by the time its turn comes.
		if reply.Err == nil && (reply.Record == nil || reply.Record.State != store.Running) {
			claims[i].seen, claims[i].readFirst = reply.Record, false
			c.io.Cache.Add(reply.Record)
		}
	}
}

// Acquire leaves each claim either held or with a verdict.
func (c *Call) Acquire(claims []*Claim) {
	asking, now := make([]*Claim, 0, len(claims)), c.guard.now()
	c.locked(func() {
		for _, cl := range claims {
			if cl.state = unasked; c.guard.config.Wait > 0 {
				cl.askedAt = time.Now()
			}
			// Without readFirst, seen is nil or a record at rest from a preview.
			if cached := c.io.Cache.Get(cl.id, now); cached != nil || cl.readFirst {
				cl.seen = cached
			}
			if r, decided := c.judge(cl.seen, cl.who, now); decided {
				cl.refuse(r)
			} else {
				asking = append(asking, cl)
			}
		}
	})
	if len(asking) == 0 {
		return
	}
	refuseAll := func(why func(id string) verdict.Result) {
		c.mu.Lock()
		defer c.mu.Unlock()
		for _, cl := range asking {
			cl.refuse(why(cl.id))
		}
	}
	if err := c.ctx.Err(); err != nil {
		refuseAll(func(string) verdict.Result { return verdict.NotStarted(err) })
		return
	}
	done, err := c.io.Breaker.Allow(c.ctx)
	if err != nil {
		refuseAll(func(id string) verdict.Result { return verdict.StoreFailed(id, err) })
	} else {
		err = c.contend(asking)
		done(err)
	}
	c.io.NoteClaims(len(asking), err)
}

// contend asks the store for the keys. Each write is conditional on what was
// last seen, at first nothing; a refusal shows what is there, which is judged
// in the next round. It returns an error if the store failed for every key.
func (c *Call) contend(claims []*Claim) error {
	var outage error
	failed := 0
	see := func(cl *Claim, reply store.Reply) {
		cl.seen = reply.Record
		if err := usable(reply, c.guard.now()); err != nil {
			cl.refuse(verdict.StoreFailed(cl.id, err))
			if !errors.Is(err, store.ErrUnreadable) {
				outage, failed = err, failed+1
			}
		}
	}
	c.mu.Lock()
	defer c.mu.Unlock()

	reading := slices.DeleteFunc(slices.Clone(claims), func(cl *Claim) bool { return !cl.readFirst })
	var replies []store.Reply
	c.unlocked(func() { replies = c.read(c.ctx, storeio.ClaimPatience, idsOf(reading)) })
	for i, reply := range replies {
		see(reading[i], reply)
	}
	for round, open := 0, claims; len(open) > 0; round++ {
		now := c.guard.now()
		var taking []*Claim
		var writes []store.Write
		for _, cl := range open {
			if cl.state != unasked {
				continue
			}
			switch r, decided := c.judge(cl.seen, cl.who, now); {
			case decided:
				cl.refuse(r)
				c.io.Cache.Add(cl.seen)
			case round == maxClaimRounds:
				cl.refuse(verdict.InProgress(cl.id))
			default:
				if writes == nil { // a duplicate needs no room
					taking, writes = make([]*Claim, 0, len(open)), make([]store.Write, 0, len(open))
				}
				taking, writes = append(taking, cl), append(writes, cl.taking(now))
			}
		}
		open = nil
		c.unlocked(func() { replies = storeio.Send(c.ctx, c.io.Patience(storeio.ClaimPatience), writes, c.io.Put) })
		for i, reply := range replies {
			cl := taking[i]
			if ours(&writes[i], reply) > 0 {
				cl.state, c.written = held, append(c.written, cl)
				cl.confirm(&writes[i], reply)
				c.keepLeases(cl.heldUntil)
				continue
			}
			if see(cl, reply); reply.Retryable() { // it may have landed, so End will try to free it
				cl.state, c.written = abandoned, append(c.written, cl)
			}
			open = append(open, cl)
		}
	}
	if failed < len(claims) {
		return nil
	}
	return outage
}

// usable returns the reply's error, unless it is only that an expired record
// has begun to vanish.
func usable(reply store.Reply, now time.Time) error {
	if errors.Is(reply.Err, store.ErrIncomplete) && reply.Record != nil && reply.Record.Gone(now) {
		return nil
	}
	return reply.Err
}

func idsOf(claims []*Claim) []string {
	ids := make([]string, len(claims))
	for i, cl := range claims {
		ids[i] = cl.id
	}
	return ids
}
