package protocol

import (
	"errors"
	"fmt"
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
func (a *Attempt) finish(given store.Answer, err error) verdict.Result {
	cutOff := a.ctx.Err() != nil
	defer a.cancel(nil)
	a.lapse.Stop()
	effects, unstaged := a.staging.seal()
	e := ending{Attempt: a, effects: effects}
	defer e.discardEffects()
	if err = a.unlessUnfinished(err); unstaged != nil && (err == nil || verdict.FailureIn(err) != nil) {
		err = verdict.Uncertain(fmt.Errorf("lambdaidem: the handler answered although one of its writes could not be staged: %w", unstaged))
	}
	r := e.finish(given, err, cutOff)
	r.InDoubt = a.inDoubt
	a.call.locked(func() { a.claim.result = r })
	return r
}

// ending is the last writes of an attempt. Until one is confirmed, any of them
// may be the one that takes effect, and the store says which.
type ending struct {
	*Attempt
	effects store.Effects // nil if nothing was staged
	sent    []sentEnding
}

type sentEnding struct {
	version int64
	result  verdict.Result
}

// finish ends the claim. If that is by a release, inDoubt adds to what err says.
func (e *ending) finish(given store.Answer, err error, inDoubt bool) verdict.Result {
	c, id := e.call, e.claim.id
	if f := verdict.FailureIn(err); f != nil {
		given = answer.OfFailure(f)
	} else if err != nil {
		return e.release(e.released(err), inDoubt || LeavesDoubt(err))
	}
	room := store.MaxData
	if given.Failed { // it keeps its steps, which may have taken all the room
		c.locked(func() { room -= e.claim.record.DataSize() })
		room = max(room, bulkyAnswer)
	}
	stored := e.seal("", given, room)
	ran := verdict.Result{Outcome: verdict.OutcomeRan, Answer: given, Err: err}
	r, fault := e.send(ran, &stored, storeio.OutcomePatience)
	if fault != nil && e.effects == nil && len(stored.Data) > bulkyAnswer {
		// It may be only the size that the store cannot take just now.
		r, fault = e.send(ran, new(e.Omit(given, fault)), 0)
	}

	rejected, isRejected := errors.AsType[*store.RejectedError](fault)
	switch {
	case fault == nil:
		return r
	case e.effects == nil:
		// The work is done. An error now would cause the very retry that we are
		// here to prevent.
		c.io.NoteOutage(fault)
		c.Log(slog.LevelError, "work done but not recorded; a duplicate may run it again", id, fault)
		ran.Outcome = verdict.OutcomeNotRecorded
		return ran
	case !isRejected:
		// No commit means no staged effect, though the handler may have had others.
		// The release shuts out a commit that is still on its way, or finds it.
		return e.release(verdict.StoreFailed(id, fault), true)
	case given.Failed: // even the writes for a failure were rejected
		return e.release(e.released(rejected.Err), !rejected.Chosen)
	}
	return e.finish(store.Answer{}, rejected.Err, !rejected.Chosen)
}

func (e *ending) released(err error) verdict.Result {
	if errors.Is(err, verdict.ErrResultOmitted) {
		// It comes from a nested guard, and would tell our caller that this work is done.
		err = verdict.StepOmitted(e.claim.id, errors.New(err.Error()))
	}
	return verdict.Result{Outcome: verdict.OutcomeReleased, Err: err}
}

// send completes the claim with an answer or, if that is nil, releases it. It
// returns the result that goes with whichever ending took effect.
func (e *ending) send(r verdict.Result, given *store.Answer, patience time.Duration) (verdict.Result, error) {
	c, put := e.call, e.call.io.PutShared
	if given != nil {
		put = c.io.Commit(e.effects)
	}
	var w store.Write
	c.locked(func() { w = e.claim.ending(given) })
	w.Record.Committed = given != nil && given.Failed && e.effects != nil && store.CommitsWithFailure(e.effects)
	e.sent = append(e.sent, sentEnding{w.Record.Version, r})
	reply := storeio.Send(c.detached, c.io.Patience(patience), []store.Write{w}, put)[0]

	landed := ours(&w, reply)
	if landed == w.Record.Version {
		c.io.Cache.Add(&w.Record)
	}
	for _, s := range e.sent {
		if s.version == landed {
			return s.result, nil
		}
	}
	if reply.Err != nil {
		return r, reply.Err
	}
	if r.Outcome != verdict.OutcomeReleased || errors.As(r.Err, new(*verdict.Failure)) {
		r.Err = nil // it must not pass for the operation's answer
	}
	return verdict.LeaseLost(e.claim.id, r.Err), nil
}

func (e *ending) release(r verdict.Result, inDoubt bool) verdict.Result {
	e.discardEffects()
	e.call.locked(func() {
		if e.claim.record.Errors++; inDoubt {
			e.claim.doubt()
		}
	})
	r, err := e.send(r, nil, storeio.OutcomePatience)
	if err != nil {
		e.call.io.NoteOutage(err)
		e.call.Log(slog.LevelError, "claim not released; it blocks retries until its lease ends", e.claim.id, err)
	}
	return r
}

func (e *ending) discardEffects() {
	if e.effects != nil {
		e.effects.Close(e.call.detached)
	}
}
