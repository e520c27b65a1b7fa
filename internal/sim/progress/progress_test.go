package progress

import (
	"flag"
	"fmt"
	"math/rand/v2"
	"testing"
	"time"
)

var seeds = flag.Uint64("seeds", 400, "how many mixed batches to try")

func batchOf(n int, bad map[int]kind) []*message {
	batch := make([]*message, n)
	for i := range batch {
		batch[i] = &message{kind: bad[i]}
	}
	return batch
}

func TestOneBadMessageTakesNoOtherWithIt(t *testing.T) {
	for _, bad := range []kind{fails, failsLate, hangs, ignores, kills, throttled} {
		t.Run(string(bad), func(t *testing.T) {
			for _, timeout := range []time.Duration{3 * time.Second, 30 * time.Second} {
				for _, concurrency := range []int{1, 4, 10} {
					for place := range 10 {
						d := day{batches: [][]*message{batchOf(10, map[int]kind{place: bad})}, timeout: timeout, concurrency: concurrency}
						d.run(t)
						d.wantOnlyBadOnesDeadLettered(t)
					}
				}
			}
		})
	}
}

// Neither may cost its neighbours anything, not even a receive.
func TestASlowFailureOrAHotKeyDoesNotSetThePace(t *testing.T) {
	for _, bad := range []kind{failsLate, throttled} {
		for _, hold := range []bool{false, true} { // with it, keys are claimed one by one
			d := day{batches: [][]*message{batchOf(10, map[int]kind{0: bad})}, timeout: 3 * time.Second, hold: hold}
			d.run(t)
			for n, m := range d.batches[0][1:] {
				if m.receives != 1 || m.firstRunAfter > d.timeout/2+time.Second/2 || bad == throttled && m.firstRunAfter > time.Second/2 {
					t.Errorf("message %d took %d receives, and first ran after %v, in %v", n+1, m.receives, m.firstRunAfter, &d)
				}
			}
		}
	}
}

// The first death blames all that were claimed, and the second only the killer.
func TestAKillersNeighboursHaveRunByTheThirdReceive(t *testing.T) {
	d := day{batches: [][]*message{batchOf(10, map[int]kind{0: kills})}, timeout: 3 * time.Second}
	d.run(t)
	for n, m := range d.batches[0][1:] {
		if visibility := 6 * d.timeout; m.runs != 1 || m.firstRunAfter >= 3*visibility {
			t.Errorf("message %d took %v to run, and ran %d times", n+1, m.firstRunAfter, m.runs)
		}
	}
}

func TestBadMessagesTogetherTakeNoGoodOneWithThem(t *testing.T) {
	for seed := uint64(1); seed <= *seeds && !t.Failed(); seed++ {
		dice := rand.New(rand.NewPCG(seed, 1))
		// A hang or a death can take a whole receive from the rest, and there are only five.
		bad := map[int]kind{dice.IntN(10): []kind{failsLate, hangs, ignores, kills}[dice.IntN(4)], dice.IntN(10): fails}
		bad[dice.IntN(10)] = []kind{fails, failsLate, hangs, throttled}[dice.IntN(4)]
		d := day{
			batches: [][]*message{batchOf(10, bad)}, seed: seed,
			timeout: []time.Duration{3 * time.Second, 30 * time.Second}[dice.IntN(2)], concurrency: []int{1, 1, 4, 10}[dice.IntN(4)],
		}
		if groups := dice.IntN(5); groups > 1 {
			for _, m := range d.batches[0] {
				m.group = fmt.Sprint("g", dice.IntN(groups))
			}
		}
		// With several workers, those that die beside a killer are rightly held.
		d.hold = d.concurrency == 1 && dice.IntN(4) == 0
		d.run(t)
		d.wantOnlyBadOnesDeadLettered(t)
	}
}

// shortage is a minute of 50 messages a second, on a table with that percentage of the 100 write
// units a second that the guard needs for them.
func shortage(percent float64, batchSize, concurrency int) *day {
	d := &day{timeout: 3 * time.Second, capacity: percent, concurrency: concurrency, every: time.Duration(batchSize) * time.Second / 50}
	for range 60 * 50 / batchSize {
		d.batches = append(d.batches, batchOf(batchSize, nil))
	}
	return d
}

func TestMostMessagesGetThroughATableThatIsShortOfCapacity(t *testing.T) {
	// The guard's jitter cannot be seeded. At 50% it moves one minute's figures by a tenth,
	// so those are the mean of several.
	for _, load := range []struct{ percent, minutes float64 }{{50, 4}, {75, 1}, {90, 1}} {
		for _, c := range []struct{ batch, concurrency int }{{10, 1}, {10, 10}, {1, 1}} {
			acknowledged := func(m *message) bool { return m.acknowledged }
			var through, unrecorded, requests float64
			for range int(load.minutes) {
				d := shortage(load.percent, c.batch, c.concurrency)
				d.run(t)
				through += d.share(acknowledged) / load.minutes
				unrecorded += 100 * d.share(func(m *message) bool { return m.notRecorded }) / d.share(acknowledged) / load.minutes
				requests += float64(d.table.requests) / 3000 / load.minutes
				if d.share(func(m *message) bool { return m.runs > 1 }) > 0 {
					t.Error("some messages ran twice")
				}
			}
			bare := shortage(load.percent, c.batch, c.concurrency)
			bare.unguarded = true
			bare.run(t)
			t.Logf("%.0f%% of capacity, batches of %d, concurrency %d: %.1f%% acknowledged, %.1f%% of them unrecorded, %.1f requests a message; with no library %.1f%% and %.1f",
				load.percent, c.batch, c.concurrency, through, unrecorded, requests, bare.share(acknowledged), float64(bare.table.requests)/3000)
			if through < 85 || unrecorded >= 2 || requests > 6 {
				t.Error("want 85% or more, under 2% unrecorded, and at most 6 requests")
			}
		}
	}
}
