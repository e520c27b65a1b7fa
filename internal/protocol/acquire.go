package protocol

import (
	"cmp"
	"errors"
	"slices"
	"time"

	"github.com/lambdaidem/toolkit/internal/storeio"
	verdict "github.com/lambdaidem/toolkit/internal/verdict"
	"github.com/lambdaidem/toolkit/lambdaidem/store"
)

// A key that changes hands this often while we try for it is in progress.
const maxClaimRounds = 4

// judge returns the verdict that a stored record gives an event, or false if the
// key may be claimed.
func (c *Call) judge(r *store.Record, who *Identity, now time.Time) (verdict.Result, bool) {
	if r.Gone(now) {
		return verdict.Result{}, false
	}
	switch how := who.differs(r); {
	case how != nil:
		return verdict.Mismatch(r.ID, how), true
	case r.State == store.Completed:
		return verdict.Result{Outcome: verdict.OutcomeReplayed, Answer: r.Answer}, true
	case r.Held(now):
		busy := verdict.InProgress(r.ID)
		busy.Lease = r.LeaseUntil.Sub(now)
		return busy, true
	case c.guard.config.HoldInDoubt && (r.Lapsed(now) || r.InDoubt && !r.Reopened):
		return verdict.HeldInDoubt(r.ID), true
	}
	return verdict.Result{}, false
}

// Ask lets a batch leave some claims undecided, to ask for them again later. The
// zero Ask leaves none.
type Ask struct {
	// Admit says whether to claim a free key now, by what has befallen it.
	Admit func(History) bool
	// Yield leaves the claims that meet a passing error once any other is decided.
	// With Eager it does so even if none is.
	Yield, Eager bool
}

// Acquire leaves each claim either held or with a verdict, unless ask allows otherwise.
func (c *Call) Acquire(claims []*Claim, ask Ask) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.acquire(claims, ask)
}

func (c *Call) acquire(claims []*Claim, ask Ask) {
	asking, now := make([]*Claim, 0, len(claims)), c.guard.now()
	for _, cl := range claims {
		if cl.state, cl.result = unasked, (verdict.Result{}); c.guard.config.Wait > 0 {
			cl.askedAt = time.Now()
		}
		if cached := c.io.Cache.Get(cl.id, now); cached != nil || cl.readFirst {
			cl.seen = cached
		}
		if r, decided := c.judge(cl.seen, cl.who, now); decided && cl.seen.State != store.Running {
			cl.refuse(r)
		} else {
			asking = append(asking, cl)
		}
	}
	if len(asking) == 0 {
		return
	}
	var gaveWay bool
	c.unlocked(func() { gaveWay = !c.io.GiveWay(c.ctx) })
	if err := c.ctx.Err(); err != nil || gaveWay {
		err = cmp.Or(err, storeio.ErrGaveWay)
		for _, cl := range asking {
			cl.refuse(verdict.NotStarted(err))
		}
		return
	}
	done, err := c.io.Breaker.Allow()
	if err != nil {
		for _, cl := range asking {
			cl.refuse(verdict.StoreFailed(cl.id, err))
		}
		c.io.NoteClaims(len(asking), err)
		return
	}
	x := contest{Call: c, ask: ask, began: time.Now()}
	x.run(asking)
	switch {
	case x.answered:
		done(nil)
		c.io.NoteClaims(len(asking), nil)
	case x.outage != nil:
		done(x.outage)
		c.io.NoteClaims(len(asking), x.outage)
	default:
		done(storeio.ErrNoNews)
	}
}

// usable returns the reply's error, unless it is only that an expired record
// has begun to vanish.
func usable(reply store.Reply, now time.Time) error {
	if errors.Is(reply.Err, store.ErrIncomplete) && reply.Record != nil && reply.Record.Gone(now) {
		return nil
	}
	return reply.Err
}

// where returns the claims that keep accepts. It may return claims itself.
func where(claims []*Claim, keep func(*Claim) bool) (kept []*Claim) {
	if !slices.ContainsFunc(claims, func(cl *Claim) bool { return !keep(cl) }) {
		return claims
	}
	for _, cl := range claims {
		if keep(cl) {
			kept = append(kept, cl)
		}
	}
	return kept
}

func idsOf(claims []*Claim) []string {
	ids := make([]string, len(claims))
	for i, cl := range claims {
		ids[i] = cl.id
	}
	return ids
}
