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
	entries  int // in the success that perEntry is from, or 0
	fit      int // what a transaction can hold
	fitUntil time.Time
}

// noteCall takes in a call's time. One that was cut off would have taken longer.
func (m *Memory) noteCall(entries int, took time.Duration, cutOff bool) {
	m.mu.Lock()
	defer m.mu.Unlock()
	each := took / time.Duration(entries)
	switch {
	case entries < m.entries && each > m.perEntry && took <= m.perEntry*time.Duration(m.entries)*5/4:
		// Part of any call's time is fixed, so this says nothing of larger ones.
	case cutOff:
		m.perEntry, m.entries = 2*each, 0
	default:
		m.perEntry, m.entries = each, entries
	}
}

// noteFit takes in how many entries a transaction holds, unless that is 0.
func (m *Memory) noteFit(entries int) {
	m.mu.Lock()
	defer m.mu.Unlock()
	if entries > 0 {
		m.fit, m.fitUntil = entries, time.Now().Add(fitLasts)
	}
}

// size returns how many entries, up to most, fit a transaction and two thirds of the
// time left. It rounds up, so that calls of a fixed cost can grow from one entry.
func (m *Memory) size(ctx context.Context, most int) int {
	m.mu.Lock()
	defer m.mu.Unlock()
	if time.Now().Before(m.fitUntil) {
		most = min(most, m.fit)
	}
	if end, ok := ctx.Deadline(); ok && m.perEntry > 0 {
		most = int(min(time.Duration(most), time.Until(end)/3*2/m.perEntry+1))
	}
	return max(most, 1)
}
