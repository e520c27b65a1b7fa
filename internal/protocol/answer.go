package protocol

import (
	"fmt"
	"log/slog"

	"github.com/lambdaidem/toolkit/internal/answer"
	verdict "github.com/lambdaidem/toolkit/internal/verdict"
	"github.com/lambdaidem/toolkit/lambdaidem/store"
)

// seal returns an answer as it is to be stored, under a step's name or none. One that
// is too large, or that the cipher refuses, is omitted. It must not hold the lock,
// since a cipher may call a key service.
func (a *Attempt) seal(step string, given store.Answer, room int) store.Answer {
	if len(given.Data) > room {
		return a.Omit(given, fmt.Errorf("it is %d bytes long, and %d of the 8 MiB limit are free", len(given.Data), room))
	}
	sealed, err := answer.Seal(a.call.guard.config.Cipher, a.claim.id, step, given)
	if err != nil {
		return a.Omit(given, err)
	}
	return sealed
}

// Omit returns what is stored in place of an answer that cannot be. That is no
// error, because the work is done.
func (a *Attempt) Omit(given store.Answer, why error) store.Answer {
	a.call.Log(slog.LevelWarn, "result not stored; duplicates will get ErrResultOmitted", a.claim.id, why)
	return store.Answer{Failed: given.Failed, Encoding: store.Omitted}
}

// replay returns the result that a stored answer stands for.
func (c *Call) replay(id string, stored store.Answer) verdict.Result {
	opened, err := answer.Open(c.guard.config.Cipher, id, "", stored)
	if err != nil {
		return verdict.StoreFailed(id, err)
	}
	return verdict.Result{Outcome: verdict.OutcomeReplayed, Answer: opened, Err: answer.Err(id, opened)}
}
