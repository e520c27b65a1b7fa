package protocol

import (
	"crypto/rand"
	"errors"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/lambdaidem/toolkit/internal/storeio"
	"github.com/lambdaidem/toolkit/lambdaidem/store"
)

// How everyone but its owner reads and seals the receipt of a bulk call.

const maxSealRounds = 16

func receiptID(guard, owner string) string { return guard + "#receipt#" + owner }

// sealed reports whether a receipt has passed from its owner, so that it is final.
func sealed(receipt *store.Record) bool {
	return receipt != nil && !strings.HasSuffix(receipt.ID, "#"+receipt.Owner)
}

func isDone(receipt *store.Record, place int) bool {
	return receipt != nil && place/8 < len(receipt.Done) && receipt.Done[place/8]&(1<<(place%8)) != 0
}

// namesReceipt reports whether only a receipt can say if r's work is done.
func namesReceipt(r *store.Record, now time.Time) bool {
	return !r.Gone(now) && r.State == store.Running && r.Receipt != ""
}

// withReceipts changes the replies to a read so that they show what receipts say.
func (c *Call) withReceipts(replies []store.Reply) []store.Reply {
	now := c.guard.now()
	var records []*store.Record
	var at []int
	for i, reply := range replies {
		if reply.Err == nil && namesReceipt(reply.Record, now) {
			records, at = append(records, reply.Record), append(at, i)
		}
	}
	for i, reply := range c.consult(records, false) {
		replies[at[i]] = reply
	}
	return replies
}

// consult replies with each of some claims that name receipts: as a completed record
// if its place is done, and otherwise as it is. With seal, a place that is not done
// never will be. It is called with the lock, and lets go of it meanwhile.
func (c *Call) consult(claims []*store.Record, seal bool) []store.Reply {
	// What is done stays done, and what is sealed stays as it is.
	open := func(claim *store.Record) bool {
		receipt := c.receipts[claim.Receipt]
		return !isDone(receipt, claim.Place) && !sealed(receipt)
	}
	failed := map[string]error{}
	for round := 0; ; round++ {
		outlast := map[string]time.Time{} // of each receipt to ask about
		for _, claim := range claims {
			if id := claim.Receipt; open(claim) && failed[id] == nil && claim.ExpiresAt.After(outlast[id]) {
				outlast[id] = claim.ExpiresAt
			}
		}
		if len(outlast) == 0 || round > 0 && !seal {
			break
		}
		ids := slices.Sorted(maps.Keys(outlast))
		if round == maxSealRounds {
			for _, id := range ids {
				failed[id] = errors.New("its bulk call is still writing its receipt; is a clock wrong?")
			}
			break
		}
		for i, reply := range c.askReceipts(ids, seal, outlast) {
			if failed[ids[i]] = reply.Err; reply.Err == nil {
				c.receipts[ids[i]] = reply.Record
			}
		}
	}

	replies := make([]store.Reply, len(claims))
	for i, claim := range claims {
		if replies[i].Record = claim; isDone(c.receipts[claim.Receipt], claim.Place) {
			done := *claim
			complete(&done, store.Answer{})
			replies[i].Record = &done
		} else if err := failed[claim.Receipt]; err != nil {
			replies[i] = store.Reply{Err: err}
		}
	}
	return replies
}

// askReceipts reads receipts, or tries once to seal each as it was last seen. It
// replies with them as they then stand. A seal is refused only if another write came first.
func (c *Call) askReceipts(ids []string, seal bool, outlast map[string]time.Time) (replies []store.Reply) {
	if c.receipts == nil {
		c.receipts = map[string]*store.Record{}
	}
	if !seal {
		c.unlocked(func() { replies = c.read(ids) })
		return replies
	}
	writes := make([]store.Write, len(ids))
	for i, id := range ids {
		writes[i] = c.receiptWrite(id, c.receipts[id], rand.Text(), 1, outlast[id])
	}
	c.unlocked(func() { replies = storeio.Send(c.ctx, c.io.ClaimPatience(), writes, c.io.Put) })
	for i := range replies {
		if replies[i].Applied {
			replies[i].Record = &writes[i].Record
		}
	}
	return replies
}

// receiptWrite returns the write of a receipt in place of old, which may be nil. It
// keeps old's places, never shortens its life, and outlasts claims that expire then.
func (c *Call) receiptWrite(id string, old *store.Record, owner string, version int64, then time.Time) store.Write {
	r := store.Record{ID: id, Owner: owner, Version: version, RequestID: c.requestID}
	c.stamp(&r, store.Receipt, c.guard.now(), sideMargin)
	if r.ExpiresAt = later(r.ExpiresAt, then.Add(sideMargin)); old != nil {
		r.Done, r.ExpiresAt = slices.Clone(old.Done), later(r.ExpiresAt, old.ExpiresAt)
	}
	return store.Write{Record: r, Expect: old.Fence()}
}

func later(a, b time.Time) time.Time {
	if a.After(b) {
		return a
	}
	return b
}
