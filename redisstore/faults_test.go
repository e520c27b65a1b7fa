package redisstore_test

import (
	"context"
	"errors"
	"log/slog"
	"sync"
	"testing"
	"time"

	"github.com/aws/aws-lambda-go/lambdacontext"
	"github.com/redis/go-redis/v9"

	"github.com/lambdaidem/toolkit/internal/rig"
	"github.com/lambdaidem/toolkit/internal/rig/faultproxy"
	"github.com/lambdaidem/toolkit/lambdaidem"
	"github.com/lambdaidem/toolkit/lambdaidem/store"
)

func guard(t *testing.T, s store.Store) *lambdaidem.Guard {
	g, err := lambdaidem.New(s, lambdaidem.Config{Name: "test", Logger: slog.New(slog.DiscardHandler)})
	rig.Must(t, err)
	return g
}

// runs reports whether a delivery of key ran its handler, which calls during.
func runs(ctx context.Context, g *lambdaidem.Guard, key string, during func()) (ran bool, err error) {
	_, err = lambdaidem.Do(ctx, g, key, nil, func(context.Context) (int, error) {
		if ran = true; during != nil {
			during()
		}
		return 1, nil
	})
	return ran, err
}

func TestASwitchToEvictionStopsNewWorkUntilItIsUndone(t *testing.T) {
	eachEngine(t, func(t *testing.T, program string) {
		client := connect(t, startServer(t, program).url())
		s, _ := open(t, client)
		g := guard(t, s)
		_, err := runs(t.Context(), g, "old", func() {
			rig.Must(t, client.ConfigSet(t.Context(), "maxmemory-policy", "allkeys-lru").Err())
			s.AgePolicy()
			ran, err := runs(t.Context(), g, "new", nil)
			if wantError(t, err, "allkeys-lru, which can drop a record"); ran || !errors.Is(err, lambdaidem.ErrStore) {
				t.Errorf("new work: ran = %v, %v", ran, err)
			}
		})
		rig.Must(t, err)
		if ran, err := runs(t.Context(), g, "old", nil); ran || err != nil {
			t.Errorf("work that was under way is not replayed: ran = %v, %v", ran, err)
		}

		rig.Must(t, client.ConfigSet(t.Context(), "maxmemory-policy", "noeviction").Err())
		if ran, err := runs(t.Context(), g, "new", nil); !ran || err != nil {
			t.Errorf("once fixed: ran = %v, %v", ran, err)
		}
	})
}

func TestTheFirstInvocationSucceedsWithEveryPooledConnectionDead(t *testing.T) {
	for name, due := range map[string]bool{"soon after use": false, "with the policy due": true} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			link := faultproxy.StartLink(t, startServer(t, "redis-server").addr)
			client := connect(t, "redis://"+link.Addr, func(o *redis.Options) { o.PoolSize = 20 })
			s, _ := open(t, client)
			for link.Connections() < 20 {
				var warming sync.WaitGroup
				for range 25 {
					warming.Go(func() {
						_, _ = client.Pipelined(t.Context(), func(p redis.Pipeliner) error { return p.Do(t.Context(), "blpop", "nothing", 0.1).Err() })
					})
				}
				warming.Wait()
			}
			if link.Silence(); due {
				s.AgePolicy()
			}

			ctx, cancel := context.WithTimeout(lambdacontext.NewContext(t.Context(), &lambdacontext.LambdaContext{}), 3*time.Second)
			defer cancel()
			if ran, err := runs(ctx, guard(t, s), "k", nil); !ran || err != nil {
				t.Errorf("ran = %v, %v", ran, err)
			}
			if ran, err := runs(t.Context(), guard(t, s), "k", nil); ran || err != nil {
				t.Errorf("its duplicate: ran = %v, %v", ran, err)
			}
		})
	}
}
