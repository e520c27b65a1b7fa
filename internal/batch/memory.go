package batch

import (
	"context"
	"sync"
	"time"
)

// A size that did not fit is tried again after this long, as the cause may have been
// a few unusual records.
const fitLasts = 5 * time.Minute

// Memory is what one bulk handler's calls have shown of how many records to give it.
// It is safe for concurrent use.
type Memory struct {
	mu       sync.Mutex
	perEntry time.Duration
	fit      int // what a transaction can hold
	fitUntil time.Time
}

// took takes in a call's time for each entry. One that was cut off would have taken longer.
func (m *Memory) took(each time.Duration, cutOff bool) {
	m.mu.Lock()
	defer m.mu.Unlock()
	if m.perEntry = each; cutOff {
		m.perEntry *= 2
	}
}

// tooMuch takes in that a call of n entries did not fit a transaction.
func (m *Memory) tooMuch(n int) {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.fit, m.fitUntil = (n+1)/2, time.Now().Add(fitLasts)
}

// size returns how many entries, up to most, fit a transaction and half of the time left.
func (m *Memory) size(ctx context.Context, most int) int {
	m.mu.Lock()
	defer m.mu.Unlock()
	if time.Now().Before(m.fitUntil) {
		most = min(most, m.fit)
	}
	if end, ok := ctx.Deadline(); ok && m.perEntry > 0 {
		most = int(min(time.Duration(most), time.Until(end)/2/m.perEntry))
	}
	return max(most, 1)
}
