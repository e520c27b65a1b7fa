package redisstore

import (
	"errors"
	"fmt"

	"github.com/redis/go-redis/v9"
)

// check refuses a client that cannot keep the store's contract.
func check(client redis.UniversalClient) error {
	errDeadlines := errors.New("redisstore: the client would ignore deadlines: " +
		"set ContextTimeoutEnabled in its options, or context_timeout_enabled=true in its URL")
	switch c := client.(type) {
	case *redis.Client:
		if !c.Options().ContextTimeoutEnabled {
			return errDeadlines
		}
		return nil
	case *redis.ClusterClient:
		if !c.Options().ContextTimeoutEnabled {
			return errDeadlines
		}
		if c.Options().ReadOnly {
			return errors.New("redisstore: the client would read stale records from replicas: unset ReadOnly, RouteByLatency and RouteRandomly")
		}
		return nil
	}
	// A Ring, for one, moves keys to another server when theirs is down.
	return fmt.Errorf("redisstore: the client is a %T: use a *redis.Client or a *redis.ClusterClient", client)
}
