package protocol

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"time"

	"github.com/lambdaidem/toolkit/internal/storeio"
	verdict "github.com/lambdaidem/toolkit/internal/verdict"
	"github.com/lambdaidem/toolkit/lambdaidem/store"
)

// contest is one asking of the store for some keys. Each write is conditional on
// what was last seen, at first nothing. A refusal shows what is there, which is
// judged in the next round. Its methods need the call's lock.
type contest struct {
	*Call
	ask   Ask
	began time.Time
	asked time.Time // by the guard's clock, when the last request was sent

	answered bool  // the store has settled something
	partial  bool  // or had by the last request, for some of its items
	outage   error // why it has failed a claim for good
	slighted bool  // it failed a request that had a fair time
}

func (x *contest) run(open []*Claim) {
	x.pause(open)
	open = x.readFirst(open)
	for round := 0; len(open) > 0; round++ {
		open = x.take(x.decide(x.consultReceipts(open, false), round == maxClaimRounds))
	}
}

// pause backs off before asking again for claims that were left.
func (x *contest) pause(claims []*Claim) {
	var due time.Time
	for _, cl := range claims {
		if cl.due.After(due) {
			due = cl.due
		}
	}
	if !due.IsZero() {
		x.unlocked(func() { storeio.Sleep(x.ctx, time.Until(due)) })
	}
}

func (x *contest) readFirst(open []*Claim) []*Claim {
	reading := where(open, func(cl *Claim) bool { return cl.readFirst })
	for i, reply := range request(x, idsOf(reading), x.io.Get) {
		if cl := reading[i]; x.see(cl, reply) {
			cl.readFirst = false
		}
	}
	return where(open, func(cl *Claim) bool { return !cl.readFirst })
}

// decide gives each claim its verdict, and returns those that are to be taken.
func (x *contest) decide(open []*Claim, lastRound bool) (free []*Claim) {
	now := x.guard.now()
	for _, cl := range open {
		at := now
		if cl.seen != nil && cl.seen.Held(cl.seenAt) {
			at = cl.seenAt // its lease may have been renewed since, so it is not known to have lapsed
		}
		switch r, decided := x.judge(cl.seen, cl.who, at); {
		case decided:
			cl.refuse(r)
			x.io.Cache.Add(cl.seen)
		case x.replayOnly:
			cl.refuse(verdict.NotStarted(errUndoing))
		case lastRound:
			cl.refuse(verdict.InProgress(cl.id))
		case x.ask.Admit == nil || x.ask.Admit(cl.history(now)):
			free = append(free, cl)
			continue
		}
		x.answered = true
	}
	return free
}

// take claims the keys, and returns those that must be judged again.
func (x *contest) take(free []*Claim) (open []*Claim) {
	// A bulk call that held one of them may yet commit, until its receipt is sealed.
	free, now := x.consultReceipts(free, true), x.guard.now()
	taking, writes := make([]*Claim, 0, len(free)), make([]store.Write, 0, len(free))
	for _, cl := range free {
		if !cl.seen.Gone(now) && cl.seen.State == store.Completed {
			open = append(open, cl)
		} else {
			taking, writes = append(taking, cl), append(writes, cl.taking(now))
		}
	}
	var unsure map[string]bool // those that a failed try may have applied
	replies := request(x, writes, func(ctx context.Context, limit time.Duration, writes []store.Write) []store.Reply {
		replies := x.io.Put(ctx, limit, writes)
		for i, reply := range replies {
			if reply.Retryable() && !errors.Is(reply.Err, store.ErrThrottled) {
				if unsure == nil {
					unsure = map[string]bool{}
				}
				unsure[writes[i].Record.ID] = true
			}
		}
		return replies
	})
	for i, reply := range replies {
		cl := taking[i]
		if ours(&writes[i], reply) > 0 {
			cl.confirm(&writes[i], reply)
			x.keepLeases(cl.heldUntil)
			cl.state, x.answered = held, true
			cl.owe()
		} else if reply.Err == nil {
			cl.owed = false // what refused this write refuses any copy of it
		} else if unsure[cl.id] {
			cl.owe()
		}
	}
	for i, reply := range replies {
		if cl := taking[i]; cl.state != held && x.see(cl, reply) {
			open = append(open, cl)
		}
	}
	return open
}

// consultReceipts shows as completed the records whose bulk call has completed them.
// It returns the claims that are still open.
func (x *contest) consultReceipts(open []*Claim, seal bool) []*Claim {
	now := x.guard.now()
	named := where(open, func(cl *Claim) bool { return namesReceipt(cl.seen, now) })
	if len(named) == 0 {
		return open
	}
	records := make([]*store.Record, len(named))
	for i, cl := range named {
		records[i] = cl.seen
	}
	failed := map[*Claim]bool{}
	for i, reply := range x.consult(records, seal) {
		if cl := named[i]; reply.Err == nil {
			cl.seen = reply.Record
		} else {
			failed[cl] = !x.see(cl, reply)
		}
	}
	return where(open, func(cl *Claim) bool { return !failed[cl] })
}

// request makes one with as much patience as the contest has. It lets go of the
// lock meanwhile.
func request[T any](x *contest, items []T, try storeio.Request[T]) (replies []store.Reply) {
	if len(items) == 0 {
		return nil
	}
	p := x.io.ClaimPatience()
	x.asked = x.guard.now()
	if x.ask.Yield {
		p = p.UntilAnyIsAnswered(x.answered || x.ask.Eager)
	}
	x.unlocked(func() {
		replies = storeio.Send(x.ctx, p, items, func(ctx context.Context, limit time.Duration, items []T) []store.Reply {
			replies := try(ctx, limit, items)
			x.slighted = x.slighted || !storeio.CutShort(x.ctx, x.began) && slices.ContainsFunc(replies, store.Reply.Retryable)
			return replies
		})
	})
	x.partial = x.answered || slices.ContainsFunc(replies, func(r store.Reply) bool { return !r.Retryable() })
	return replies
}

// see takes in a reply that did not give us the key, and reports whether the claim
// is still open. If not, it has failed, or is left for later.
func (x *contest) see(cl *Claim, reply store.Reply) bool {
	now := x.guard.now()
	switch err := usable(reply, now); {
	case err == nil:
		cl.seen, cl.seenAt = reply.Record, x.asked // a slow reply must not make a lease look lapsed
		return true
	case !x.slighted && reply.Retryable() && storeio.CutShort(x.ctx, x.began) && isTimeout(err):
		cl.refuse(verdict.NotStarted(cmp.Or(x.ctx.Err(), context.DeadlineExceeded)))
	case x.ask.Yield && (x.partial || x.ask.Eager) && reply.Retryable() && x.ctx.Err() == nil:
		cl.due = time.Now().Add(storeio.ClaimPause(cl.stalls, err))
		cl.stalls++
	case errors.Is(err, store.ErrUnreadable):
		cl.refuse(verdict.StoreFailed(cl.id, err))
		x.answered = true
	default:
		cl.refuse(verdict.StoreFailed(cl.id, err))
		x.outage = err
	}
	return false
}
