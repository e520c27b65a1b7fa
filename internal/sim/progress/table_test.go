package progress

import (
	"context"
	"errors"
	"math/rand/v2"
	"slices"
	"sync"
	"time"

	"github.com/lambdaidem/toolkit/lambdaidem/store"
	"github.com/lambdaidem/toolkit/memstore"
)

var errDead = store.Permanent(errors.New("the process is dead"))

// table is DynamoDB as dynamostore sees it: writes are throttled one by one, a refused write costs
// as much as any, and the items that refused a batch are read in a further request.
type table struct {
	records  *memstore.Store
	capacity float64 // write units a second, with a burst of one second; 0 for no limit
	hot      map[string]bool

	mu       sync.Mutex
	dice     *rand.Rand
	units    float64
	filledAt time.Time
	requests int
}

func (t *table) Get(ctx context.Context, ids []string) []store.Reply {
	if err := t.travel(ctx, (len(ids)+99)/100); err != nil {
		return slices.Repeat([]store.Reply{{Err: err}}, len(ids))
	}
	return t.records.Get(ctx, ids)
}

func (t *table) Put(ctx context.Context, writes []store.Write) []store.Reply {
	if err := t.travel(ctx, (len(writes)+24)/25); err != nil {
		return slices.Repeat([]store.Reply{{Err: err}}, len(writes))
	}
	replies, refusals := make([]store.Reply, len(writes)), false
	for i, w := range writes {
		if replies[i].Err = store.ErrThrottled; !t.hot[w.Record.ID] && t.spend() {
			replies[i] = t.records.Put(context.WithoutCancel(ctx), writes[i:i+1])[0]
			refusals = refusals || !replies[i].Applied
		}
	}
	if refusals && len(writes) > 1 {
		_ = t.travel(ctx, 1) // the writes have landed either way
	}
	return replies
}

// travel takes the time of so many requests at once.
func (t *table) travel(ctx context.Context, requests int) error {
	if invocationOf(ctx).dead() {
		return errDead
	}
	t.mu.Lock()
	t.requests += requests
	took := 5*time.Millisecond + time.Duration(t.dice.Int64N(int64(5*time.Millisecond)))
	t.mu.Unlock()
	if sleep(ctx, took); invocationOf(ctx).dead() {
		return errDead
	}
	return ctx.Err()
}

func (t *table) spend() bool {
	t.mu.Lock()
	defer t.mu.Unlock()
	now := time.Now()
	t.units, t.filledAt = min(t.capacity, t.units+now.Sub(t.filledAt).Seconds()*t.capacity), now
	if t.capacity > 0 && t.units < 1 {
		return false
	}
	t.units--
	return true
}

func sleep(ctx context.Context, d time.Duration) {
	select {
	case <-time.After(d):
	case <-ctx.Done():
	}
}
