package redisstore_test

import (
	"context"
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/lambdaidem/toolkit/internal/rig"
	"github.com/lambdaidem/toolkit/lambdaidem/store"
	"github.com/lambdaidem/toolkit/redisstore"
)

// startNode starts a node and introduces it to the others.
func startNode(t *testing.T, others []*redis.Client) *redis.Client {
	bus := port(rig.FreeAddr(t))
	srv := startServer(t, "redis-server", "--cluster-enabled", "yes", "--cluster-port", bus, "--repl-diskless-sync-delay", "0")
	node := connect(t, srv.url())
	rig.Must(t, node.Do(t.Context(), "cluster", "set-config-epoch", len(others)+1).Err())
	for _, other := range others {
		rig.Must(t, other.Do(t.Context(), "cluster", "meet", "127.0.0.1", port(srv.addr), bus).Err())
	}
	return node
}

// startCluster starts three primaries, which share the slots in order.
func startCluster(t *testing.T) (client *redis.ClusterClient, nodes []*redis.Client) {
	ctx := t.Context()
	for i := range 3 {
		nodes = append(nodes, startNode(t, nodes))
		rig.Must(t, nodes[i].ClusterAddSlotsRange(ctx, i*16384/3, (i+1)*16384/3-1).Err())
	}
	for _, node := range nodes {
		awaitSlots(t, node)
	}
	client = redis.NewClusterClient(&redis.ClusterOptions{
		Addrs: []string{nodes[0].Options().Addr}, ContextTimeoutEnabled: true,
		ClusterStateReloadInterval: time.Hour, // so that no timer makes up for a missed change
	})
	t.Cleanup(func() { client.Close() })
	return client, nodes
}

func awaitSlots(t *testing.T, node *redis.Client) {
	eventually(t, "the node knows who has each slot", func() bool {
		return strings.Contains(node.ClusterInfo(t.Context()).Val(), "cluster_state:ok")
	})
}

func TestCluster(t *testing.T) {
	t.Parallel()
	client, nodes := startCluster(t)

	t.Run("contract", func(t *testing.T) { conform(t, client) })

	t.Run("one primary that starts to evict stops new claims", func(t *testing.T) {
		s, _ := open(t, client)
		rig.Must(t, nodes[1].ConfigSet(t.Context(), "maxmemory-policy", "volatile-lru").Err())
		s.AgePolicy()
		wantError(t, put(t, s, claim("a")).Err, nodes[1].Options().Addr+" has maxmemory-policy volatile-lru")
		rig.Must(t, nodes[1].ConfigSet(t.Context(), "maxmemory-policy", "noeviction").Err())
		mustApply(t, s, claim("a"))
	})

	t.Run("a batch spans the nodes", func(t *testing.T) {
		s, prefix := open(t, client)
		var writes []store.Write
		for i := range 100 {
			writes = append(writes, claim(fmt.Sprint(i)))
		}
		mustApply(t, s, writes...)
		for i, node := range nodes {
			if len(node.Keys(t.Context(), prefix+"*").Val()) == 0 {
				t.Errorf("node %d holds no record", i)
			}
		}
	})

	t.Run("a record is followed while its slot moves", func(t *testing.T) {
		ctx := t.Context()
		s, prefix := open(t, client)
		w := claim("{move}")
		key := prefix + w.Record.ID
		slot := nodes[0].ClusterKeySlot(ctx, key).Val()
		from, to := nodes[slot*3/16384], nodes[(slot*3/16384+1)%3]
		step := func(node *redis.Client, args ...any) {
			t.Helper()
			rig.Must(t, node.Do(ctx, args...).Err())
			if reply := put(t, s, claim(w.Record.ID)); reply.Record.Fence() != w.Record.Fence() {
				t.Fatalf("after %v a second claim got %+v", args, reply)
			}
			w = next(w)
			mustApply(t, s, w)
			if reply := s.Get(ctx, []string{w.Record.ID})[0]; reply.Record.Fence() != w.Record.Fence() {
				t.Fatalf("after %v a read got %+v", args, reply)
			}
		}
		mustApply(t, s, w)
		step(to, "cluster", "setslot", slot, "importing", from.ClusterMyID(ctx).Val())
		step(from, "cluster", "setslot", slot, "migrating", to.ClusterMyID(ctx).Val())
		migrate := []any{"migrate", "127.0.0.1", port(to.Options().Addr), "", 0, 5000, "keys"}
		for _, key := range from.ClusterGetKeysInSlot(ctx, int(slot), 1000).Val() {
			migrate = append(migrate, key)
		}
		step(from, migrate...)
		rig.Must(t, to.Do(ctx, "cluster", "setslot", slot, "node", to.ClusterMyID(ctx).Val()).Err())
		step(from, "cluster", "setslot", slot, "node", to.ClusterMyID(ctx).Val())
	})

	t.Run("a plain client is told to be a cluster client", func(t *testing.T) {
		s, _ := open(t, nodes[0])
		wantError(t, put(t, s, claim("{a}")).Err, "redis.ClusterClient") // slot 15495
	})

	t.Run("one node that evicts is refused", func(t *testing.T) {
		rig.Must(t, nodes[2].ConfigSet(t.Context(), "maxmemory-policy", "volatile-lru").Err())
		_, err := redisstore.New(t.Context(), client, nil)
		wantError(t, err, nodes[2].Options().Addr+" has maxmemory-policy volatile-lru")
		rig.Must(t, nodes[2].ConfigSet(t.Context(), "maxmemory-policy", "noeviction").Err())
	})

	t.Run("a replica takes the place of a dead primary", func(t *testing.T) {
		ctx := t.Context()
		s, prefix := open(t, client)
		w := claim("{b}") // slot 3300
		mustApply(t, s, w)
		replica := startNode(t, nodes)
		awaitSlots(t, replica)
		rig.Must(t, replica.ClusterReplicate(ctx, nodes[0].ClusterMyID(ctx).Val()).Err())
		eventually(t, "the replica has the record", func() bool { return len(replica.Keys(ctx, prefix+"*").Val()) == 1 })
		for _, node := range nodes[1:] { // or they would not heed it when it takes over
			eventually(t, "the others know the replica", func() bool {
				replicas, _ := node.Do(ctx, "cluster", "replicas", nodes[0].ClusterMyID(ctx).Val()).Slice()
				return len(replicas) == 1
			})
		}
		_ = nodes[0].ShutdownNoSave(ctx).Err() // it dies without a reply
		rig.Must(t, replica.Do(ctx, "cluster", "failover", "takeover").Err())
		eventually(t, "the store finds the new primary", func() bool {
			ctx, cancel := context.WithTimeout(ctx, 250*time.Millisecond) // the guard's shortest try
			defer cancel()
			return s.Put(ctx, []store.Write{next(w)})[0].Applied
		})
	})
}
