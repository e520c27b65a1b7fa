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
	e := ending{Attempt: a, effects: a.staging.seal()}
	defer e.discardEffects()
	r := e.finish(given, a.unlessUnfinished(err), cutOff)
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

func (e *ending) finish(given store.Answer, err error, cutOff bool) verdict.Result {
	c, id := e.call, e.claim.id
	if f := verdict.FailureIn(err); f != nil {
		given = answer.OfFailure(f)
	} else if err != nil {
		return e.release(released(err), cutOff || verdict.IsUncertain(err))
	}
	given = e.fit(given, store.MaxData)
	ran := verdict.Result{Outcome: verdict.OutcomeRan, Answer: given, Err: err}
	r, fault := e.send(ran, &given, storeio.OutcomePatience)
	if fault != nil && e.effects == nil && len(given.Data) > bulkyAnswer {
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
		return e.release(released(rejected.Err), false)
	}
	return e.finish(store.Answer{}, rejected.Err, false)
}

func released(err error) verdict.Result {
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
	if inDoubt {
		e.doubt()
	}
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

// fit omits an answer that needs more than room bytes.
func (a *Attempt) fit(given store.Answer, room int) store.Answer {
	if len(given.Data) > room {
		return a.Omit(given, fmt.Errorf("it is %d bytes long, and %d of the 8 MiB limit are free", len(given.Data), room))
	}
	return given
}

// Omit returns what is stored in place of an answer that cannot be. That is no
// error, because the work is done.
func (a *Attempt) Omit(given store.Answer, why error) store.Answer {
	a.call.Log(slog.LevelWarn, "result not stored; duplicates will get ErrResultOmitted", a.claim.id, why)
	return store.Answer{Failed: given.Failed, Encoding: store.Omitted}
}
