package lambdaidem_test

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"sync"
	"testing"
	"time"

	"github.com/lambdaidem/toolkit/dynamostore"
	"github.com/lambdaidem/toolkit/lambdaidem"
	"github.com/lambdaidem/toolkit/lambdaidem/idemtest"
)

// Copies, impostors and keyless records across groups, with every kind of failure.
func TestRandomBulkBatchesCommitOnceAndInOrder(t *testing.T) {
	bad := 0
	for seed := range uint64(500) {
		rng := rand.New(rand.NewPCG(seed, 1))
		s := newShop(t, config{HoldInDoubt: rng.IntN(5) == 0, CacheSize: rng.IntN(2) * 10})
		n, keys := 2+rng.IntN(12), 3+rng.IntN(30)
		var messages []lambdaidem.Message[int]
		copies := map[string]int{}
		for i := range n {
			m := lambdaidem.Message[int]{Record: i, Key: fmt.Sprint("k", rng.IntN(keys)), Group: []string{"", "g", "h", "g"}[rng.IntN(4)], Payload: []byte("1"), Redelivered: rng.IntN(4) == 0}
			switch rng.IntN(12) {
			case 0:
				m.Key = ""
			case 1:
				m.Payload = []byte("2")
			}
			messages = append(messages, m)
			copies[m.Key]++
		}
		var mu sync.Mutex
		hooked := map[int]bool{}
		hook := func(_ context.Context, i int, _ error) error {
			mu.Lock()
			defer mu.Unlock()
			if hooked[i] {
				t.Errorf("seed %d: hook twice", seed)
			}
			hooked[i] = true
			return nil
		}
		o := &lambdaidem.BatchOptions[int]{BulkSize: rng.IntN(6), Concurrency: rng.IntN(4)}
		if rng.IntN(2) == 0 {
			o.OnFinal = hook
		}
		if rng.IntN(2) == 0 {
			o.DeadLetter = hook
		}
		s.store.FailConditions(idemtest.OnTable(fmt.Sprint(rng.IntN(2 * n))))
		var dice sync.Mutex
		h := lambdaidem.Bulk(s.guard, func(ctx context.Context, entries []*lambdaidem.Entry[int]) error {
			dice.Lock()
			defer dice.Unlock()
			for _, e := range entries {
				switch rng.IntN(14) {
				case 0:
					e.Fail(errBoom)
				case 1:
					e.Fail(errDeclined)
				default:
					_ = dynamostore.StageOr(ctx, errNoStock, conditionalPut(fmt.Sprint(e.Record)))
				}
			}
			return []error{errBoom, errDeclined, nil, nil, nil, nil, nil, nil}[rng.IntN(8)]
		}, o)
		for round := range 3 {
			clear(hooked)
			before := len(s.store.Committed())
			ctx, cancel := context.WithTimeout(t.Context(), 20*time.Second)
			errs := h(ctx, messages)
			cancel()
			fault := func(format string, args ...any) {
				t.Errorf("seed %d round %d: %s", seed, round, fmt.Sprintf(format, args...))
				if bad++; bad < 4 {
					for i, m := range messages {
						t.Logf("  %d %q %q %s hooked=%v %.70v", i, m.Group, m.Key, m.Payload, hooked[i], errs[i])
					}
				} else {
					t.FailNow()
				}
			}
			done, now, last := map[string]int{}, map[int]bool{}, map[string]int{}
			for at, w := range s.store.Committed() {
				var i int
				_, _ = fmt.Sscan(*w.Put.TableName, &i)
				m := messages[i]
				if _, twice := done[m.Key]; twice {
					fault("%s committed twice", m.Key)
				}
				if done[m.Key] = i; at >= before && m.Group != "" {
					if now[i] = true; i < last[m.Group] {
						fault("%d committed after %d", i, last[m.Group])
					}
					last[m.Group] = i
				}
			}
			failed := map[string]bool{}
			for i, m := range messages {
				by, ok := done[m.Key]
				if errs[i] == nil && !hooked[i] && (!ok || string(messages[by].Payload) != string(m.Payload)) {
					fault("%d acknowledged and not done", i)
				}
				if m.Group != "" && failed[m.Group] && (errs[i] == nil || now[i]) {
					fault("%d passed a failure", i)
				}
				if errors.Is(errs[i], context.DeadlineExceeded) {
					fault("%d ran out of time", i)
				}
				failed[m.Group] = failed[m.Group] || errs[i] != nil
			}
		}
	}
}
