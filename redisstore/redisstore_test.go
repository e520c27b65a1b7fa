package redisstore_test

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"net"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/lambdaidem/toolkit/internal/rig"
	"github.com/lambdaidem/toolkit/lambdaidem"
	"github.com/lambdaidem/toolkit/lambdaidem/store"
	"github.com/lambdaidem/toolkit/lambdaidem/store/storetest"
	"github.com/lambdaidem/toolkit/redisstore"
)

func eachEngine(t *testing.T, test func(t *testing.T, program string)) {
	for _, program := range []string{"redis-server", "valkey-server"} {
		t.Run(program, func(t *testing.T) { t.Parallel(); test(t, program) })
	}
}

func TestContract(t *testing.T) {
	for _, server := range []string{"REDIS_URL", "VALKEY_URL"} {
		t.Run(server, func(t *testing.T) { conform(t, connect(t, rig.Need(t, server))) })
	}
}

func conform(t *testing.T, client redis.UniversalClient) {
	storetest.Run(t, func(t *testing.T) store.Store {
		s, _ := open(t, client)
		return s
	})
	t.Run("DamagedValueIsAnErrorAndStays", func(t *testing.T) { damagedValueIsAnErrorAndStays(t, client) })
}

func TestStoredLayoutIsFrozen(t *testing.T) {
	client := connect(t, rig.Need(t, "REDIS_URL"))
	s, err := redisstore.New(t.Context(), client, nil)
	rig.Must(t, err)
	w := claim(rig.Name("layout"))
	mustApply(t, s, w)

	key := "lambdaidem:" + w.Record.ID
	want := "\"OWNER\" 0000000000000000001\n" + string(w.Record.Append(nil))
	if got := client.Get(t.Context(), key).Val(); got != want {
		t.Errorf("%s holds %q, want %q", key, got, want)
	}
	// The record's own times are years ago: only their distance counts.
	if ttl := client.PTTL(t.Context(), key).Val(); ttl <= 30*time.Second || ttl > time.Minute {
		t.Errorf("the claim lives for %v, want a minute", ttl)
	}
	w = next(w)
	w.Record.ExpiresAt = w.Record.UpdatedAt.Add(time.Hour)
	mustApply(t, s, w)
	if ttl := client.PTTL(t.Context(), key).Val(); ttl <= 59*time.Minute || ttl > time.Hour {
		t.Errorf("the next write lives for %v, want an hour", ttl)
	}
}

func damagedValueIsAnErrorAndStays(t *testing.T, client redis.UniversalClient) {
	ctx := t.Context()
	s, prefix := open(t, client)
	sound := claim("").Record
	stored := string(sound.Append(nil))
	for id, command := range map[string][]any{
		"empty":       {"set", ""},
		"one":         {"set", "1"},
		"cut short":   {"set", "\"OWNER\" 0000000000000000001\n" + stored[:20]},
		"other owner": {"set", "\"OTHER\" 0000000000000000001\n" + stored},
		"a list":      {"rpush", "x"},
	} {
		rig.Must(t, client.Do(ctx, command[0], prefix+id, command[1]).Err())
		client.Expire(ctx, prefix+id, time.Minute)
		before := client.Dump(ctx, prefix+id).Val()
		stranger := claim(id)
		stranger.Expect = store.Fence{Owner: "STRANGER", Version: 1}
		batch := s.Put(ctx, []store.Write{claim("{" + prefix + id + "} before"), claim(id), claim(id + " after")}) // the first two share a node
		for _, reply := range []store.Reply{s.Get(ctx, []string{id})[0], batch[1], put(t, s, stranger)} {
			if !errors.Is(reply.Err, store.ErrUnreadable) || reply.Applied {
				t.Errorf("%s: got %+v, want ErrUnreadable", id, reply)
			}
		}
		if !batch[0].Applied || !batch[2].Applied || client.Dump(ctx, prefix+id).Val() != before {
			t.Errorf("%s: the value changed, or a neighbour failed: %+v", id, batch)
		}
	}
}

func TestNewRefusesAPolicyThatEvicts(t *testing.T) {
	eachEngine(t, func(t *testing.T, program string) {
		// As on managed services, the store cannot ask CONFIG.
		client := connect(t, startServer(t, program, "--rename-command", "CONFIG", "ADMINCONFIG").url())
		for _, policy := range []string{"allkeys-lru", "allkeys-lfu", "allkeys-random", "volatile-lru", "volatile-lfu", "volatile-random", "volatile-ttl"} {
			rig.Must(t, client.Do(t.Context(), "adminconfig", "set", "maxmemory-policy", policy).Err())
			_, err := redisstore.New(t.Context(), client, nil)
			wantError(t, err, policy+", which can drop a record")
		}
	})
}

