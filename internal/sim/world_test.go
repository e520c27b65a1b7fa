package sim

import (
	"context"
	"fmt"
	"strings"
	"sync"
	"time"

	"github.com/lambdaidem/toolkit/lambdaidem"
	"github.com/lambdaidem/toolkit/memstore"
)

const (
	guardName = "sim"
	maxSkew   = 30 * time.Second
	maxLease  = 45 * time.Second
	// maxDelay is well below the shortest retention. A request that outlived a whole record could
	// start it again, and no fence could tell.
	maxDelay       = time.Minute
	shortRetention = 5 * time.Minute
)

type source string

const (
	direct   source = "Do"
	standard source = "SQS"
	fifo     source = "SQS FIFO"
)

// settings differ from seed to seed. Each kind of trouble is off in some seeds, so that the others
// get the chance to go deep.
type settings struct {
	Source                 source
	Processes, Calls, Keys int

	Lease, Wait, Retention     time.Duration
	Hold, Breaker              bool
	Cache, Concurrency         int
	ReportFailures             bool
	OnFinal, DeadLetter        bool
	BulkPercent, BulkSize, Fit int // Fit is how many entries a transaction holds, or 0 for all

	FaultPercent, CrashPercent         int
	Skew, Partitions, Forgets, Retries bool
	Freezes                            bool // a handler may stop, cut off, until its record has expired
	Duel                               bool // bulk calls write their receipts often, while slow rivals take them over
}

// world is one seed's run.
type world struct {
	seed uint64
	settings
	began time.Time
	keys  map[string]*key // by record ID
	queue []*message
	tasks sync.WaitGroup // the processes, and the requests that are still on their way

	// mu guards all that changes, here and in keys, calls, runs and messages. It is never held
	// while time passes.
	mu         sync.Mutex
	calm       bool // the faults have stopped
	events     []event
	violations []string
	counts     map[string]int
}

// event is formatted only if it is printed, so its arguments must not change.
type event struct {
	at     time.Duration
	format string
	args   []any
}

func newWorld(seed uint64) *world {
	w := &world{seed: seed, began: time.Now(), keys: map[string]*key{}, counts: map[string]int{}}
	d := w.dice(forWorld)
	w.settings = settings{
		Source:    pick(d, direct, standard, fifo),
		Processes: 2 + d.IntN(3), Calls: 2 + d.IntN(3), Keys: 1 + d.IntN(4),

		Lease:     pick(d, 0, 0, 0, time.Second, 4*time.Second, 20*time.Second),
		Wait:      pick(d, 0, 0, 0, 300*time.Millisecond, 3*time.Second),
		Retention: pick(d, 14*24*time.Hour, 14*24*time.Hour, shortRetention),
		Hold:      d.percent(25), Breaker: d.percent(10),
		Cache: pick(d, 0, 0, 2), Concurrency: pick(d, 1, 2, 4),
		ReportFailures: d.percent(80), OnFinal: d.percent(50),

		FaultPercent: pick(d, 0, 5, 20, 50), CrashPercent: pick(d, 0, 3, 10),
		Skew: d.percent(40), Partitions: d.percent(40), Forgets: d.percent(30),
	}
	w.Retries, w.DeadLetter = d.percent(25), d.percent(20)
	if w.Source != direct {
		w.BulkPercent, w.BulkSize, w.Fit = pick(d, 0, 50, 50, 100), pick(d, 0, 0, 1, 2, 3), pick(d, 0, 0, 0, 1, 2)
	}
	if w.Source != direct && d.percent(2) {
		w.Processes, w.Calls, w.Keys = 2, 2, 26+d.IntN(30)
	} else if w.Duel = w.Source != direct && d.percent(10); w.Duel {
		w.Keys, w.BulkPercent, w.BulkSize, w.Fit = 4, 100, 0, 1
		w.Lease, w.Skew, w.Hold, w.FaultPercent, w.CrashPercent = 4*time.Second, true, false, 50, 0
	}
	w.Freezes = w.Retention == shortRetention && d.percent(30)
	w.fillQueue(d)
	return w
}

func (w *world) run() {
	watchdog := time.AfterFunc(24*time.Hour, func() {
		w.mu.Lock()
		defer w.mu.Unlock()
		w.violate(noKeyStuck, "the run has not ended after a day")
		panic(w.String())
	})
	defer watchdog.Stop()

	for n := range w.Processes {
		w.tasks.Go(w.newProcess(n).live)
	}
	w.tasks.Wait()

	w.locked(func() {
		w.calm = true
		w.log("the faults stop")
	})
	time.Sleep(maxLease + 2*maxSkew)
	w.newProcess(w.Processes).drain()
	w.checkEnd()
}

