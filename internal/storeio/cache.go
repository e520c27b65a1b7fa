package storeio

import (
	"sync"
	"time"

	"github.com/hashicorp/golang-lru/v2/simplelru"

	"github.com/lambdaidem/toolkit/lambdaidem/store"
)

const (
	maxCacheBytes  = 16 << 20
	recordOverhead = 512 // about what a cached record takes besides its answer
)

// Cache keeps successes, the only records that do not change. A nil cache
// keeps nothing.
type Cache struct {
	mu      sync.Mutex
	records *simplelru.LRU[string, *store.Record]
	bytes   int
}

// NewCache returns a cache of at most size records.
func NewCache(size int) *Cache {
	if size == 0 {
		return nil
	}
	c := new(Cache)
	// NewLRU refuses only a size below one.
	c.records, _ = simplelru.NewLRU(size, func(_ string, r *store.Record) { c.bytes -= weight(r) })
	return c
}

func weight(r *store.Record) int { return recordOverhead + cap(r.Answer.Data) }

// Get returns the record, unless it is not kept or has expired.
func (c *Cache) Get(id string, now time.Time) *store.Record {
	if c == nil {
		return nil
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	if r, _ := c.records.Get(id); !r.Gone(now) {
		return r
	}
	return nil
}

// Add keeps r if it is a success. A failure may be reopened.
func (c *Cache) Add(r *store.Record) {
	if c == nil || r == nil || r.State != store.Completed || r.Answer.Failed || weight(r) > maxCacheBytes {
		return
	}
	kept := *r
	c.mu.Lock()
	defer c.mu.Unlock()
	c.records.Remove(r.ID)
	c.records.Add(r.ID, &kept)
	for c.bytes += weight(r); c.bytes > maxCacheBytes; {
		c.records.RemoveOldest()
	}
}

// Remove drops a record.
func (c *Cache) Remove(id string) {
	if c == nil {
		return
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	c.records.Remove(id)
}
