package storeio

import (
	"context"
	"errors"
	"sync"
	"time"

	"github.com/lambdaidem/toolkit/lambdaidem/store"
)

// What a guard does while its table is short of capacity. A claim that is not
// completed wastes its own write and leaves work in doubt, so new claims give way.

const (
	// Each throttled outcome holds new claims off this much longer, up to a limit.
	holdOffStep = 500 * time.Millisecond
	maxHoldOff  = 3 * time.Second

	// How long a throttle is remembered.
	pressureLasts = 10 * time.Second

	// The pauses after a throttled claim. An outcome's are far shorter, and so it gets
	// most of what capacity there is.
	minClaimPause = 400 * time.Millisecond
	maxClaimPause = time.Second

	// Under pressure, no key is claimed with less time than this left to record its
	// outcome, or half of the invocation if that is less.
	pressureReserve = 1500 * time.Millisecond
)

// pressure remembers throttles. One key may be hot by itself, so it takes two.
type pressure struct {
	mu      sync.Mutex
	lastID  string
	lastAt  time.Time
	until   time.Time
	holdOff time.Time // until when new claims give way
}

func (p *pressure) note(writes []store.Write, replies []store.Reply) {
	for i, reply := range replies {
		if reply.Err == nil || !errors.Is(reply.Err, store.ErrThrottled) {
			continue
		}
		now, id := time.Now(), writes[i].Record.ID
		p.mu.Lock()
		if id != p.lastID && now.Sub(p.lastAt) < pressureLasts {
			p.until = now.Add(pressureLasts)
		}
		p.lastID, p.lastAt = id, now
		if r := &writes[i].Record; r.State != store.Running && now.Before(p.until) {
			p.holdOff = now.Add(min(max(p.holdOff.Sub(now), 0)+holdOffStep, maxHoldOff))
		}
		p.mu.Unlock()
	}
}

// Pressed reports whether the table has lately been short of capacity.
func (l *Link) Pressed() bool {
	l.pressure.mu.Lock()
	defer l.pressure.mu.Unlock()
	return !l.pressure.until.IsZero() && time.Now().Before(l.pressure.until)
}

// GiveWay waits while this process's outcomes are being throttled. It reports false,
// at once, if a claim would then be too late.
func (s *Session) GiveWay(ctx context.Context) bool {
	s.pressure.mu.Lock()
	until := s.pressure.holdOff
	s.pressure.mu.Unlock()
	if until.IsZero() || !time.Now().Before(until) {
		return true
	}
	return (s.Deadline.IsZero() || until.Before(s.lastClaim())) && Sleep(ctx, time.Until(until))
}

// TooLateToClaim reports whether a key that was claimed now would probably be left
// with its work done and not recorded.
func (s *Session) TooLateToClaim() bool {
	return !s.Deadline.IsZero() && time.Now().After(s.lastClaim()) && s.Pressed()
}

func (s *Session) lastClaim() time.Time {
	return s.Deadline.Add(-min(s.Deadline.Sub(s.Began)/2, pressureReserve))
}

// ClaimPause returns how long to wait before claiming again, after err and so many
// failures before it.
func ClaimPause(failures int, err error) time.Duration {
	pauses := NewPauses()
	if errors.Is(err, store.ErrThrottled) {
		pauses = newPauses(minClaimPause, maxClaimPause)
	}
	for range min(failures, 8) {
		pauses.NextBackOff()
	}
	return pauses.NextBackOff()
}

// ErrGaveWay is why a key was not claimed when [Session.GiveWay] reported false.
var ErrGaveWay = errors.New("the store is short of capacity, and finished work comes first")
