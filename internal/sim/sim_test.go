package sim

import (
	"flag"
	"fmt"
	"maps"
	"runtime"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
)

const defaultSeeds = 2000

var (
	seeds   = flag.Uint64("seeds", defaultSeeds, "how many seeds to run")
	first   = flag.Uint64("first", 1, "the first seed")
	history = flag.Bool("history", false, "log the history of every seed, not only of one that fails")
)

// mustOccur keeps the simulation honest: a run that never meets one of these proves nothing about it.
var mustOccur = []string{
	"request dropped", "request hung", "request denied", "request slow", "request late", "request duplicated",
	"request resent", "request reply lost", "request reply hung", "request partly failed", "request partitioned",
	"request refusal read later", "late write applied", "late write refused", "write refused by its own copy",
	"endings shared a request", "batch larger than a window",

	"crash before a request", "crash after a request", "crash before an effect", "crash after an effect",
	"crash at a random time", "crash at the deadline", "crash before acknowledging", "caller cancelled",
	"call outlived its deadline", "process frozen", "clock skewed", "clock stepped back during a call",
	"record swept", "expired record replaced", "record forgotten", "forget refused",

	"lease renewed", "lease taken from a dead owner", "lease taken from a live owner", "handler interrupted",
	"handler panicked", "run in doubt", "rerun after an outright failure", "step replayed", "step failure replayed",
	"staged effect committed", "staged condition failed", "failure stored", "failure acknowledged",
	"answer waited for", "answer from the cache", "copy in one batch", "key in two groups", "group held back", "breaker open",

	"bulk call of several", "bulk call staged too much", "bulk call run again", "entry failed", "completed by a receipt",
	"receipt written again", "receipt sealed", "receipt sealed after a commit", "done claim renewed",
	"refunded", "refunded by a later attempt", "failure reopened", "retry refused", "record set aside",

	"outcome ran", "outcome replayed", "outcome not_recorded", "outcome released", "outcome in_progress",
	"outcome mismatch", "outcome in_doubt", "outcome lease_lost", "outcome store_error", "outcome not_started",
}

func TestSimulation(t *testing.T) {
	var next atomic.Uint64
	var mu sync.Mutex
	var runners sync.WaitGroup
	counts := map[string]int{}
	for range runtime.GOMAXPROCS(0) {
		runners.Go(func() {
			for n := next.Add(1) - 1; n < *seeds && !t.Failed(); n = next.Add(1) - 1 {
				var w *world
				synctest.Test(t, func(*testing.T) {
					w = newWorld(*first + n)
					w.run()
				})
				if len(w.violations) > 0 {
					t.Error(w)
				} else if *history {
					t.Log(w)
				}
				mu.Lock()
				for name, n := range w.counts {
					counts[name] += n
				}
				mu.Unlock()
			}
		})
	}
	runners.Wait()
	if t.Failed() {
		return
	}

	var table strings.Builder
	for _, name := range slices.Sorted(maps.Keys(counts)) {
		fmt.Fprintf(&table, "\n%12d  %s", counts[name], name)
	}
	t.Logf("%d seeds from %d, no violation:%s", *seeds, *first, &table)
	for _, name := range mustOccur {
		if counts[name] == 0 && *seeds >= defaultSeeds {
			t.Errorf("never occurred: %s", name)
		}
	}
}
