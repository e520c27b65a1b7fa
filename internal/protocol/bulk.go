package protocol

import (
	"cmp"
	"context"
	"errors"
	"fmt"

	"github.com/lambdaidem/toolkit/internal/answer"
	"github.com/lambdaidem/toolkit/internal/storeio"
	verdict "github.com/lambdaidem/toolkit/internal/verdict"
	"github.com/lambdaidem/toolkit/lambdaidem/store"
)

// How the call of a bulk handler ends each of its claims.

// BulkResult is how the user's work on some of a bundle's claims has ended.
type BulkResult struct {
	Err  error   // of the whole call
	Each []error // of each claim by itself
	// Follows says that a failure in Each comes after other work of its group in this
	// call, and may rest on it.
	Follows bool
}

// Fit returns how many entries a transaction seems to hold, or 0 if no call was too
// much for its size.
func (b *Bundle) Fit() int {
	if b.tooMuch < 2 {
		return 0
	}
	return max(b.fitted, (b.tooMuch+1)/2)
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
