package redisstore_test

import (
	"context"
	"testing"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/lambdaidem/toolkit/internal/rig"
	"github.com/lambdaidem/toolkit/internal/rig/storebench"
	"github.com/lambdaidem/toolkit/lambdaidem/store"
)

func BenchmarkStore(b *testing.B) {
	storebench.Run(b, func(b *testing.B) (store.Store, storebench.Bare) {
		ctx := b.Context()
		client := connect(b, startServer(b, "redis-server").url(), func(o *redis.Options) { o.ReadTimeout = time.Minute })
		each := func(ids []string, queue func(redis.Pipeliner, string)) {
			pipe := client.Pipeline()
			for _, id := range ids {
				queue(pipe, id)
			}
			_, err := pipe.Exec(ctx)
			rig.Must(b, err)
		}
		s, _ := open(b, client)
		return s, storebench.Bare{
			Write: func(ids []string, value []byte) {
				each(ids, func(pipe redis.Pipeliner, id string) { pipe.Set(ctx, id, value, time.Hour) })
			},
			Read: func(ids []string) { each(ids, func(pipe redis.Pipeliner, id string) { pipe.Get(ctx, id) }) },
		}
	})
}

func BenchmarkBulk(b *testing.B) {
	storebench.Bulk(b, func(b *testing.B) (store.Store, func(context.Context, int) error) {
		s, _ := open(b, connect(b, startServer(b, "redis-server").url()))
		return s, nil
	})
}
