// Package batch decides which record of a batch runs when: it keeps groups in
// order, runs lanes at once, claims keys ahead of the work, puts troubled records
// last, and stops in time. What is safe to run, and what counts as done, is package
// protocol's to say.
package batch

import (
	"context"
	"errors"
	"sync/atomic"

	"github.com/lambdaidem/toolkit/internal/protocol"
	verdict "github.com/lambdaidem/toolkit/internal/verdict"
)

var (
	errHeldBack  = errors.New("an earlier record of its group failed")
	errAbandoned = errors.New("its goroutine exited")
)

// Item is one record of a batch.
type Item struct {
	Name        string // the source's, for logs
	Group       string
	Redelivered bool
	Unopened    bool // its envelope could not be opened, so DeadLetter would have nothing to keep

	who    *protocol.Identity // nil if the record was refused
	result verdict.Result
	err    error // nil if the record may be acknowledged

	index      int
	key        *sharedKey
	prev, next *Item // in its lane
	turn       int   // how many come before it in its lane, in this pass
	waiting    bool  // for the bulk call that is being made
	stoodAside bool  // it has let a bulk call go before it waits for another owner
	settled    bool
	putOff     bool // it waits for a later pass, and so does the rest of its lane
}

// id returns the ID of the item's record, or "" if it has none.
func (it *Item) id() string {
	if it.who == nil {
		return ""
	}
	return it.who.ID()
}

// heldBack reports whether the record before it in its group has failed.
func (it *Item) heldBack() bool {
	return it.Group != "" && it.prev != nil && it.prev.settled && it.prev.err != nil
}

// passed says that the item's turn is over. If its goroutine exited, it has failed.
func (it *Item) passed() { it.settled = it.settled || !it.putOff }

func (it *Item) behindPutOff() bool { return it.turn > 0 && it.prev.putOff }

func bySource(x, y *Item) int { return x.index - y.index }

// sharedKey is what all the copies of one key in a batch share.
type sharedKey struct {
	claim     *protocol.Claim
	busy      chan struct{} // filled by the copy that is being settled; nil unless copies in two groups may meet
	group     string        // of its first copy
	ungrouped *Item         // its last copy that has no group
	ticket
}

// Batch runs records in lanes: those of one group, or the copies of one key,
// follow each other, and separate lanes may run at once.
type Batch struct {
	Items       []Item
	Concurrency int
	// Partial says that some records can be acknowledged while others fail.
	Partial bool

	// The user's code, which may panic. OnFinal and DeadLetter may be nil.
	Describe            func(index int) (protocol.Event, error)
	Handle              func(ctx context.Context, index int) error
	OnFinal, DeadLetter func(ctx context.Context, index int, cause error) error

	call          *protocol.Call
	keyInTwoLanes bool
	pace          pace
	acknowledged  atomic.Bool  // some record is
	stalledAlone  atomic.Int32 // how many keys in a row were asked for by themselves, and left
}

// Run returns for each item nil, or the reason that it must not be acknowledged.
func (b *Batch) Run(ctx context.Context, g *protocol.Guard) []error {
	return b.within(ctx, g, func(heads []*Item, claims []*protocol.Claim) {
		b.call.Preview(claims, max(b.windowSize(), 1))
		for len(heads) > 0 {
			heads = b.runPass(heads)
		}
	})
}

// within makes one call of the guard, in which schedule settles every item.
func (b *Batch) within(ctx context.Context, g *protocol.Guard, schedule func(heads []*Item, claims []*protocol.Claim)) []error {
	if t, ok := ctx.Value(tallyKey{}).(*Tally); ok {
		defer t.add(b)
		ctx, b.Partial = context.WithValue(ctx, tallyKey{}, nil), true
	}
	if len(b.Items) >= largeBatch {
		fitHeap()
	}
	b.call = g.Begin(ctx)
	func() {
		defer b.call.End()
		b.identify()
		schedule(b.plan())
	}()
	return b.report()
}

// plan links the items into lanes. It returns the first of each, and a claim for
// each key.
func (b *Batch) plan() (heads []*Item, claims []*protocol.Claim) {
	keys, last := make(map[string]*sharedKey, len(b.Items)), map[string]*Item{}
	heads, claims = make([]*Item, 0, len(b.Items)), make([]*protocol.Claim, 0, len(b.Items))
	abandoned := verdict.NotStarted(errAbandoned)
	for i := range b.Items {
		it := &b.Items[i]
		it.index, it.err = i, abandoned.Err // no record is acknowledged until settle says so
		if it.who != nil {
			if it.result, it.key = abandoned, keys[it.id()]; it.key == nil {
				it.key = &sharedKey{claim: b.call.NewClaim(it.who), group: it.Group}
				keys[it.id()], claims = it.key, append(claims, it.key.claim)
			}
			if it.Group != it.key.group && it.key.busy == nil {
				b.keyInTwoLanes, it.key.busy = true, make(chan struct{}, 1)
			}
			if it.Redelivered {
				it.key.claim.ExpectRecord()
			}
		}
		if it.Group == "" && it.key != nil {
			it.prev, it.key.ungrouped = it.key.ungrouped, it
		} else {
			it.prev, last[it.Group] = last[it.Group], it
		}
		if it.prev == nil {
			heads = append(heads, it)
		} else {
			it.prev.next = it
		}
	}
	return heads, claims
}
