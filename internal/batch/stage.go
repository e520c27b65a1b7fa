package batch

import (
	"cmp"
	"errors"
	"slices"
	"time"

	"github.com/lambdaidem/toolkit/internal/protocol"
)

// stage is when in its batch a record runs, by what has befallen its key. Those that
// are likely to hold up the rest, or to take the process down, come late.
type stage int

const (
	fresh   stage = iota
	stalled       // its claim met a passing error
	shaken        // one lease has lapsed, as that of any neighbour of a crash would
	retried       // an attempt has failed
	stuck         // its claim keeps meeting errors
	suspect       // two leases have lapsed
	killer        // three have
)

const (
	// A claim is left for later this often, before it gets the store's full patience.
	maxStalls = 2
	// A killer waits this long for a batch in which it can harm no other.
	killerWaits = time.Hour
)

var errKiller = errors.New("the process has died three times while it held this record, which probably kills it")

func stageOf(h protocol.History) stage {
	switch {
	case h.Lapses > 2:
		return killer
	case h.Lapses == 2, h.Lapses == 1 && h.Stalls >= maxStalls:
		return suspect
	case h.Lapses == 1:
		return shaken
	case h.Stalls >= maxStalls:
		return stuck
	case h.Errors > 0:
		return retried
	case h.Stalls > 0:
		return stalled
	}
	return fresh
}

// alone reports whether the stage's records are claimed only as they start, and run
// by themselves. Then a death points at the record that caused it.
func (s stage) alone() bool { return s == shaken || s >= suspect }

// admits reports whether a key with that history may be claimed in this stage.
func (s stage) admits(h protocol.History) bool {
	own := stageOf(h)
	return own <= s && (s.alone() || !own.alone())
}

// history returns what has befallen an item's key, if that is yet to be claimed.
func (it *Item) history() (protocol.History, bool) {
	if it.key == nil || it.heldBack() {
		return protocol.History{}, false
	}
	return it.key.claim.Pending()
}

// nextStage splits lanes, by their heads, into those of the earliest stage and the rest.
// Of the first, those that have failed least come first.
func nextStage(heads []*Item) (s stage, now, rest []*Item) {
	type lane struct {
		head   *Item
		errors int
	}
	first := make([]lane, 0, len(heads))
	s = killer
	for _, it := range heads {
		h, _ := it.history()
		own := stageOf(h)
		if own < s {
			for _, l := range first {
				rest = append(rest, l.head)
			}
			s, first = own, first[:0]
		}
		if own == s {
			first = append(first, lane{it, h.Errors})
		} else {
			rest = append(rest, it)
		}
	}
	slices.SortFunc(first, func(x, y lane) int { return cmp.Or(x.errors-y.errors, x.head.index-y.head.index) })
	now = make([]*Item, len(first))
	for i, l := range first {
		now[i] = l.head
	}
	return s, now, rest
}

// spares reports whether a record is kept from running because it kills the process:
// a death would lose the acknowledgement of the others, or DeadLetter can take it.
func (b *Batch) spares(h protocol.History) bool {
	return stageOf(h) == killer && h.Idle < killerWaits && (b.DeadLetter != nil || b.Partial && b.acknowledged.Load())
}
