package protocol

import (
	"time"

	"github.com/lambdaidem/toolkit/internal/storeio"
	verdict "github.com/lambdaidem/toolkit/internal/verdict"
	"github.com/lambdaidem/toolkit/lambdaidem/store"
)

// Verdict says what an acquired claim means for one copy of its event: either a
// result, or that the key is ours and this copy may run. It waits for another
// owner if the guard is set to. The copies of one key must take turns.
func (c *Call) Verdict(cl *Claim, who *Identity) (r verdict.Result, ours bool) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if who != cl.who {
		impostor := cl.result.Outcome == verdict.OutcomeMismatch
		against := &store.Record{Fingerprint: cl.who.fingerprint}
		if impostor {
			against = cl.seen
		}
		if !who.matches(against) {
			return verdict.Mismatch(cl.id, nil), false
		}
		if cl.who = who; impostor {
			// The stored record is this copy's. It is read again, as a lease that was
			// seen long ago says nothing now.
			c.askAgain(cl)
		}
	}
	if cl.result.Outcome == verdict.OutcomeInProgress && !cl.askedAt.IsZero() {
		c.wait(cl)
	}
	if r = cl.result; r.Answered() {
		r.Outcome, r.InDoubt = verdict.OutcomeReplayed, false
	}
	return r, cl.state == held
}

func (c *Call) askAgain(cl *Claim) {
	cl.readFirst, cl.result = true, verdict.Result{}
	c.unlocked(func() { c.Acquire([]*Claim{cl}) })
}

func (c *Call) wait(cl *Claim) {
	until, pauses := cl.askedAt.Add(c.guard.config.Wait), storeio.NewPauses()
	// It looks at least once, as a batch may have asked long before it got here.
	for {
		if c.unlocked(func() { storeio.Sleep(c.ctx, min(pauses.NextBackOff(), time.Until(until))) }); c.ctx.Err() != nil {
			break
		}
		if c.askAgain(cl); cl.result.Outcome != verdict.OutcomeInProgress || !time.Now().Before(until) {
			break
		}
	}
	if cl.askedAt = (time.Time{}); cl.state != held && !cl.result.Answered() && c.ctx.Err() != nil {
		// Our time ran out in the middle of a look, which says nothing new.
		cl.result = verdict.InProgress(cl.id)
	}
}
