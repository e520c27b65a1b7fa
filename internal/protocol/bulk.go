package protocol

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/lambdaidem/toolkit/internal/answer"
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

// BulkResult is how the user's work on some of a bundle's claims has ended.
type BulkResult struct {
	Err  error   // of the whole call
	Each []error // of each claim by itself
	// Follows says that a failure in Each comes after other work of its group in this
	// call, and may rest on it.
	Follows bool
}

// NewBundle returns an empty bundle, which must be closed.
func (c *Call) NewBundle() *Bundle {
	owner := rand.Text()
	return &Bundle{call: c, owner: owner, id: receiptID(c.guard.config.Name, owner)}
}

// Fit returns how many entries a transaction seems to hold, or 0 if no call was too
// much for its size.
func (b *Bundle) Fit() int {
	if b.tooMuch < 2 {
		return 0
	}
	return max(b.fitted, (b.tooMuch+1)/2)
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

// Rerun says whether a call has left claims held, to be run again.
type Rerun uint8

// The kinds of rerun.
const (
	NoRerun Rerun = iota
	Again         // those that could not run have ended
	Split         // the cause is among them, and is not known
)

// Execute runs the handler on held claims of the bundle. It ends them all, unless it
// returns a rerun. With split, any error of the handler's is cause for one.
func (b *Bundle) Execute(claims []*Claim, split bool, h func(context.Context) BulkResult) Rerun {
	a := b.start(claims)
	if a == nil {
		return Again
	}
	defer a.stop()
	defer func() {
		if effects, _ := a.staging.seal(); effects != nil {
			effects.Close(b.call.detached)
		}
	}()
	r := h(a.ctx)
	cutOff := a.ctx.Err() != nil
	effects, err := a.conclude(r.Err)
	if r.Follows && (err != nil || effects != nil) { // the work before it will not commit now
		if clear(r.Each); err == nil {
			err, split = errors.New("lambdaidem: a record failed behind others of its group, which must commit first"), true
		}
	}

	var failed, rest []*Claim
	var causes []error
	for i, cl := range claims {
		if r.Each[i] != nil {
			failed, causes = append(failed, cl), append(causes, r.Each[i])
		} else {
			rest = append(rest, cl)
		}
	}
	if (err != nil || len(failed) > 0) && effects != nil {
		effects.Close(b.call.detached) // a total may include those that failed
	}
	again := NoRerun
	switch {
	case len(rest) == 0:
	case err != nil:
		// It may have done the work of some entries before it came to the error.
		several := len(claims) > 1
		split = split || verdict.FailureIn(err) != nil || verdict.IsUnreadable(err) || errors.Is(err, store.ErrTooMuch)
		again = b.fail(rest, err, cutOff || several, split && several)
	case len(failed) > 0 && effects != nil:
		again = b.rerun(rest, errors.New("lambdaidem: another record of its call failed, so nothing that was staged could commit"), Again)
	default:
		again = b.commit(rest, effects)
	}
	if r.Follows && b.broken != nil { // the work before it is another owner's now
		b.giveUp(failed, func(id string) verdict.Result { return verdict.LeaseLost(id, b.broken) })
	} else {
		b.end(failed, func(i int) error { return causes[i] }, cutOff)
	}
	return again
}

func (b *Bundle) start(claims []*Claim) *Attempt {
	c := b.call
	c.mu.Lock()
	defer c.mu.Unlock()
	for _, cl := range claims {
		switch {
		case cl.state != held:
		case b.broken != nil:
			cl.refuse(verdict.NotStarted(b.broken))
		case cl.record.Answer.Failed:
			cl.refuse(verdict.NotStarted(fmt.Errorf("its failure has an undo to run, and %w", errInBulk)))
		}
	}
	b.add(claims) // one may have been acquired since it was passed over
	a := c.start(claims, c.bulkOwner)
	if a != nil {
		a.staging.bulk = true
	}
	return a
}

// BeginEntry reports whether a claim that a bulk call is starting on is in doubt.
func (cl *Claim) BeginEntry() (inDoubt bool) {
	cl.call.locked(func() { inDoubt, cl.ranInDoubt = cl.record.InDoubt, cl.record.InDoubt })
	return inDoubt
}

// fail deals with an error that is the whole call's.
func (b *Bundle) fail(claims []*Claim, err error, inDoubt, split bool) Rerun {
	if errors.Is(err, store.ErrTooMuch) {
		b.tooMuch = min(cmp.Or(b.tooMuch, len(claims)), len(claims))
	}
	if split {
		return b.rerun(claims, err, Split)
	}
	b.end(claims, func(int) error { return err }, inDoubt)
	return NoRerun
}

// rerun puts claims that have run in doubt, and back in wait.
func (b *Bundle) rerun(claims []*Claim, why error, how Rerun) Rerun {
	if b.call.guard.config.HoldInDoubt {
		why = errors.New(why.Error()) // a Failure in it is not known to be any one record's
		b.end(claims, func(int) error { return why }, true)
		return NoRerun
	}
	b.call.mu.Lock()
	defer b.call.mu.Unlock()
	for _, cl := range claims {
		if cl.state == running {
			cl.state = held
			cl.doubt()
		}
	}
	return how
}

// commit completes the claims, together with any effects.
func (b *Bundle) commit(claims []*Claim, effects store.Effects) Rerun {
	c := b.call
	size, fault := len(claims), b.write(claims, effects)
	if claims = b.open(claims); len(claims) == 0 {
		b.fitted = max(b.fitted, size)
		return NoRerun
	}
	fault = cmp.Or(fault, errors.New("an earlier write of the receipt landed in its place"))
	if effects != nil {
		effects.Close(c.detached)
	}
	rejected, isRejected := errors.AsType[*store.RejectedError](fault)
	switch {
	case b.broken != nil && effects == nil: // each that is still ours can complete by itself
		b.endEach(claims, func(_ int, e *ending) store.Write {
			return e.write(verdict.Result{Outcome: verdict.OutcomeRan}, &store.Answer{})
		})
	case b.broken != nil:
		b.giveUp(claims, func(id string) verdict.Result { return verdict.LeaseLost(id, b.broken) })
	case effects == nil:
		r := c.notRecorded(claims[0].id, verdict.Result{}, fault)
		c.locked(func() {
			for _, cl := range claims {
				cl.close(r)
			}
		})
	case isRejected:
		return b.fail(claims, rejected.Err, !rejected.Chosen, len(claims) > 1)
	case len(claims) > 1 && (errors.Is(fault, store.ErrTooMuch) || store.IsPermanent(fault) && !c.guard.config.HoldInDoubt):
		return b.fail(claims, fault, true, true)
	default:
		b.giveUp(claims, func(id string) verdict.Result { return verdict.StoreFailed(id, fault) })
	}
	return NoRerun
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

// open returns those of some claims that have yet to end.
func (b *Bundle) open(claims []*Claim) (open []*Claim) {
	b.call.locked(func() { open = where(claims, func(cl *Claim) bool { return cl.state != closed }) })
	return open
}

// giveUp releases claims that have run, in doubt.
func (b *Bundle) giveUp(claims []*Claim, why func(id string) verdict.Result) {
	b.endEach(claims, func(_ int, e *ending) store.Write { return e.releasing(why(e.claim.id), true) })
}

// end gives each claim the ending that a handler of one record would, by its error.
func (b *Bundle) end(claims []*Claim, cause func(int) error, inDoubt bool) {
	b.endEach(claims, func(i int, e *ending) store.Write {
		err := cause(i)
		if f := verdict.FailureIn(err); f != nil {
			given := answer.OfFailure(f)
			stored, hasUndos := e.seal(given)
			if !hasUndos {
				return e.write(verdict.Result{Outcome: verdict.OutcomeRan, Answer: given, Err: err}, &stored)
			}
			err = verdict.Uncertain(fmt.Errorf("lambdaidem: the failure %q has an undo to run, and %w", f.Error(), errInBulk))
		}
		return e.releasing(e.released(err), inDoubt || LeavesDoubt(err))
	})
}

// endEach sends, in one request, an ending of its own for each claim that no commit
// has completed or still can.
func (b *Bundle) endEach(claims []*Claim, write func(int, *ending) store.Write) {
	if len(claims) == 0 {
		return
	}
	c := b.call
	b.shutOut(claims)
	var endings []*ending
	var writes []store.Write
	for i, cl := range claims {
		if len(b.open(claims[i:i+1])) > 0 {
			e := &ending{call: c, claim: cl}
			endings, writes = append(endings, e), append(writes, write(i, e))
		}
	}
	for i, reply := range storeio.Send(c.detached, c.io.Patience(storeio.OutcomePatience), writes, c.io.Put) {
		e := endings[i]
		r, fault := e.hear(&writes[i], reply)
		if fault != nil && r.Answered() {
			r = c.notRecorded(e.claim.id, r, fault)
		} else {
			c.noteUnreleased(e.claim.id, fault)
		}
		c.locked(func() { e.claim.close(r) })
	}
}
