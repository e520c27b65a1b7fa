package sim

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/aws/aws-lambda-go/events"

	"github.com/lambdaidem/toolkit/lambdaidem"
	"github.com/lambdaidem/toolkit/lambdaidem/store"
)

// A bulk handler, and what the oracle knows of receipts. To the rest of the oracle, a claim whose
// place is done is a completed record, whatever the store holds under its key.

// handleBulk is the user's code for many messages: one piece of work, perhaps with staged writes.
func (c *call) handleBulk(ctx context.Context, entries []*lambdaidem.Entry[events.SQSMessage]) error {
	var runs, staging []*run
	c.locked(func() {
		c.bulkCalls++
		for _, e := range entries {
			if m := c.find(e.Record); !c.dead() {
				r := c.beginRun(ctx, m, "", e.Attempt)
				if runs = append(runs, r); m.key.stages {
					staging = append(staging, r)
				}
			}
		}
		c.countIf(len(runs) > 1, "bulk call of several")
	})
	if len(runs) == 0 {
		return errHandler
	}
	d := c.dice(forHandler, c.n, c.bulkCalls, -1)
	var err error
	if len(staging) > 0 {
		staged := &effects{runs: staging, all: runs, onFail: pick(d, nil, errHandler, failureOf(staging[0]))}
		err = store.Stage(ctx, func(store.Committer, store.Effects) (store.Effects, error) {
			if c.Fit > 0 && len(staging) > c.Fit {
				return nil, store.ErrTooMuch
			}
			return staged, nil
		})
		c.locked(func() {
			c.countIf(err != nil, "bulk call staged too much")
			for _, r := range runs {
				r.staged, r.effects = slices.Contains(staging, r), staged
			}
		})
	}
	how := c.work(runs[0], d)
	if err != nil {
		how = outright
	}
	if how == declined && len(runs) > 1 {
		err, how = failureOf(runs[0]), uncertain // it is not known whose it is
	}

	if how == outright && len(runs) > 1 {
		err, how = cmp.Or(err, errHandler), uncertain // it may have done the work of the others
	}

	failed := map[int]bool{}
	for i, r := range runs {
		switch {
		case how != succeeded:
			_, ownErr := c.ended(r, how)
			err = cmp.Or(err, ownErr)
		case c.Source == fifo && failed[r.message.group]:
			_, _ = c.ended(r, uncertain) // the guard must see to that by itself
		case !c.calm && d.percent(15):
			c.locked(func() { c.count("entry failed") })
			_, ownErr := c.ended(r, pick(d, declined, outright, uncertain))
			entries[i].Fail(ownErr)
			failed[r.message.group] = true
		default:
			_, _ = c.ended(r, succeeded)
		}
	}
	c.locked(func() {
		for _, r := range runs { // if anything is amiss, the call may be run again
			r.message.key.shaken = r.message.key.shaken || len(runs) > 1 && (how != succeeded || len(failed) > 0)
		}
	})
	if how == panicked {
		panic(errPanic)
	}
	return err
}

func (w *world) keyOf(id string) (k *key) {
	w.locked(func() { k = w.under(id) })
	return k
}

// under returns the key under an ID. If there is none, it is a receipt's.
func (w *world) under(id string) *key {
	k := w.keys[id]
	if k == nil {
		k = &key{n: len(w.keys), name: fmt.Sprint("receipt", len(w.keys)-w.Keys), places: map[int]*key{}}
		w.keys[id] = k
	}
	return k
}

func (k *key) isReceipt() bool { return k.places != nil }

func isDone(receipt *store.Record, place int) bool {
	return receipt != nil && place/8 < len(receipt.Done) && receipt.Done[place/8]>>(place%8)&1 == 1
}

// named returns the keys whose places a write of this receipt has as done, in order.
func (k *key) named(r *store.Record) (keys []*key) {
	for _, place := range slices.Sorted(maps.Keys(k.places)) {
		if isDone(r, place) {
			keys = append(keys, k.places[place])
		}
	}
	return keys
}

// doneByReceipt returns the receipt that has completed a stored claim, if one has.
func (w *world) doneByReceipt(claim *store.Record) *store.Record {
	if k := w.keys[claim.Receipt]; claim.State == store.Running && k != nil && isDone(k.stored, claim.Place) {
		return k.stored
	}
	return nil
}

func completed(claim *store.Record) *store.Record {
	r := *claim
	r.State, r.Steps, r.Undos, r.InDoubt = store.Completed, nil, nil, false
	return &r
}

// checkReceipt applies a write of a receipt that has passed its fence.
func (c *call) checkReceipt(receipt *key, r *store.Record, staged *effects) {
	old := receipt.stored
	receipt.stored = r
	sealing := !strings.HasSuffix(r.ID, r.Owner)
	c.countIf(sealing, "receipt sealed")
	c.countIf(sealing && old != nil, "receipt sealed after a commit")
	c.countIf(!sealing && old != nil, "receipt written again")
	if old != nil && r.ExpiresAt.Before(old.ExpiresAt) {
		c.violate(keptLongEnough, "%v shortened the life of %v", c, receipt)
	}
	var fresh []*key
	for _, place := range slices.Sorted(maps.Keys(receipt.places)) {
		switch k := receipt.places[place]; {
		case isDone(old, place) && !isDone(r, place):
			c.violate(answersAgree, "%v took the place of %v out of %v", c, k, receipt)
		case isDone(old, place) || !isDone(r, place):
		case sealing || k.stored == nil || k.stored.State != store.Running || k.stored.Receipt != r.ID || k.stored.Place != place:
			c.violate(stagedOnce, "%v completed %v, whose record no longer names %v", c, k, receipt)
		default:
			c.count("completed by a receipt")
			c.checkOutlasts(k, k.stored)
			// A rerun may be under way, if the commit that has landed is an earlier one.
			h := c.holdOn(k)
			if i := slices.IndexFunc(h.runs, func(run *run) bool { return run.ending == succeeded && run.effects == staged }); i >= 0 {
				h.committed = h.runs[i]
			}
			c.checkWrite(k, completed(k.stored), staged.has(h.committed))
			fresh = append(fresh, k)
		}
	}
	if staged != nil && slices.ContainsFunc(staged.runs, func(run *run) bool { return !slices.Contains(fresh, run.message.key) }) {
		c.violate(stagedOnce, "%v committed the effects of an entry that it did not complete", c)
	}
	for _, k := range fresh {
		if run := c.holdOn(k).committed; run != nil && c.Source == fifo {
			c.checkCommitOrder(run.message)
		}
	}
}

func (c *call) checkOutlasts(k *key, claim *store.Record) {
	if receipt := c.doneByReceipt(claim); receipt.ExpiresAt.Before(claim.ExpiresAt) {
		c.violate(keptLongEnough, "the claim on %v outlasts its receipt", k)
	}
}

// checkCommitOrder sees a message complete, which it must not do ahead of its group.
func (c *call) checkCommitOrder(m *message) {
	for _, before := range c.batch[:slices.Index(c.batch, m)] {
		done := slices.ContainsFunc(before.key.versions, func(v version) bool { return v.record != nil && v.record.State == store.Completed })
		if before.group == m.group && !done && !before.settled && !c.holdOn(before.key).unconfirmed {
			c.violate(fifoOrder, "%v completed %v before %v", c, m, before)
		}
	}
}
