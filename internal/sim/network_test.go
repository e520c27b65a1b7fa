package sim

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"time"

	"github.com/lambdaidem/toolkit/lambdaidem/store"
)

// fault is what befalls one request.
type fault string

const (
	none         fault = "request sound"
	dropped      fault = "request dropped"
	hung         fault = "request hung"
	denied       fault = "request denied" // for good, as by a permission
	slow         fault = "request slow"
	late         fault = "request late"       // fails, and lands after later ones
	duplicated   fault = "request duplicated" // succeeds, and lands again after later ones
	resent       fault = "request resent"     // lands twice, and the second answers
	replyLost    fault = "request reply lost"
	replyHung    fault = "request reply hung"
	partlyFailed fault = "request partly failed"
	readLater    fault = "request refusal read later"
	partitioned  fault = "request partitioned"
)

var (
	faults = []fault{dropped, hung, denied, slow, late, late, duplicated, duplicated, resent, replyLost, replyLost, replyHung, partlyFailed, readLater}

	errNetwork = errors.New("network fault")
)

// network is the store as a process sees it.
type network struct{ *world }

// part is one record's share of a request: a read if write is nil.
type part struct {
	key     *key
	write   *store.Write
	effects *effects
}

// try names a request within its call.
type try struct{ key, version int }

func (n network) Get(ctx context.Context, ids []string) []store.Reply {
	parts := make([]part, len(ids))
	for i, id := range ids {
		parts[i].key = n.keyOf(id)
	}
	return callOf(ctx).request(ctx, parts)
}

func (n network) Put(ctx context.Context, writes []store.Write) []store.Reply {
	parts := make([]part, len(writes))
	for i, w := range writes {
		parts[i] = part{key: n.keyOf(w.Record.ID), write: &w}
	}
	return callOf(ctx).request(ctx, parts)
}

func (n network) Commit(ctx context.Context, w store.Write, e store.Effects) store.Reply {
	return callOf(ctx).request(ctx, []part{{n.keyOf(w.Record.ID), &w, e.(*effects)}})[0]
}

func (c *call) request(ctx context.Context, parts []part) (replies []store.Reply) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.checkRequest(parts)
	c.requests++
	defer func() {
		c.requests--
		for i, p := range parts {
			switch {
			case p.write == nil || p.write.Record.State == store.Running:
			case p.key.isReceipt():
				for _, k := range p.key.named(&p.write.Record) {
					c.holdOn(k).unconfirmed = replies[i].Err != nil
				}
			default:
				c.holdOn(p.key).unconfirmed = replies[i].Err != nil
			}
		}
	}()
	fail := func(err error) []store.Reply {
		if c.dead() {
			err = store.Permanent(err)
		}
		c.trouble(parts)
		return slices.Repeat([]store.Reply{{Err: err}}, len(parts))
	}
	wait := func(d time.Duration) bool {
		c.mu.Unlock()
		defer c.mu.Lock()
		return sleep(ctx, d) && !c.dead()
	}
	hang := func() []store.Reply {
		wait(time.Hour)
		return fail(ctx.Err())
	}
	land := func() []store.Reply {
		replies := make([]store.Reply, len(parts))
		for i, p := range parts {
			replies[i] = c.apply(p)
		}
		return replies
	}
	landAfter := func(d time.Duration) {
		c.later(d, func() {
			for i, reply := range land() {
				c.countIf(reply.Applied, "late write applied")
				c.countIf(!reply.Applied && parts[i].write != nil, "late write refused")
			}
		})
	}

	d, f := c.fate(parts)
	c.mayCrash(d, "crash before a request")
	if ctx.Err() != nil || c.dead() {
		return fail(errNetwork)
	}
	c.count(string(f))
	if f != none {
		c.trouble(parts)
		c.log("%v: %s (%v, %d in all)", c, f, parts[0].key, len(parts))
	}
	leg := 3 * time.Millisecond
	if f == slow {
		leg = 1500 * time.Millisecond
	}
	out, back, delay := d.upTo(leg), d.upTo(leg), d.upTo(pick(d, 50*time.Millisecond, 5*time.Second, maxDelay))

	switch {
	case f == hung || f == partitioned && c.cutHangs:
		return hang()
	case f == denied:
		return fail(store.Permanent(errNetwork))
	case f == late:
		landAfter(delay)
		fallthrough
	case f == dropped || f == partitioned:
		wait(out)
		return fail(errNetwork)
	}
	if arrival := time.Now().Add(out); !wait(out) {
		landAfter(time.Until(arrival))
		return fail(errNetwork)
	}

	if f == partlyFailed {
		for _, p := range parts {
			reply := store.Reply{Err: errNetwork}
			if d.percent(70) {
				if applied := c.apply(p); d.percent(60) {
					reply = applied
				}
			}
			replies = append(replies, reply)
		}
	} else {
		replies = land()
	}
	c.mayCrash(d, "crash after a request")
	switch f {
	case resent:
		replies = land()
	case duplicated:
		landAfter(delay)
	case replyHung:
		return hang()
	case readLater:
		back += d.upTo(time.Second)
	}
	if !wait(back) || f == replyLost {
		return fail(errNetwork)
	}
	for i, p := range parts {
		if f == readLater && p.write != nil && !replies[i].Applied && replies[i].Err == nil {
			replies[i].Record = p.key.stored
		}
	}
	return replies
}

