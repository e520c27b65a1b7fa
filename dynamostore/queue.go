package dynamostore

import (
	"context"
	"slices"
	"sync"
)

// itemQueue makes this process's transactions on one item take turns. Sent
// together they would cancel each other, and be billed for it.
type itemQueue struct {
	mu    sync.Mutex
	lines map[string][]*waiter // for each item, in order of arrival
}

// A waiter joins the lines of all its items at once, so no two wait for each other.
type waiter struct {
	behind int           // the lines in which it is not first
	turn   chan struct{} // closed when that is none
}

func (w *waiter) advance() {
	if w.behind--; w.behind == 0 {
		close(w.turn)
	}
}

// enter waits for all who came earlier for any of the items, or until ctx ends.
func (q *itemQueue) enter(ctx context.Context, items []StagedItem) (leave func()) {
	names := map[string]bool{}
	for _, it := range items {
		if it.target.isKey {
			names[it.target.String()] = true
		}
	}
	w := &waiter{behind: 1, turn: make(chan struct{})} // one for joining
	q.mu.Lock()
	if q.lines == nil {
		q.lines = map[string][]*waiter{}
	}
	for name := range names {
		if q.lines[name] = append(q.lines[name], w); len(q.lines[name]) > 1 {
			w.behind++
		}
	}
	w.advance()
	q.mu.Unlock()

	select {
	case <-w.turn:
	case <-ctx.Done():
	}
	return func() {
		q.mu.Lock()
		defer q.mu.Unlock()
		for name := range names {
			at := slices.Index(q.lines[name], w)
			if q.lines[name] = slices.Delete(q.lines[name], at, at+1); len(q.lines[name]) == 0 {
				delete(q.lines, name)
			} else if at == 0 {
				q.lines[name][0].advance()
			}
		}
	}
}