func TestAServerThatWithholdsItsPolicyIsRefusedUnlessVouchedFor(t *testing.T) {
	for _, config := range [][]string{{"--rename-command", "INFO", ""}, {"--user", "default", "on", "nopass", "~*", "+@all", "-info"}} {
		var log bytes.Buffer
		client := connect(t, startServer(t, "redis-server", config...).url())
		_, err := redisstore.New(t.Context(), client, nil)
		wantError(t, err, "set Options.AssumeNoEviction")
		s, err := redisstore.New(t.Context(), client, &redisstore.Options{AssumeNoEviction: true, Logger: slog.New(slog.NewTextHandler(&log, nil))})
		rig.Must(t, err)
		mustApply(t, s, claim("a"))
		if !strings.Contains(log.String(), "make sure that it is noeviction") {
			t.Errorf("%v: the log is %q, want a warning", config, &log)
		}
	}
}

func TestNewRefusesAnUnsafeClient(t *testing.T) {
	addrs := []string{startServer(t, "redis-server", "--requirepass", "right").addr}
	for _, c := range []struct {
		client redis.UniversalClient
		fix    string
	}{
		{nil, "use a *redis.Client"},
		{redis.NewRing(&redis.RingOptions{ContextTimeoutEnabled: true}), "use a *redis.Client"},
		{redis.NewClient(&redis.Options{Addr: addrs[0]}), "set ContextTimeoutEnabled"},
		{redis.NewClusterClient(&redis.ClusterOptions{Addrs: addrs}), "set ContextTimeoutEnabled"},
		{redis.NewClusterClient(&redis.ClusterOptions{Addrs: addrs, ContextTimeoutEnabled: true, RouteRandomly: true}), "unset ReadOnly"},
		{redis.NewClient(&redis.Options{Addr: addrs[0], ContextTimeoutEnabled: true}), "user name and password"},
		{redis.NewClient(&redis.Options{Addr: addrs[0], ContextTimeoutEnabled: true, Password: "wrong"}), "user name and password"},
	} {
		_, err := redisstore.New(t.Context(), c.client, nil)
		wantError(t, err, c.fix)
		if c.client != nil {
			c.client.Close()
		}
	}
}

func TestErrorsNameTheirFix(t *testing.T) {
	eachEngine(t, func(t *testing.T, program string) {
		url := startServer(t, program).url()
		admin := connect(t, url)
		do := func(args ...any) { t.Helper(); rig.Must(t, admin.Do(t.Context(), args...).Err()) }
		do("acl", "setuser", "app", "on", ">secret", "~test_*", "+info", "+get", "+getrange", "+set", "+eval")
		s, _ := open(t, connect(t, url, func(o *redis.Options) { o.Username, o.Password = "app", "secret" }))
		w := claim("a")
		mustApply(t, s, w)
		w = next(w)
		mustApply(t, s, w)

		want := func(permanent bool, fix string) {
			t.Helper()
			err := put(t, s, next(w)).Err
			wantError(t, err, fix)
			if store.IsPermanent(err) != permanent {
				t.Errorf("%v: want permanent = %v", err, permanent)
			}
		}
		for _, command := range []string{"getrange", "set", "eval"} {
			do("acl", "setuser", "app", "-"+command)
			want(true, "permission denied")
			do("acl", "setuser", "app", "+"+command)
		}
		do("config", "set", "maxmemory", 1)
		want(false, "raise maxmemory")
		do("config", "set", "maxmemory", 0)
		do("replicaof", "127.0.0.1", port(rig.FreeAddr(t)))
		want(false, "connect to the primary")
	})
}

// wire counts a client's turns to speak, and can lose a reply.
type wire struct {
	net.Conn
	turns *atomic.Int64
	lose  *atomic.Bool
	spoke bool
}

func (w *wire) Write(p []byte) (int, error) {
	if !w.spoke {
		w.turns.Add(1)
	}
	w.spoke = true
	return w.Conn.Write(p)
}

func (w *wire) Read(p []byte) (int, error) {
	n, err := w.Conn.Read(p)
	if w.spoke = false; w.lose.Swap(false) {
		w.Close()
		return 0, io.EOF
	}
	return n, err
}

func tapped(turns *atomic.Int64, lose *atomic.Bool) func(*redis.Options) {
	return func(o *redis.Options) {
		o.Dialer = func(ctx context.Context, network, addr string) (net.Conn, error) {
			conn, err := new(net.Dialer).DialContext(ctx, network, addr)
			return &wire{Conn: conn, turns: turns, lose: lose}, err
		}
	}
}

