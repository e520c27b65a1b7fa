// Package redisstore keeps a guard's records in Redis 7.0 or later, or in Valkey:
// on one server or in a cluster.
//
// A record is as durable as the server makes it. Replication is asynchronous, so
// a failover can forget the latest claims and completions, and their work can
// then run again; min-replicas-to-write limits what a cut-off primary goes on taking.
// A restart loses nothing with appendfsync always, about a second after a power cut
// with everysec, and all since the last snapshot without the append-only file. A full
// server refuses every claim, even a duplicate's.
//
// There is no staging: a handler's own writes cannot commit with its record.
package redisstore

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/lambdaidem/toolkit/lambdaidem/store"
)

// Options sets up a Store. Nil means all the defaults.
type Options struct {
	// Prefix comes before the record's ID in every key. The default is "lambdaidem:".
	Prefix string
	// AssumeNoEviction accepts a server that will not tell its maxmemory-policy. If it
	// does evict, work runs twice. The default is to refuse it.
	AssumeNoEviction bool
	// Logger gets the warning that the policy is assumed. The default
	// is [slog.Default].
	Logger *slog.Logger
}

// Store is a store on Redis or Valkey. It is safe for concurrent use.
type Store struct {
	client redis.UniversalClient
	prefix string

	assumeNoEviction bool
	policy           atomic.Pointer[policy]
	suspect          atomic.Bool // the pooled connections may be dead
	probing          sync.Mutex
}

// New returns a store on client, a [*redis.Client] or a [*redis.ClusterClient],
// which stays the caller's to close.
//
// It fails, naming the fix, if the client is of another kind, lacks
// ContextTimeoutEnabled or reads from replicas, or if a primary cannot be
// reached or does not show that its maxmemory-policy is noeviction. Replicas are not
// checked. An ACL user needs +get +getrange +set +eval on the store's keys, and +info.
//
// The store reads the policy again before a claim, once in 10 seconds. While it
// evicts, claims are refused; replays, steps and completions go on.
func New(ctx context.Context, client redis.UniversalClient, o *Options) (*Store, error) {
	o = cmp.Or(o, &Options{})
	if err := check(client); err != nil {
		return nil, err
	}
	s := &Store{client: client, prefix: cmp.Or(o.Prefix, "lambdaidem:"), assumeNoEviction: o.AssumeNoEviction}
	switch refusal, err := s.readPolicy(ctx, cmp.Or(o.Logger, slog.Default())); {
	case refusal != nil:
		return nil, refusal
	case err != nil:
		return nil, explain(err)
	}
	s.policy.Store(&policy{until: time.Now().Add(policyLife)})
	return s, nil
}

// replaceScript takes the new value, its milliseconds to live and the heading of
// the fence. Like SET with NX and GET, it returns nil if it wrote and otherwise
// what is stored; for nothing, that is 0.
//
// It touches one key, as a cluster needs. It is sent whole each time, so a server
// that has lost its script cache costs no second round trip.
const replaceScript = `local head, fence = redis.call('GETRANGE', KEYS[1], 0, #ARGV[3] - 1), ARGV[3]
if head:sub(1, -21) ~= fence:sub(1, -21) or head:sub(-20) > fence:sub(-20) then return redis.call('GET', KEYS[1]) or 0 end
redis.call('SET', KEYS[1], ARGV[1], 'PX', ARGV[2])`

// heading is the first line of a value, which repeats what a fence compares. It
// ends in a version of fixed width, which can be compared as text.
func heading(f store.Fence) []byte { return fmt.Appendf(nil, "%+q %019d\n", f.Owner, f.Version) }

// Get implements [store.Store] with one pipeline.
func (s *Store) Get(ctx context.Context, ids []string) []store.Reply {
	return s.send(ctx, len(ids), store.Reply{}, func(i int) (string, []any) {
		return ids[i], []any{"get", s.prefix + ids[i]}
	})
}

// Put implements [store.Store] with one pipeline. A key lives for as long after
// it is written as ExpiresAt is after UpdatedAt, so the server's clock need not
// agree with the guard's.
func (s *Store) Put(ctx context.Context, writes []store.Write) []store.Reply {
	var refusal error
	if slices.ContainsFunc(writes, isClaim) {
		refusal = s.evicts(ctx)
	}
	replies := s.send(ctx, len(writes), store.Reply{Applied: true}, func(i int) (string, []any) {
		r, fence := &writes[i].Record, writes[i].Expect
		if refusal != nil && isClaim(writes[i]) { // a record that is still there can be replayed
			return r.ID, []any{"get", s.prefix + r.ID}
		}
		key, value, life := s.prefix+r.ID, r.Append(heading(r.Fence())), max(r.ExpiresAt.UnixMilli()-r.UpdatedAt.UnixMilli(), 1)
		if fence == (store.Fence{}) {
			return r.ID, []any{"set", key, value, "px", life, "nx", "get"}
		}
		return r.ID, []any{"eval", replaceScript, 1, key, value, life, heading(fence)}
	})
	for i, w := range writes {
		if refusal != nil && isClaim(w) && replies[i].Err == nil && (replies[i].Record == nil || w.Expect.Admits(replies[i].Record)) {
			replies[i] = store.Reply{Err: refusal}
		}
	}
	return replies
}

// request is a command about one record.
type request struct {
	*redis.Cmd
	id string
}

// NoRetry turns off the client's retries, since the guard has its own. A
// cluster's redirections are still followed.
func (request) NoRetry() bool { return true }

// send runs n commands in one pipeline. onNil is what a nil from the server means.
func (s *Store) send(ctx context.Context, n int, onNil store.Reply, command func(int) (id string, args []any)) []store.Reply {
	s.dropDeadConnections(ctx)
	pipe, requests := s.client.Pipeline(), make([]request, n)
	for i := range requests {
		id, args := command(i)
		requests[i] = request{redis.NewCmd(ctx, args...), id}
		_ = pipe.Process(ctx, &requests[i]) // it only queues
	}
	_, failure := pipe.Exec(ctx)
	replies := make([]store.Reply, n)
	for i, r := range requests {
		value, err := r.Result()
		switch value := value.(type) {
		case string:
			replies[i].Record, replies[i].Err = decode(r.id, []byte(value))
		case int64: // the script found no record
		default:
			if errors.Is(err, redis.Nil) {
				replies[i] = onNil
			} else { // a hook that stops a pipeline may leave its commands blank
				s.note(err)
				replies[i].Err = explain(cmp.Or(err, failure, errors.New("no reply")))
			}
		}
	}
	// A primary may have died. When a deadline ends the try, the client does not
	// look for the successor by itself.
	if cluster, ok := s.client.(*redis.ClusterClient); ok && slices.ContainsFunc(replies, store.Reply.Retryable) {
		cluster.ReloadState(ctx)
	}
	return replies
}

func decode(id string, value []byte) (*store.Record, error) {
	_, stored, _ := bytes.Cut(value, []byte("\n"))
	r, err := store.Decode(id, stored)
	if err != nil {
		return nil, err
	}
	// The script compares headings as text, so only the exact one gives the fence.
	var f store.Fence
	if bytes.HasPrefix(value, heading(r.Fence())) {
		f = r.Fence()
	}
	if err := r.Matches(f); err != nil {
		return nil, err
	}
	return r, nil
}
