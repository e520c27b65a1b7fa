package batch

import (
	"context"
	"fmt"
	"log/slog"
	"slices"
	"sync"
	"time"

	"github.com/lambdaidem/toolkit/internal/protocol"
	verdict "github.com/lambdaidem/toolkit/internal/verdict"
)

// A call of records that have lapsed once has this many at most, so that a second
// death narrows the cause down.
const maxShaken = 32

// Entry is one record as a bulk handler gets it.
type Entry struct {
	Index   int
	ID      string
	InDoubt bool
	Err     error // the handler sets it if this record alone has failed
}

// Bulk is a bulk handler, and what has been learnt of it.
type Bulk struct {
	Size   int
	Memory *Memory
	Handle func(context.Context, []Entry) error
}

// RunBulk is Run for a handler of many records at once.
func (b *Batch) RunBulk(ctx context.Context, g *protocol.Guard, h Bulk) []error {
	return b.within(ctx, g, func(lanes []*Item, claims []*protocol.Claim) {
		b.call.Preview(claims, h.Size)
		for reach := 4 * len(b.Items); len(lanes) > 0; {
			s, heads, rest := nextStage(lanes)
			p := bulkPass{pass{Batch: b, stage: s}, h}
			order, beyond := p.enter(heads, reach)
			shares := p.share(len(heads), order)
			var workers sync.WaitGroup
			for _, share := range shares[1:] {
				workers.Go(func() { p.run(share) })
			}
			p.run(shares[0])
			workers.Wait()
			lanes = appendPutOff(appendPutOff(rest, order), beyond)
			// A long lane that keeps stopping short is not walked to its end every time.
			reach = max(reach/2, 16)
			for _, it := range order {
				if !it.putOff {
					reach = max(reach, 2*(it.turn+1))
				}
			}
		}
	})
}

type bulkPass struct {
	pass
	Bulk
}

// share deals whole lanes out to as many workers as there are full calls. Each share is
// in the source's order.
func (p *bulkPass) share(lanes int, order []*Item) [][]*Item {
	n := min(p.Concurrency, lanes, (len(order)+p.Size-1)/p.Size)
	if p.stage.alone() || p.keyInTwoLanes {
		n = 1
	}
	shares, at := make([][]*Item, n), 0
	for _, it := range order {
		if it.turn == 0 && len(shares[at])*n >= len(order) && at < n-1 {
			at++
		}
		shares[at] = append(shares[at], it)
	}
	for _, share := range shares {
		slices.SortFunc(share, bySource)
	}
	return shares
}

// run claims records a call at a time, each under a receipt of its own. It does not claim
// ahead: those writes would take a table's last capacity from the commit, and a serializable
// transaction would conflict with them.
func (p *bulkPass) run(items []*Item) {
	for len(items) > 0 {
		size, taken := p.size(), 0
		var claims []*protocol.Claim
		for seen := map[*sharedKey]bool{}; taken < len(items); taken++ {
			it := items[taken]
			if it.key == nil || seen[it.key] || it.behindPutOff() || it.heldBack() {
				continue
			}
			if len(claims) == size {
				break
			}
			seen[it.key], claims = true, append(claims, it.key.claim)
		}
		bundle, mayClaim := p.call.NewBundle(), p.mayClaim()
		if mayClaim {
			bundle.Add(claims)
			p.acquire(claims)
		}
		p.callOn(bundle, items[:taken], mayClaim)
		bundle.Close()
		p.Memory.noteFit(bundle.Fit())
		items = items[taken:]
	}
}

// size returns the most records for the next call.
func (p *bulkPass) size() int {
	size := p.Memory.size(p.call.Context(), p.Size)
	switch {
	case p.stage >= suspect:
		return 1
	case p.stage == shaken, p.call.IO().Pressed():
		return min(size, maxShaken)
	}
	return size
}

