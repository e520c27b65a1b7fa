package protocol

import (
	"errors"
	"log/slog"
	"time"

	"github.com/lambdaidem/toolkit/internal/answer"
	"github.com/lambdaidem/toolkit/internal/storeio"
	verdict "github.com/lambdaidem/toolkit/internal/verdict"
	"github.com/lambdaidem/toolkit/lambdaidem/store"
)

// An answer longer than this is dropped if that gets the record completed.
const bulkyAnswer = 16 << 10

// finish completes or releases the claim, by what its handler returned.
func (a *Attempt) finish(given store.Answer, err error) (r verdict.Result) {
	cutOff := a.ctx.Err() != nil
	defer a.stop()
	e := ending{call: a.call, claim: a.claim, attempt: a}
	e.effects, err = a.conclude(err)
	defer e.discardEffects()
	if a.undoing {
		r = e.finishUndoing(err, cutOff)
	} else {
		r = e.finish(given, err, cutOff)
	}
	r.InDoubt = a.inDoubt
	a.call.locked(func() { a.claim.result = r })
	return r
}

// ending is the last writes of a claim. Until one is confirmed, any of them may be
// the one that takes effect, and the store says which.
type ending struct {
	call    *Call
	claim   *Claim
	attempt *Attempt
	effects store.Effects // nil if nothing was staged
	sent    []sentEnding
}

type sentEnding struct {
	version int64
	result  verdict.Result
}

// finish ends the claim. If that is by a release, inDoubt adds to what err says.
func (e *ending) finish(given store.Answer, err error, inDoubt bool) verdict.Result {
	if f := verdict.FailureIn(err); f != nil {
		given = answer.OfFailure(f)
	} else if err != nil {
		return e.release(e.released(err), inDoubt || LeavesDoubt(err))
	}
	ran := verdict.Result{Outcome: verdict.OutcomeRan, Answer: given, Err: err}
	stored, hasUndos := e.seal(given)
	if given.Failed {
		e.attempt.noteSkippedSteps()
	}
	if given.Failed && hasUndos {
		if r, fixed := e.fix(stored); !fixed {
			return r
		}
		if err := e.undo(); err != nil {
			return e.release(e.released(err), false)
		}
	}
	return e.complete(ran, stored)
}

// seal returns an answer as it is to be stored, and whether the record has undos.
func (e *ending) seal(given store.Answer) (stored store.Answer, hasUndos bool) {
	room := store.MaxData
	if given.Failed { // it keeps its steps, which may have taken all the room
		e.call.locked(func() {
			room, hasUndos = max(room-e.claim.record.DataSize(), bulkyAnswer), len(e.claim.record.Undos) > 0
		})
	}
	return e.call.seal(e.claim.id, "", given, room), hasUndos
}

// complete stores an answer, together with the effects.
func (e *ending) complete(ran verdict.Result, stored store.Answer) verdict.Result {
	r, fault := e.send(e.write(ran, &stored), storeio.OutcomePatience)
	if fault != nil && e.effects == nil && len(stored.Data) > bulkyAnswer {
		// It may be only the size that the store cannot take just now.
		r, fault = e.send(e.write(ran, new(e.call.omit(e.claim.id, stored, fault))), 0)
	}
	rejected, isRejected := errors.AsType[*store.RejectedError](fault)
	switch {
	case fault == nil:
		return r
	case e.effects == nil:
		return e.call.notRecorded(e.claim.id, ran, fault)
	case !isRejected:
		// No commit means no staged effect, though the handler may have had others.
		// The release shuts out a commit that is still on its way, or finds it.
		return e.release(verdict.StoreFailed(e.claim.id, fault), true)
	case stored.Failed: // even the writes for a failure were rejected
		return e.release(e.released(rejected.Err), !rejected.Chosen)
	}
	return e.finish(store.Answer{}, rejected.Err, !rejected.Chosen)
}

// notRecorded is for work that is done, with nothing staged, and whose completion
// failed. An error now would cause the very retry that we are here to prevent.
func (c *Call) notRecorded(id string, ran verdict.Result, fault error) verdict.Result {
	c.io.NoteOutage(fault)
	c.Log(slog.LevelError, "work done but not recorded; a duplicate may run it again", id, fault)
	ran.Outcome = verdict.OutcomeNotRecorded
	return ran
}

func (e *ending) released(err error) verdict.Result {
	if errors.Is(err, verdict.ErrResultOmitted) {
		// It comes from a nested guard, and would tell our caller that this work is done.
		err = verdict.StepOmitted(e.claim.id, errors.New(err.Error()))
	}
	return verdict.Result{Outcome: verdict.OutcomeReleased, Err: err}
}

func (e *ending) release(r verdict.Result, inDoubt bool) verdict.Result {
	e.discardEffects()
	r, err := e.send(e.releasing(r, inDoubt), storeio.OutcomePatience)
	e.call.noteUnreleased(e.claim.id, err)
	return r
}

func (c *Call) noteUnreleased(id string, err error) {
	if err != nil {
		c.io.NoteOutage(err)
		c.Log(slog.LevelError, "claim not released; it blocks retries until its lease ends", id, err)
	}
}

// releasing returns the write that releases the claim, whose result is r.
func (e *ending) releasing(r verdict.Result, inDoubt bool) store.Write {
	e.call.locked(func() {
		if e.claim.record.Errors++; inDoubt {
			e.claim.doubt()
		}
	})
	return e.write(r, nil)
}

// write returns the write that completes the claim with an answer or, if that is nil,
// releases it. Should it take effect, the result is r.
func (e *ending) write(r verdict.Result, stored *store.Answer) (w store.Write) {
	e.call.locked(func() { w = e.claim.ending(stored) })
	if stored != nil && stored.Failed && e.effects != nil && store.CommitsWithFailure(e.effects) {
		w.Record.Committed = true
	}
	e.sent = append(e.sent, sentEnding{w.Record.Version, r})
	return w
}

func (e *ending) send(w store.Write, patience time.Duration) (verdict.Result, error) {
	c, put := e.call, e.call.io.PutShared
	if w.Record.State == store.Completed {
		put = c.io.Commit(e.effects)
	}
	return e.hear(&w, storeio.Send(c.detached, c.io.Patience(patience), []store.Write{w}, put)[0])
}

// hear returns the result that goes with whichever ending has taken effect, by the
// reply to the last. If none is known to have, it also returns the store's error.
func (e *ending) hear(w *store.Write, reply store.Reply) (verdict.Result, error) {
	landed := ours(w, reply)
	if landed == w.Record.Version {
		e.call.io.Cache.Add(&w.Record)
	}
	for _, s := range e.sent {
		if s.version == landed {
			if s.result.Answered() && s.result.Answer.Failed {
				e.call.Log(slog.LevelWarn, "failure stored; duplicates will get it too", e.claim.id, s.result.Err)
			}
			return s.result, nil
		}
	}
	r := e.sent[len(e.sent)-1].result
	if reply.Err != nil {
		return r, reply.Err
	}
	if r.Outcome != verdict.OutcomeReleased || errors.As(r.Err, new(*verdict.Failure)) {
		r.Err = nil // it must not pass for the operation's answer
	}
	return verdict.LeaseLost(e.claim.id, r.Err), nil
}

func (e *ending) discardEffects() {
	if e.effects != nil {
		e.effects.Close(e.call.detached)
	}
}
