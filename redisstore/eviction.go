package redisstore

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"sync/atomic"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/lambdaidem/toolkit/lambdaidem/store"
)

const (
	// policyLife is how long a sound eviction policy is trusted.
	policyLife = 10 * time.Second
	// policyWait keeps one hung node from holding up the claims of a whole cluster.
	policyWait = 400 * time.Millisecond
)

// policy is what the servers last said about eviction.
type policy struct {
	refusal error // nil unless one evicts
	until   time.Time
}

// isClaim reports whether w would start new work. Other writes go on under any
// policy: a completion that may be evicted is better than none.
func isClaim(w store.Write) bool {
	return w.Record.State == store.Running && w.Record.Owner != w.Expect.Owner
}

// evicts returns an error if a primary's policy can drop a record. When it cannot
// find out, the last answer stands.
func (s *Store) evicts(ctx context.Context) error {
	last := s.policy.Load()
	if last.refusal == nil && time.Now().Before(last.until) {
		return nil
	}
	for range 2 { // the first may only find that the connections have died
		s.dropDeadConnections(ctx)
		limited, cancel := context.WithTimeout(ctx, policyWait)
		refusal, err := s.readPolicy(limited, slog.New(slog.DiscardHandler))
		cancel()
		if s.note(err); refusal != nil || err == nil {
			last = &policy{refusal: refusal}
			break
		}
		if ctx.Err() != nil {
			return last.refusal
		}
	}
	s.policy.Store(&policy{last.refusal, time.Now().Add(policyLife)})
	return last.refusal
}

// readPolicy asks each primary by INFO, as managed services tend to withhold CONFIG.
func (s *Store) readPolicy(ctx context.Context, log *slog.Logger) (refusal, err error) {
	var evicting atomic.Value
	err = s.eachPrimary(ctx, func(ctx context.Context, node *redis.Client) error {
		info := node.InfoMap(ctx, "memory")
		err := info.Err()
		if err != nil && !redis.IsPermissionError(err) && !redis.HasErrorPrefix(err, "unknown command") {
			return err
		}
		switch name := info.Item("Memory", "maxmemory_policy"); name {
		case "noeviction":
		case "":
			if !s.assumeNoEviction {
				evicting.Store(fmt.Sprintf("redisstore: %s does not tell its maxmemory-policy: allow INFO or, if you know that it is noeviction "+
					"(that of ElastiCache Serverless never is), set Options.AssumeNoEviction", node.Options().Addr))
				break
			}
			log.WarnContext(ctx, "redisstore: cannot read maxmemory-policy; make sure that it is noeviction",
				"server", node.Options().Addr, "error", err)
		default: // the volatile policies too, as every record has a TTL
			evicting.Store(fmt.Sprintf("redisstore: %s has maxmemory-policy %s, which can drop a record and so let its work run twice: set it to noeviction",
				node.Options().Addr, name))
		}
		return nil
	})
	if message, ok := evicting.Load().(string); ok {
		refusal = store.Permanent(errors.New(message))
	}
	return refusal, err
}

func (s *Store) eachPrimary(ctx context.Context, do func(context.Context, *redis.Client) error) error {
	if node, ok := s.client.(*redis.Client); ok {
		return do(ctx, node)
	}
	return s.client.(*redis.ClusterClient).ForEachMaster(ctx, do)
}