// fate depends on which request this is, and not on when it arrived.
func (c *call) fate(parts []part) (dice, fault) {
	lowest := slices.MinFunc(parts, func(a, b part) int { return a.key.n - b.key.n })
	t := try{key: lowest.key.n}
	if lowest.write != nil {
		t.version = int(lowest.write.Record.Version)
	}
	c.tries[t]++
	d := c.dice(forRequest, c.n, t.key, t.version, c.tries[t])
	switch now := time.Now(); {
	case c.calm:
		return d, none
	case now.After(c.cutFrom) && now.Before(c.cutTo):
		return d, partitioned
	case c.Duel && d.percent(c.FaultPercent):
		return d, slow
	case !c.Duel && d.percent(c.FaultPercent):
		return d, pick(d, faults...)
	}
	return d, none
}

func (c *call) trouble(parts []part) {
	c.troubled = true
	for _, p := range parts {
		p.key.shaken = true
	}
}

// apply is the database.
func (c *call) apply(p part) store.Reply {
	old := p.key.stored
	if p.write == nil {
		return store.Reply{Record: old}
	}
	r := &p.write.Record
	if !p.write.Expect.Admits(old) {
		c.countIf(old != nil && old.Fence() == r.Fence(), "write refused by its own copy")
		c.log("%v: %v refuses %v v%d", c, p.key, r.State, r.Version)
		return store.Reply{Record: old}
	}
	commits := p.effects != nil && !r.Answer.Failed
	if commits && !c.calm {
		p.key.conditions++
		if c.dice(forCondition, p.key.n, p.key.conditions).percent(15) {
			c.count("staged condition failed")
			c.log("%v: its staged condition fails", p.effects.runs[0])
			rejection := &store.RejectedError{Err: cmp.Or(p.effects.onFail, store.ErrCondition), Chosen: p.effects.onFail != nil}
			for _, r := range p.effects.all {
				r.rejected, r.chosen = rejection.Err, rejection.Chosen && len(p.effects.all) == 1
				r.message.key.shaken = r.message.key.shaken || !r.chosen
			}
			return store.Reply{Err: rejection}
		}
	}
	c.log("%v: %v becomes %v v%d, in doubt: %v, steps: %d, lease to %.3f, with staged effect: %v",
		c, p.key, r.State, r.Version, r.InDoubt, len(r.Steps), r.LeaseUntil.Sub(c.began).Seconds(), commits)
	switch {
	case p.key.isReceipt():
		c.log("%v: %v has %v done", c, p.key, p.key.named(r))
		c.checkReceipt(p.key, r, p.effects)
	case c.doneByReceipt(r) != nil:
		c.count("done claim renewed")
		c.checkOutlasts(p.key, r)
		p.key.stored, p.key.versions = r, append(p.key.versions, version{len(c.events), completed(r), c, c.holdOn(p.key).committed})
	default:
		p.key.stored = r
		c.checkWrite(p.key, r, commits)
	}
	return store.Reply{Applied: true}
}

// sweep is TTL, which runs on the store's own true clock.
func (w *world) sweep() {
	for _, m := range w.queue {
		if k, r := m.key, m.key.record(); r != nil && !time.Now().Before(r.ExpiresAt) {
			w.count("record swept")
			w.log("TTL removes %v", k)
			k.versions = append(k.versions, version{at: len(w.events)})
			k.life, k.stored = nil, nil
		}
	}
}