// callOn settles or puts off each of some items, with one call of the handler if all
// goes well. asked says that their keys were asked for.
func (p *bulkPass) callOn(bundle *protocol.Bundle, items []*Item, asked bool) {
	entries, waiting := p.pick(items, asked)
	if len(entries) == 0 {
		return
	}
	switch again := p.execute(bundle, entries); {
	case again == protocol.NoRerun:
		for _, it := range waiting {
			r, _ := p.call.Verdict(it.key.claim, it.who, p.admits)
			p.settleInOrder(it, r)
		}
		return
	case again == protocol.Split && len(entries) > 1:
		half := slices.Index(waiting, entries[len(entries)/2])
		p.callOn(bundle, waiting[:half], true)
		waiting = waiting[half:]
	}
	p.callOn(bundle, waiting, true)
}

// pick returns the items that are to run now, and those together with the ones whose
// result must wait for them. It settles or puts off all the others.
func (p *bulkPass) pick(items []*Item, asked bool) (entries, waiting []*Item) {
	running := make(map[*sharedKey]*Item, len(items))
	for _, it := range items {
		it.waiting = false
	}
	for _, it := range items {
		behind := it.turn > 0 && it.prev.waiting && it.Group != ""
		if it.behindPutOff() || behind && it.key == nil {
			it.putOff = true
			continue
		}
		if it.key == nil || it.heldBack() {
			p.settleInOrder(it, it.result)
			continue
		}
		if first := running[it.key]; first != nil {
			// A copy shares the result of the first, so it must not let others pass a failure.
			it.waiting = it.Group == "" || it.Group == first.Group && p.call.Matches(it.key.claim, it.who)
		} else if it.key.claim.WouldWait() && (len(entries) > 0 || !it.stoodAside) {
			it.stoodAside = true // its owner may be waiting for a key that we hold, so those run first
		} else if r, decided, ours := p.decide(it, asked); ours {
			it.waiting, running[it.key], entries = true, it, append(entries, it)
		} else if decided && !behind {
			p.settle(it, r)
			continue
		} else {
			it.waiting = r.Answered() && !r.Answer.Failed
		}
		if it.putOff = !it.waiting; it.waiting {
			waiting = append(waiting, it)
		}
	}
	return entries, waiting
}

// settleInOrder settles an item whose group has been settled up to it.
func (p *bulkPass) settleInOrder(it *Item, r verdict.Result) {
	if it.waiting = false; it.key != nil && it.heldBack() && r.Outcome != verdict.OutcomeReleased {
		r = verdict.NotStarted(errHeldBack)
	}
	p.settle(it, r)
}

func (p *bulkPass) execute(bundle *protocol.Bundle, items []*Item) protocol.Rerun {
	claims, redelivered := make([]*protocol.Claim, len(items)), false
	for i, it := range items {
		claims[i], redelivered = it.key.claim, redelivered || it.Redelivered || it.key.claim.WasTried()
	}
	return bundle.Execute(claims, redelivered, func(ctx context.Context) protocol.BulkResult {
		entries := make([]Entry, len(items))
		for i, it := range items {
			entries[i] = Entry{Index: it.index, ID: it.id(), InDoubt: claims[i].BeginEntry()}
		}
		began := time.Now()
		err := p.contain(items[0], func() error { return p.Handle(ctx, entries) })
		took := time.Since(began)
		if p.pace.note(took/time.Duration(len(entries)), err != nil); err == nil || ctx.Err() != nil {
			p.Memory.noteCall(len(entries), took, err != nil)
		}
		return resultOf(items, entries, err)
	})
}

// resultOf gives each entry its own error, or that of being behind one in its group.
func resultOf(items []*Item, entries []Entry, err error) protocol.BulkResult {
	r := protocol.BulkResult{Err: err, Each: make([]error, len(items))}
	groupFailed := map[string]bool{} // of each that has had an entry
	for i, it := range items {
		failed, follows := groupFailed[it.Group]
		if r.Each[i] = entries[i].Err; failed {
			r.Each[i] = verdict.Uncertain(fmt.Errorf("lambdaidem: %w", errHeldBack))
		} else if it.Group != "" {
			groupFailed[it.Group] = r.Each[i] != nil
			r.Follows = r.Follows || follows && verdict.FailureIn(r.Each[i]) != nil
		}
	}
	return r
}

// FailedLate tells of an entry that was failed after its call had returned.
func (b *Batch) FailedLate(id string, err error) {
	b.call.Log(slog.LevelError, "Entry.Fail came after its handler returned, and changed nothing", id, err)
}
