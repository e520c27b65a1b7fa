package storeio

import (
	"context"
	"sync"
	"time"

	"github.com/lambdaidem/toolkit/lambdaidem/store"
)

// linger is the longest that a write waits for others to share its request.
const linger = time.Millisecond

// Merger sends together the steps and endings that a batch's workers have ready at
// about the same moment. Each worker still waits for its own reply, and retries it.
type Merger struct {
	session *Session
	workers int

	mu        sync.Mutex
	lanes     int // that have records left
	inFlight  int // workers whose write has been sent
	gathering *merged
}

// Merge makes PutShared share requests among workers that run so many lanes, until
// the last lane ends. No worker may be running when it is called.
func (s *Session) Merge(workers, lanes int) *Merger {
	s.merger = &Merger{session: s, workers: workers, lanes: lanes}
	return s.merger
}

type merged struct {
	ids        map[string]bool
	writes     []store.Write
	replies    []store.Reply
	full, done chan struct{}
}

// put is a [Request] for one write. The first to arrive sends for all.
func (m *Merger) put(ctx context.Context, limit time.Duration, writes []store.Write) []store.Reply {
	m.mu.Lock()
	if m.gathering == nil {
		expected := max(min(m.workers, m.lanes)-m.inFlight, 1)
		m.gathering = &merged{ids: make(map[string]bool, expected), writes: make([]store.Write, 0, expected), full: make(chan struct{}), done: make(chan struct{})}
	}
	g, id := m.gathering, writes[0].Record.ID
	if g.ids[id] { // concurrent steps of one record, which no request may name twice
		m.mu.Unlock()
		return m.session.Put(ctx, limit, writes)
	}
	at := len(g.writes)
	g.ids[id], g.writes = true, append(g.writes, writes[0])
	m.closeIfFull()
	m.mu.Unlock()

	if at == 0 {
		m.flush(ctx, limit, g)
	}
	<-g.done
	return g.replies[at : at+1 : at+1]
}

func (m *Merger) flush(ctx context.Context, limit time.Duration, g *merged) {
	defer close(g.done)
	select {
	case <-g.full:
	case <-time.After(linger):
		m.mu.Lock()
		if m.gathering == g {
			m.closeGathering()
		}
		m.mu.Unlock()
	}
	g.replies = m.session.Put(ctx, limit, g.writes)
	m.mu.Lock()
	defer m.mu.Unlock()
	m.inFlight -= len(g.writes)
}

// EndLane says that a lane has no more records, and returns the number of lanes left.
func (m *Merger) EndLane() int {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.lanes--
	m.closeIfFull()
	if m.lanes == 0 {
		m.session.merger = nil
	}
	return m.lanes
}

// closeIfFull ends the wait when no worker is left that could join.
func (m *Merger) closeIfFull() {
	if m.gathering != nil && len(m.gathering.writes)+m.inFlight >= min(m.workers, m.lanes) {
		m.closeGathering()
	}
}

func (m *Merger) closeGathering() {
	m.inFlight += len(m.gathering.writes)
	close(m.gathering.full)
	m.gathering = nil
}
