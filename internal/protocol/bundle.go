package protocol

import (
	"cmp"
	"crypto/rand"
	"errors"
	"slices"
	"time"

	"github.com/lambdaidem/toolkit/internal/storeio"
	verdict "github.com/lambdaidem/toolkit/internal/verdict"
	"github.com/lambdaidem/toolkit/lambdaidem/store"
)

// Bundle is the claims that one receipt completes. Each names the receipt and its own
// place in it, so one fenced write, with any effects, completes them all.
//
// The receipt's writes follow the rule of a claim's endings: all that are sent before
// one is confirmed share a fence, so at most one takes effect. A claim that a sent
// commit names can therefore have no other ending until a later write is confirmed.
// One goroutine uses a bundle.
type Bundle struct {
	call      *Call
	owner, id string
	claims    []*Claim // by place

	version int64         // of the last write that was sent
	receipt *store.Record // as last confirmed
	broken  error         // why no more can commit

	fitted, tooMuch int // the entries of the largest call that committed, and of the smallest that could not
}

// NewBundle returns an empty bundle, which must be closed.
func (c *Call) NewBundle() *Bundle {
	owner := rand.Text()
	return &Bundle{call: c, owner: owner, id: receiptID(c.guard.config.Name, owner)}
}

// Add gives a place to each claim that is held or yet to be acquired.
func (b *Bundle) Add(claims []*Claim) {
	b.call.mu.Lock()
	defer b.call.mu.Unlock()
	b.add(claims)
}

func (b *Bundle) add(claims []*Claim) {
	b.call.bulkOwner = cmp.Or(b.call.bulkOwner, b.owner)
	for _, cl := range claims {
		if r := &cl.record; r.Receipt != b.id && (cl.state == unasked || cl.state == held) {
			r.Receipt, r.Place, b.claims = b.id, len(b.claims), append(b.claims, cl)
			if cl.placed = r.Version + 1; !cl.owed {
				r.Owner = b.call.bulkOwner
			}
		}
	}
}

// write writes the receipt with places for some claims, or for none. Whatever the store
// then shows is the truth: the claims whose places are done are closed.
func (b *Bundle) write(claims []*Claim, effects store.Effects) error {
	c := b.call
	var w store.Write
	c.locked(func() { w = b.nextWrite(claims) })
	if sealed(b.receipt) || b.broken != nil && len(claims) > 0 {
		return b.broken
	}
	reply := storeio.Send(c.detached, c.io.Patience(storeio.OutcomePatience), []store.Write{w}, c.io.Commit(effects))[0]
	if reply.Applied {
		reply.Record = &w.Record
	}
	if reply.Err != nil || reply.Record == nil {
		return cmp.Or(reply.Err, errors.New("the receipt has vanished"))
	}

	c.mu.Lock()
	defer c.mu.Unlock()
	if b.receipt = reply.Record; sealed(b.receipt) {
		b.broken = errors.New("another call took over one of the records that ran with it")
	}
	for place, cl := range b.claims {
		if cl.state == closed || cl.record.Receipt != b.id {
			continue
		}
		if cl.exposed = false; isDone(b.receipt, place) {
			cl.close(verdict.Result{Outcome: verdict.OutcomeRan})
			done := cl.record
			complete(&done, store.Answer{})
			done.ExpiresAt = cl.heldUntil.Add(c.guard.config.Retention) // a later renewal may not have landed
			c.io.Cache.Add(&done)
		}
	}
	return nil
}

func (b *Bundle) nextWrite(claims []*Claim) store.Write {
	c := b.call
	var outlast time.Time
	for _, cl := range b.claims {
		outlast = later(outlast, cl.record.ExpiresAt)
	}
	b.version++
	w := c.receiptWrite(b.id, b.receipt, b.owner, b.version, outlast)
	// A claim that has expired is taken over with no seal, and a seal expires in its turn.
	tooLate := c.guard.now().Add(-min(c.guard.config.Retention, sideMargin) / 2)
	if slices.ContainsFunc(claims, func(cl *Claim) bool { return cl.replaced || cl.heldUntil.Before(tooLate) }) {
		b.broken = errors.New("the lease on one of the records that ran with it was lost")
	}
	if b.broken != nil {
		return w
	}
	w.Record.Done = append(w.Record.Done, make([]byte, (len(b.claims)+7)/8-len(w.Record.Done))...)
	for _, cl := range claims {
		w.Record.Done[cl.record.Place/8] |= 1 << (cl.record.Place % 8)
		cl.exposed = true
	}
	return w
}

// Close lets the claims that are still held be released, or join another bundle.
func (b *Bundle) Close() { b.shutOut(b.claims) }

// shutOut makes sure that no commit which names one of the claims is still on its way,
// so that they can end in some other way. If it cannot, they are left to lapse.
func (b *Bundle) shutOut(claims []*Claim) {
	c := b.call
	exposed := func(cl *Claim) bool { return cl.exposed && cl.state != closed }
	c.mu.Lock()
	defer c.mu.Unlock()
	if !slices.ContainsFunc(claims, exposed) {
		return
	}
	var err error
	c.unlocked(func() { err = b.write(nil, nil) })
	if left := where(b.claims, exposed); len(left) > 0 {
		for _, cl := range left {
			cl.close(verdict.StoreFailed(cl.id, err))
		}
		b.broken = err
		c.unlocked(func() { c.noteUnreleased(left[0].id, err) })
	}
}
