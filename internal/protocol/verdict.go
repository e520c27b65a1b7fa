package protocol

import (
	"time"

	"github.com/lambdaidem/toolkit/internal/storeio"
	verdict "github.com/lambdaidem/toolkit/internal/verdict"
	"github.com/lambdaidem/toolkit/lambdaidem/store"
)

// Verdict says what an acquired claim means for one copy of its event: either a
// result, or that the key is ours and this copy may run. It waits for another
// owner if the guard is set to. If the key then turns out to be free and admit refuses
// it, the claim is pending again. The copies of one key must take turns.
func (c *Call) Verdict(cl *Claim, who *Identity, admit func(History) bool) (r verdict.Result, ours bool) {
	var own bool
	c.locked(func() { r, ours = c.verdict(cl, who, Ask{Admit: admit}); own = who == cl.who })
	if r.Outcome == verdict.OutcomeReplayed && r.Err == nil {
		r = c.replay(cl.id, r.Answer)
	} else if r.Answered() && !own { // an earlier copy ran
		r.Outcome, r.InDoubt, r.Undone = verdict.OutcomeReplayed, false, false
	}
	return r, ours
}

// Matches reports whether a copy is a duplicate of the one that a held claim is for.
func (c *Call) Matches(cl *Claim, who *Identity) (same bool) {
	c.locked(func() { same = who.differs(&cl.record) == nil })
	return same
}

func (c *Call) verdict(cl *Claim, who *Identity, ask Ask) (verdict.Result, bool) {
	// A copy is compared with the record that decided the claim: ours, or the one in
	// its way. If the store never answered, or the key kept changing hands and was
	// last seen free, there is none.
	var decisive *store.Record
	if cl.leased() {
		decisive = &cl.record
	} else if o := cl.result.Outcome; cl.state == refused && o != verdict.OutcomeNotStarted && o != verdict.OutcomeStoreError && !cl.seen.Gone(cl.seenAt) {
		decisive = cl.seen
	}
	if who != cl.who && decisive != nil {
		if how := who.differs(decisive); how != nil {
			return verdict.Mismatch(cl.id, how), false
		}
		if cl.result.Outcome == verdict.OutcomeMismatch {
			// The first copy was an impostor. The record is read again, as a lease that was
			// seen long ago says nothing now.
			cl.who = who
			c.askAgain(cl, ask)
		}
	}
	if cl.wouldWait() {
		cl.who = who
		c.wait(cl, ask)
	}
	if cl.state == held && who != cl.who { // the first copy was held back, so this one runs
		cl.who = who
		who.imprint(&cl.record)
	}
	return cl.result, cl.state == held
}

// WouldWait reports whether [Call.Verdict] would wait for another owner.
func (cl *Claim) WouldWait() (would bool) {
	cl.call.locked(func() { would = cl.wouldWait() })
	return would
}

func (cl *Claim) wouldWait() bool {
	return cl.result.Outcome == verdict.OutcomeInProgress && !cl.askedAt.IsZero()
}

func (c *Call) askAgain(cl *Claim, ask Ask) {
	cl.readFirst = true
	c.acquire([]*Claim{cl}, ask)
}

func (c *Call) wait(cl *Claim, ask Ask) {
	until, pauses := cl.askedAt.Add(c.guard.config.Wait), storeio.NewPauses()
	// It looks at least once, as a batch may have asked long before it got here.
	for {
		if c.unlocked(func() { storeio.Sleep(c.ctx, min(pauses.NextBackOff(), time.Until(until))) }); c.ctx.Err() != nil {
			break
		}
		if c.askAgain(cl, ask); cl.result.Outcome != verdict.OutcomeInProgress || !time.Now().Before(until) {
			break
		}
	}
	if cl.askedAt = (time.Time{}); cl.state != held && !cl.result.Answered() && c.ctx.Err() != nil {
		// Our time ran out in the middle of a look, which says nothing new.
		cl.refuse(verdict.InProgress(cl.id))
	}
}
