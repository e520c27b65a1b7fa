package protocol

import (
	"fmt"
	"log/slog"

	"github.com/lambdaidem/toolkit/internal/answer"
	verdict "github.com/lambdaidem/toolkit/internal/verdict"
	"github.com/lambdaidem/toolkit/lambdaidem/store"
)

// seal returns an answer as it is to be stored in record id, under a step's name or none.
// One that is too large, or that the cipher refuses, is omitted. It must not hold the
// lock, since a cipher may call a key service.
func (c *Call) seal(id, step string, given store.Answer, room int) store.Answer {
	if len(given.Data) > room {
		return c.omit(id, given, fmt.Errorf("it is %d bytes long, and %d of the 8 MiB limit are free", len(given.Data), room))
	}
	sealed, err := answer.Seal(c.guard.config.Cipher, id, step, given)
	if err != nil {
		return c.omit(id, given, err)
	}
	return sealed
}

// omit returns what is stored in place of an answer that cannot be. That is no
// error, because the work is done.
func (c *Call) omit(id string, given store.Answer, why error) store.Answer {
	c.Log(slog.LevelWarn, "result not stored; duplicates will get ErrResultOmitted", id, why)
	return store.Answer{Failed: given.Failed, Encoding: store.Omitted}
}

// Omit returns what is stored in place of a result that could not be encoded.
func (a *Attempt) Omit(why error) store.Answer { return a.call.omit(a.ID(), store.Answer{}, why) }

// replay returns the result that a stored answer stands for.
func (c *Call) replay(id string, stored store.Answer) verdict.Result {
	opened, err := answer.Open(c.guard.config.Cipher, id, "", stored)
	if err != nil {
		return verdict.StoreFailed(id, err)
	}
	return verdict.Result{Outcome: verdict.OutcomeReplayed, Answer: opened, Err: answer.Err(id, opened)}
}
