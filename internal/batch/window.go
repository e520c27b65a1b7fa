package batch

import (
	"sync"

	"github.com/lambdaidem/toolkit/internal/protocol"
	"github.com/lambdaidem/toolkit/internal/storeio"
)

// minWindow is the number of statements that DynamoDB takes in one request.
const minWindow = 25

// window claims a batch's keys together, a little ahead of the work: far enough
// that workers do not wait, and not so far that a death blocks many keys.
type window struct {
	io       *storeio.Session
	acquire  func([]*protocol.Claim)
	size     int // the most keys that are claimed and not yet reached
	workers  int
	fetching sync.WaitGroup

	mu      sync.Mutex
	queue   []*Item // not yet considered, in about the order they will run
	ahead   int
	skipped map[string]bool // groups that have failed or were put off
}

// ticket is a key's place in the window, under window.mu.
type ticket struct {
	acquired chan struct{} // nil until the key is asked for; closed when that is over
	ahead    bool
}

// await returns once k is acquired, and reports whether it is. It asks for
// nothing new unless mayAsk.
func (w *window) await(k *sharedKey, mayAsk bool) bool {
	fetch := func() {}
	w.mu.Lock()
	if k.acquired == nil && mayAsk {
		fetch = w.fill(k)
	}
	w.reach(k)
	acquired := k.acquired
	w.mu.Unlock()
	if acquired == nil {
		return false
	}
	fetch()
	<-acquired

	// More are claimed once too few are left for every worker to take another, if
	// there is room for as many.
	mayAsk = mayAsk && w.io.Outage() == nil
	w.mu.Lock()
	defer w.mu.Unlock()
	if mayAsk && w.ahead < w.workers && w.size-w.ahead >= w.workers && len(w.queue) > 0 {
		w.fetching.Go(w.fill(nil))
	}
	return true
}

// fill picks the next keys, beginning with first if that is not nil, and returns
// the func that acquires them.
func (w *window) fill(first *sharedKey) func() {
	var claims []*protocol.Claim
	acquired := make(chan struct{})
	add := func(k *sharedKey) {
		if k != nil && k.acquired == nil {
			k.acquired, k.ahead, claims = acquired, true, append(claims, k.claim)
			w.ahead++
		}
	}
	add(first)
	for ; len(w.queue) > 0 && w.ahead < w.size; w.queue = w.queue[1:] {
		if it := w.queue[0]; !w.skipped[it.Group] {
			add(it.key)
		}
	}
	return func() {
		defer close(acquired)
		w.acquire(claims)
	}
}

func (w *window) reach(k *sharedKey) {
	if k.ahead {
		k.ahead = false
		w.ahead--
	}
}

// drop frees the place of a record that has failed or was put off, and stops
// claiming for the rest of its group.
func (w *window) drop(it *Item) {
	w.mu.Lock()
	defer w.mu.Unlock()
	if it.key != nil {
		w.reach(it.key)
	}
	if it.Group != "" {
		if w.skipped == nil {
			w.skipped = map[string]bool{}
		}
		w.skipped[it.Group] = true
	}
}

// windowSize returns the size of a window while all is well.
func (b *Batch) windowSize() int {
	if b.call.HoldsInDoubt() {
		return 0 // a death would put every claim in doubt, even one that had not started
	}
	return max(minWindow, b.Concurrency)
}
