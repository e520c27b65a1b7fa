package batch

import (
	"context"
	"slices"
	"sync"
	"time"

	"github.com/lambdaidem/toolkit/internal/protocol"
	verdict "github.com/lambdaidem/toolkit/internal/verdict"
	"github.com/lambdaidem/toolkit/lambdaidem/store"
)

// pass runs the lanes of one stage, each as far as its records belong to that stage.
type pass struct {
	*Batch
	stage  stage
	others bool // there is other work than any one lane
	window window
}

// runPass runs the lanes of the earliest stage, and returns the heads of all that is left.
func (b *Batch) runPass(lanes []*Item) []*Item {
	s, heads, rest := nextStage(lanes)
	p := &pass{Batch: b, stage: s, others: len(lanes) > 1}
	order, _ := p.enter(heads, len(b.Items))
	workers, size := b.Concurrency, b.windowSize()
	if s.alone() {
		workers, size = 1, 0
	}
	p.window = window{io: b.call.IO(), acquire: p.acquire, queue: order, size: size, workers: workers}
	defer p.window.fetching.Wait()

	if workers > 1 && len(heads) > 1 {
		slices.SortStableFunc(order, func(x, y *Item) int { return x.turn - y.turn })
		p.runAtOnce(heads, workers)
	} else {
		if s == fresh {
			slices.SortFunc(order, bySource)
		}
		for _, it := range order {
			p.process(it)
		}
	}
	return appendPutOff(rest, order)
}

// enter readies some lanes for this pass, each for at most reach items, and returns those
// lane by lane. It puts off the first item beyond each.
func (p *pass) enter(heads []*Item, reach int) (order, beyond []*Item) {
	for _, head := range heads {
		for it, turn := head, 0; it != nil; it, turn = it.next, turn+1 {
			if it.turn, it.putOff = turn, turn == reach; it.putOff {
				beyond = append(beyond, it)
				break
			}
			if order = append(order, it); it.key != nil {
				it.key.ticket = ticket{}
			}
		}
	}
	return order, beyond
}

// appendPutOff appends the new head of each lane that a pass has left unfinished.
func appendPutOff(heads, order []*Item) []*Item {
	for _, it := range order {
		if it.passed(); it.putOff && !it.behindPutOff() {
			heads = append(heads, it)
		}
	}
	return heads
}

func (p *pass) runAtOnce(heads []*Item, n int) {
	merger := p.call.IO().Merge(n, len(heads))
	ready := make(chan *Item, len(heads))
	for _, it := range heads {
		ready <- it
	}
	work := func(it *Item) {
		defer func() {
			if it.passed(); it.next != nil {
				ready <- it.next
			} else if merger.EndLane() == 0 {
				close(ready)
			}
		}()
		p.process(it)
	}
	var workers sync.WaitGroup
	for range min(n, len(heads)) {
		workers.Go(func() {
			for it := range ready {
				work(it)
			}
		})
	}
	workers.Wait()
}

// acquire asks for those of some keys that are undecided and belong to this stage.
// It does not wait for the slowest, whose lane is put off.
func (p *pass) acquire(claims []*protocol.Claim) {
	var last protocol.History
	claims = slices.DeleteFunc(claims, func(cl *protocol.Claim) bool {
		h, pending := cl.Pending()
		if pending = pending && p.admits(h); pending {
			last = h
		}
		return !pending
	})
	// A key that fails by itself may be hot, so others get their turn. If the table is
	// short of capacity they would only fail too.
	eager := len(claims) == 1 && p.others && last.Stalls < maxStalls && p.stalledAlone.Load() < maxStalls && !p.call.IO().Pressed()
	p.call.Acquire(claims, protocol.Ask{Admit: p.admits, Yield: true, Eager: eager})
	if len(claims) == 1 {
		if h, pending := claims[0].Pending(); pending && h.Stalls > last.Stalls {
			p.stalledAlone.Add(1)
		} else {
			p.stalledAlone.Store(0)
		}
	}
}

func (p *pass) admits(h protocol.History) bool { return p.stage.admits(h) && !p.spares(h) }

// process settles one record, or puts it off.
func (p *pass) process(it *Item) {
	switch {
	case it.behindPutOff():
		it.putOff = true
	case it.key == nil:
		p.settle(it, it.result)
	case it.heldBack():
		p.settle(it, verdict.NotStarted(errHeldBack))
	default:
		if r, decided := p.resolve(it); decided {
			p.settle(it, r)
		} else {
			it.putOff = true
		}
	}
	if it.err != nil {
		p.window.drop(it)
	}
}

func (p *pass) resolve(it *Item) (verdict.Result, bool) {
	k := it.key
	if k.busy != nil {
		k.busy <- struct{}{}
		defer func() { <-k.busy }()
	}
	if r, decided, ours := p.decide(it, p.window.await(k, p.mayClaim())); !ours {
		return r, decided
	}
	return p.call.Execute(k.claim, func(ctx context.Context, _ *protocol.Attempt) (store.Answer, error) {
		began := time.Now()
		err := p.contain(it, func() error { return p.Handle(ctx, it.index) })
		p.pace.note(time.Since(began), err != nil)
		return store.Answer{}, err
	}), true
}

// decide returns a record's result, or says that it is ours to run now. If neither, it
// must be put off. asked says that its key was asked for in this pass.
func (p *pass) decide(it *Item, asked bool) (r verdict.Result, decided, ours bool) {
	if h, pending := it.key.claim.Pending(); pending {
		switch {
		case p.stage == killer && p.spares(h):
			return verdict.NotStarted(errKiller), true, false
		case !asked:
			return p.cannotStart(it), true, false
		}
		return r, false, false
	}
	if r, ours = p.call.Verdict(it.key.claim, it.who, p.admits); ours && !p.mayStart() {
		return p.cannotStart(it), true, false
	}
	return r, r.Outcome != "", ours
}
