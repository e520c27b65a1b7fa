package batch

import (
	"cmp"
	"errors"
	"sync"
	"time"

	verdict "github.com/lambdaidem/toolkit/internal/verdict"
)

var errOutOfTime = errors.New("too little of the invocation is left")

// pace estimates how long a record will take. It jumps to a slow record, and forgets
// it by degrees.
type pace struct {
	mu         sync.Mutex
	estimate   time.Duration
	lastFailed time.Duration // what the last record took, if it failed
}

// note takes in one record. A slow failure says nothing of the rest, unless the next
// fails as slowly.
func (p *pace) note(took time.Duration, failed bool) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if !failed {
		p.lastFailed = 0
	} else if took, p.lastFailed = min(took, p.lastFailed), took; took == 0 {
		return
	}
	p.estimate = max(took, (3*p.estimate+took)/4)
}

func (p *pace) expected() time.Duration {
	p.mu.Lock()
	defer p.mu.Unlock()
	return p.estimate
}

// mayStart reports whether another record should start. Until one has been timed,
// any time left will do.
func (b *Batch) mayStart() bool {
	ctx := b.call.Context()
	end, limited := ctx.Deadline()
	return ctx.Err() == nil && b.call.IO().Outage() == nil && (!limited || time.Until(end) >= b.pace.expected())
}

// mayClaim reports whether another key should be claimed.
func (b *Batch) mayClaim() bool { return b.mayStart() && !b.call.IO().TooLateToClaim() }

func (b *Batch) cannotStart(it *Item) verdict.Result {
	ended := b.call.Context().Err()
	if err := b.call.IO().Outage(); err != nil && ended == nil {
		return verdict.StoreFailed(it.id(), err)
	}
	return verdict.NotStarted(cmp.Or(ended, errOutOfTime))
}