func TestBatchIsOneRoundTripEvenWithoutCachedScripts(t *testing.T) {
	var turns atomic.Int64
	url := startServer(t, "redis-server").url()
	s, _ := open(t, connect(t, url, tapped(&turns, new(atomic.Bool))))
	var writes []store.Write
	for i := range 100 {
		writes = append(writes, claim(fmt.Sprint(i)))
	}
	mustApply(t, s, writes...)
	for i := range 50 {
		writes[i] = next(writes[i])
	}
	rig.Must(t, connect(t, url).ScriptFlush(t.Context()).Err())

	turns.Store(0)
	for i, reply := range s.Put(t.Context(), writes) {
		if reply.Applied != (i < 50) || (reply.Record == nil) != reply.Applied {
			t.Fatalf("write %d: %+v", i, reply)
		}
	}
	if turns.Load() != 1 {
		t.Errorf("%d round trips, want 1", turns.Load())
	}
}

func TestLostReplyIsAnErrorAndIsNotResent(t *testing.T) {
	var lose atomic.Bool
	s, _ := open(t, connect(t, rig.Need(t, "REDIS_URL"), tapped(new(atomic.Int64), &lose)))
	mustApply(t, s, claim("warm"))
	lose.Store(true)
	if reply := put(t, s, claim("a")); reply.Err == nil || store.IsPermanent(reply.Err) {
		t.Errorf("got %+v, want a passing error", reply)
	}
	if reply := put(t, s, claim("a")); reply.Record == nil {
		t.Errorf("got %+v, want the first copy", reply)
	}
}

func TestDeadlineEndsACallToAHungServer(t *testing.T) {
	url := startServer(t, "redis-server").url()
	s, _ := open(t, connect(t, url, func(o *redis.Options) { o.ReadTimeout = time.Hour }))
	rig.Must(t, connect(t, url).ClientPause(t.Context(), time.Hour).Err())
	for _, call := range []func(context.Context) []store.Reply{
		func(ctx context.Context) []store.Reply { return s.Put(ctx, []store.Write{claim("a")}) },
		func(ctx context.Context) []store.Reply { return s.Get(ctx, []string{"a"}) },
	} {
		ctx, cancel := context.WithTimeout(t.Context(), 50*time.Millisecond)
		if reply := call(ctx)[0]; reply.Err == nil || store.IsPermanent(reply.Err) {
			t.Errorf("got %+v, want a passing error", reply)
		}
		cancel()
	}
}

func TestRestartLosesNoAcknowledgedWork(t *testing.T) {
	eachEngine(t, func(t *testing.T, program string) {
		if n := repeatsAfterRestart(t, program, "--appendonly", "yes", "--appendfsync", "always"); n > 0 {
			t.Errorf("%d keys ran again", n)
		}
	})
}

func TestRestartWithoutPersistenceForgets(t *testing.T) {
	if repeatsAfterRestart(t, "redis-server") == 0 {
		t.Error("no key ran again, so the run cannot see a loss")
	}
}

// repeatsAfterRestart kills the server three times while eight workers deliver
// keys, then delivers every acknowledged key again and counts those that run.
func repeatsAfterRestart(t *testing.T, program string, config ...string) (repeats int) {
	srv := startServer(t, program, config...)
	s, _ := open(t, connect(t, srv.url()))
	g := guard(t, s)

	var acknowledged atomic.Int64
	var stop atomic.Bool
	var workers sync.WaitGroup
	done := make([][]string, 8)
	for w := range done {
		workers.Go(func() {
			for i := 0; !stop.Load() && t.Context().Err() == nil; i++ {
				key := fmt.Sprint(w, "/", i)
				if _, err := lambdaidem.Do(t.Context(), g, key, nil, func(context.Context) (string, error) { return key, nil }); err == nil {
					done[w] = append(done[w], key)
					acknowledged.Add(1)
				}
			}
		})
	}
	for round := range 4 {
		if round > 0 {
			srv.kill()
			srv.start(t)
		}
		goal := acknowledged.Load() + 100
		eventually(t, "work goes on", func() bool { return acknowledged.Load() >= goal })
	}
	stop.Store(true)
	workers.Wait()

	for _, keys := range done {
		for _, key := range keys {
			got, err := lambdaidem.Do(t.Context(), g, key, nil, func(context.Context) (string, error) { repeats++; return key, nil })
			if err != nil && len(config) > 0 || err == nil && got != key {
				t.Errorf("%s: got %q, %v", key, got, err)
			}
		}
	}
	t.Logf("%d of %d acknowledged keys ran again", repeats, acknowledged.Load())
	return repeats
}
