package redisstore

import (
	"context"
	"errors"
	"sync"
	"time"

	"github.com/redis/go-redis/v9"
)

// probeWait is how long a pooled connection has to prove that it is alive.
const probeWait = 100 * time.Millisecond

// note marks the pooled connections as suspect if err is that of a request that
// got no answer. After a thaw they may all be dead, and each would use up a try.
func (s *Store) note(err error) {
	if _, answered := errors.AsType[redis.Error](err); err != nil && !answered && !errors.Is(err, context.Canceled) {
		s.suspect.Store(true)
	}
}

// dropDeadConnections sends a request on each suspect connection at once. The
// client cannot be told to empty its pools, but it drops a connection that times out.
func (s *Store) dropDeadConnections(ctx context.Context) {
	if !s.suspect.Load() {
		return
	}
	s.probing.Lock()
	defer s.probing.Unlock()
	if !s.suspect.Load() {
		return
	}
	limited, cancel := context.WithTimeout(ctx, probeWait)
	defer cancel()
	_ = s.eachPrimary(limited, func(ctx context.Context, node *redis.Client) error {
		probe := func() *request { return &request{Cmd: redis.NewCmd(ctx, "get", s.prefix)} } // the user may lack PING
		var probes sync.WaitGroup
		stats := node.PoolStats()
		for range stats.IdleConns {
			probes.Go(func() { _ = node.Process(ctx, probe()) })
		}
		if stats.PipelineStats != nil {
			for range stats.PipelineStats.IdleConns {
				probes.Go(func() { _, _ = node.Pipelined(ctx, func(p redis.Pipeliner) error { return p.Process(ctx, probe()) }) })
			}
		}
		probes.Wait()
		return nil
	})
	s.suspect.Store(ctx.Err() != nil)
}