func (w *world) locked(do func()) {
	w.mu.Lock()
	defer w.mu.Unlock()
	do()
}

func (w *world) log(format string, args ...any) {
	w.events = append(w.events, event{time.Since(w.began), format, args})
}

func (w *world) count(name string) { w.counts[name]++ }

func (w *world) countIf(happened bool, name string) {
	if happened {
		w.count(name)
	}
}

// later runs do, under the lock, after d.
func (w *world) later(d time.Duration, do func()) {
	w.tasks.Go(func() {
		time.Sleep(d)
		w.locked(do)
	})
}

func (w *world) String() string {
	var b strings.Builder
	fmt.Fprintf(&b, "seed %d\n", w.seed)
	for _, v := range w.violations {
		fmt.Fprintf(&b, "VIOLATED %s\n", v)
	}
	fmt.Fprintf(&b, "replay: go test ./internal/sim -run TestSimulation -first %d -seeds 1 -count 50 -failfast\n%+v\n", w.seed, w.settings)
	for _, e := range w.events {
		fmt.Fprintf(&b, "%11.6f  %s\n", e.at.Seconds(), fmt.Sprintf(e.format, e.args...))
	}
	return b.String()
}

// sleep reports whether it slept for d with ctx still live.
func sleep(ctx context.Context, d time.Duration) bool {
	timer := time.NewTimer(d)
	defer timer.Stop()
	select {
	case <-timer.C:
	case <-ctx.Done():
	}
	return ctx.Err() == nil
}

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

// message is one entry of the queue. Several may have one key, and a few of those another payload.
type message struct {
	n        int
	key      *key
	payload  int
	group    int
	received int
	settled  bool // acknowledged or dead-lettered
}

func (m *message) String() string {
	return fmt.Sprintf("m%d(%s payload %d group %d)", m.n, m.key.name, m.payload, m.group)
}

var fingerprints sync.Map // of a key's name to its fingerprints

// fingerprintsOf has a guard on a sound store show them.
func fingerprintsOf(name string) (of [2][32]byte) {
	if known, ok := fingerprints.Load(name); ok {
		return known.([2][32]byte)
	}
	for payload := range of {
		g := must(lambdaidem.New(memstore.New(), lambdaidem.Config{Name: guardName}))
		must(lambdaidem.Do(context.Background(), g, name, payload, func(context.Context) (int, error) { return 0, nil }))
		of[payload] = must(g.Lookup(context.Background(), name)).Fingerprint
	}
	fingerprints.Store(name, of)
	return of
}

func (w *world) fillQueue(d dice) {
	groups := 1 + d.IntN(3)
	add := func(k *key, payload, group int) {
		w.queue = append(w.queue, &message{n: len(w.queue), key: k, payload: payload, group: group})
	}
	for n := range w.Keys {
		k := &key{n: n, name: fmt.Sprint("k", n), stages: d.percent(40) || w.Duel, hasSteps: d.percent(30)}
		w.keys[must(lambdaidem.RecordID(guardName, "", k.name))] = k
		k.hasUndo = k.hasSteps && d.percent(50)
		k.stages = k.stages || k.hasUndo
		k.fingerprints = fingerprintsOf(k.name)
		add(k, 0, d.IntN(groups))
		if d.percent(50) {
			original := pick(d, w.queue...)
			add(original.key, pick(d, 0, 0, 1), pick(d, original.group, original.group, d.IntN(groups)))
		}
	}
}

// receive picks what one call gets. Like a queue whose visibility timeout has passed, it does not
// care who else has a message, and it sometimes repeats one that was acknowledged.
func (w *world) receive(d dice) (batch []*message) {
	repeat := !w.calm && d.percent(50)
	skipped := map[int]bool{}
	for _, m := range w.queue {
		switch {
		case m.settled && !repeat:
		case w.Source == fifo && skipped[m.group]:
		case !w.calm && w.Keys <= 25 && d.percent(20):
			skipped[m.group] = true
		default:
			batch = append(batch, m)
		}
	}
	if len(batch) == 0 {
		batch = w.queue[:1:1]
	}
	if w.Source != fifo {
		d.Shuffle(len(batch), func(i, j int) { batch[i], batch[j] = batch[j], batch[i] })
	}
	if w.Source == direct {
		batch = batch[:1]
	}
	for _, m := range batch {
		m.received++
	}
	return batch
}
