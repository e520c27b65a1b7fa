// Package batch decides which record of a batch runs when: it keeps groups in
// order, runs lanes at once, claims keys ahead of the work, and stops in time. What
// is safe to run, and what counts as done, is package protocol's to say.
package batch

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/lambdaidem/toolkit/internal/protocol"
	verdict "github.com/lambdaidem/toolkit/internal/verdict"
	"github.com/lambdaidem/toolkit/lambdaidem/store"
)

var (
	errHeldBack  = errors.New("an earlier record of its group failed")
	errOutOfTime = errors.New("too little of the invocation is left")
	errAbandoned = errors.New("its goroutine exited")
)

// Item is one record of a batch.
type Item struct {
	Name        string // the source's, for logs
	Group       string
	Redelivered bool

	who    *protocol.Identity // nil if the record was refused
	result verdict.Result
	err    error // nil if the record may be acknowledged

	index      int
	key        *sharedKey
	prev, next *Item // in its lane
	rank       int   // how many come before it in its lane
}

// id returns the ID of the item's record, or "" if it has none.
func (it *Item) id() string {
	if it.who == nil {
		return ""
	}
	return it.who.ID()
}

// sharedKey is what all the copies of one key in a batch share.
type sharedKey struct {
	claim *protocol.Claim
	turn  chan struct{} // filled by the copy that is being settled; copies in two groups may meet
	ticket
}

// Batch runs records in lanes: those of one group, or the copies of one key,
// follow each other, and separate lanes may run at once.
type Batch struct {
	Items       []Item
	Concurrency int

	// The user's code, which may panic. OnFinal may be nil.
	Describe func(index int) (protocol.Event, error)
	Handle   func(ctx context.Context, index int) error
	OnFinal  func(ctx context.Context, index int, failure error) error

	call   *protocol.Call
	window window
	pace   atomic.Int64 // how long a record is expected to take
}

// Run returns for each item nil, or the reason that it must not be acknowledged.
func (b *Batch) Run(ctx context.Context, g *protocol.Guard) []error {
	b.call = g.Begin(ctx)
	b.identify()
	b.schedule()
	return b.report()
}

func (b *Batch) schedule() {
	defer b.call.End()
	defer b.window.fetching.Wait()
	order, heads, claims := b.plan()
	b.window = window{call: b.call, queue: order, size: max(minWindow, b.Concurrency), workers: b.Concurrency}
	if b.call.HoldsInDoubt() {
		// A death would put every claim in doubt, even one that had not started.
		b.window.size = 0
	}
	b.call.Preview(claims, max(b.window.size, 1))
	if b.Concurrency == 1 || len(heads) <= 1 {
		for _, it := range order {
			b.process(it)
		}
		return
	}

	slices.SortStableFunc(order, func(x, y *Item) int { return cmp.Compare(x.rank, y.rank) })
	merger := b.call.IO().Merge(b.Concurrency, len(heads))
	ready := make(chan *Item, len(heads))
	for _, it := range heads {
		ready <- it
	}
	work := func(it *Item) {
		defer func() {
			if it.next != nil {
				ready <- it.next
			} else if merger.EndLane() == 0 {
				close(ready)
			}
		}()
		b.process(it)
	}
	var workers sync.WaitGroup
	for range min(b.Concurrency, len(heads)) {
		workers.Go(func() {
			for it := range ready {
				work(it)
			}
		})
	}
	workers.Wait()
}

// plan links the items into lanes. It returns them all, the first of each lane, and
// a claim for each key.
func (b *Batch) plan() (all, heads []*Item, claims []*protocol.Claim) {
	type lane struct{ group, id string }
	keys, last := make(map[string]*sharedKey, len(b.Items)), make(map[lane]*Item, len(b.Items))
	abandoned := verdict.NotStarted(errAbandoned)
	for i := range b.Items {
		it := &b.Items[i]
		it.index, it.err, all = i, abandoned.Err, append(all, it) // no record is acknowledged until process says so
		if it.who != nil {
			if it.result, it.key = abandoned, keys[it.id()]; it.key == nil {
				it.key = &sharedKey{claim: b.call.NewClaim(it.who), turn: make(chan struct{}, 1)}
				keys[it.id()], claims = it.key, append(claims, it.key.claim)
			}
			if it.Redelivered {
				it.key.claim.ExpectRecord()
			}
		}
		l := lane{group: it.Group}
		if it.Group == "" {
			l.id = it.id()
		}
		if it.prev, last[l] = last[l], it; it.prev == nil {
			heads = append(heads, it)
		} else {
			it.prev.next, it.rank = it, it.prev.rank+1
		}
	}
	return all, heads, claims
}

// process decides whether one record may be acknowledged.
func (b *Batch) process(it *Item) {
	if it.key != nil {
		it.result = b.resolve(it)
	}
	switch r := it.result; {
	case r.Answered() && !r.Answer.Failed:
		it.err = nil // a duplicate needs no result, so an omitted one is no fault
	case r.Answered() && b.OnFinal != nil:
		it.err = b.contain(it, func() error { return b.OnFinal(b.call.Context(), it.index, r.Err) })
	default:
		it.err = r.Err
	}
	if it.err != nil && it.Group != "" {
		b.window.skipGroup(it.Group)
	}
}

func (b *Batch) resolve(it *Item) verdict.Result {
	k := it.key
	if it.Group != "" && it.prev != nil && it.prev.err != nil {
		b.window.pass(k)
		return verdict.NotStarted(errHeldBack)
	}
	k.turn <- struct{}{}
	defer func() { <-k.turn }()
	if !b.window.await(k, b.mayStart() == nil) {
		return b.cannotStart(it)
	}
	if r, ours := b.call.Verdict(k.claim, it.who); !ours {
		return r
	}
	if b.mayStart() != nil {
		return b.cannotStart(it)
	}
	return b.call.Execute(k.claim, func(ctx context.Context, _ *protocol.Attempt) (store.Answer, error) {
		began := time.Now()
		err := b.contain(it, func() error { return b.Handle(ctx, it.index) })
		// The estimate jumps to a slow record, and forgets it by degrees.
		took := int64(time.Since(began))
		b.pace.Store(max(took, (3*b.pace.Load()+took)/4))
		return store.Answer{}, err
	})
}

// mayStart says why no more records should start, if that is so. Until a record
// has been timed, any time left will do.
func (b *Batch) mayStart() error {
	ctx := b.call.Context()
	if err := cmp.Or(ctx.Err(), b.call.IO().Outage()); err != nil {
		return err
	}
	if end, ok := ctx.Deadline(); ok && time.Until(end) < time.Duration(b.pace.Load()) {
		return errOutOfTime
	}
	return nil
}

func (b *Batch) cannotStart(it *Item) verdict.Result {
	ended := b.call.Context().Err()
	if err := b.call.IO().Outage(); err != nil && ended == nil {
		return verdict.StoreFailed(it.id(), err)
	}
	return verdict.NotStarted(cmp.Or(ended, errOutOfTime))
}
