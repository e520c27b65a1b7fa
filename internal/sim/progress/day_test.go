package progress

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"math/rand/v2"
	"slices"
	"strconv"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/aws/aws-lambda-go/events"
	"github.com/aws/aws-lambda-go/lambdacontext"

	"github.com/lambdaidem/toolkit/lambdaidem"
	"github.com/lambdaidem/toolkit/memstore"
)

const maxReceives = 5

// kind is what a message does to its handler.
type kind string

const (
	good      kind = ""
	fails     kind = "fails"
	failsLate kind = "fails after half the timeout"
	hangs     kind = "hangs until its context ends"
	ignores   kind = "hangs until Lambda's timeout"
	kills     kind = "kills the process"
	throttled kind = "has a throttled key"
)

type message struct {
	kind  kind
	group string // empty on a standard queue

	id                        string
	receives, runs            int
	acknowledged, notRecorded bool
	firstRunAfter             time.Duration // the day began
}

// day is some batches that arrive at a steady rate. Each is redelivered, less what was acknowledged,
// after the visibility timeout that AWS advises.
type day struct {
	batches     [][]*message
	every       time.Duration
	timeout     time.Duration
	capacity    float64
	concurrency int
	hold        bool
	unguarded   bool // the function has no library, and makes one write for each message
	seed        uint64

	began time.Time
	table *table
	mu    sync.Mutex // guards idle and the messages
	idle  []*lambdaidem.Guard
	byID  map[string]*message
}

// invocation is cut off when it dies, since a goroutine cannot be killed.
type invocation struct {
	life context.Context
	kill context.CancelFunc
}

type invocationKey struct{}

func invocationOf(ctx context.Context) invocation { return ctx.Value(invocationKey{}).(invocation) }
func (i invocation) dead() bool                   { return i.life.Err() != nil }

func (d *day) run(t *testing.T) {
	synctest.Test(t, func(*testing.T) {
		d.table = &table{records: memstore.New(), capacity: d.capacity, hot: map[string]bool{}, dice: rand.New(rand.NewPCG(d.seed, 0))}
		d.began, d.byID = time.Now(), map[string]*message{}
		for n, m := range slices.Concat(d.batches...) {
			m.id = strconv.Itoa(n)
			id, _ := lambdaidem.RecordID("day", "", m.id)
			d.byID[m.id], d.byID[id], d.table.hot[id] = m, m, m.kind == throttled
		}
		var queue sync.WaitGroup
		for _, batch := range d.batches {
			queue.Go(func() { d.deliver(slices.Clone(batch)) })
			time.Sleep(d.every)
		}
		queue.Wait()
	})
}

func (d *day) deliver(batch []*message) {
	for receive := 1; receive <= maxReceives && len(batch) > 0; receive++ {
		var event events.SQSEvent
		for _, m := range batch {
			m.receives = receive
			event.Records = append(event.Records, events.SQSMessage{
				MessageId: m.id, EventSourceARN: map[bool]string{false: "queue", true: "queue.fifo"}[m.group != ""],
				Attributes: map[string]string{"ApproximateReceiveCount": strconv.Itoa(receive), "MessageGroupId": m.group},
			})
		}
		visible := time.After(6 * d.timeout)
		if response, answered := d.invoke(event); answered {
			batch = slices.DeleteFunc(batch, func(m *message) bool {
				m.acknowledged = !slices.Contains(response.BatchItemFailures, events.SQSBatchItemFailure{ItemIdentifier: m.id})
				return m.acknowledged
			})
		}
		<-visible
	}
}

func (d *day) invoke(event events.SQSEvent) (_ events.SQSEventResponse, answered bool) {
	var i invocation
	i.life, i.kill = context.WithTimeout(context.Background(), d.timeout)
	defer i.kill()
	ctx := lambdacontext.NewContext(context.WithValue(i.life, invocationKey{}, i), &lambdacontext.LambdaContext{AwsRequestID: "request"})
	if d.unguarded {
		return d.withNoLibrary(ctx, event), !i.dead()
	}
	g := d.instance()
	response, err := lambdaidem.SQS(g, d.handle, &lambdaidem.SQSOptions{ReportBatchItemFailures: true, Concurrency: d.concurrency})(ctx, event)
	if !i.dead() {
		d.mu.Lock()
		defer d.mu.Unlock()
		d.idle = append(d.idle, g)
	}
	return response, err == nil && !i.dead()
}

// instance returns a warm process, or starts one.
func (d *day) instance() *lambdaidem.Guard {
	d.mu.Lock()
	defer d.mu.Unlock()
	if n := len(d.idle) - 1; n >= 0 {
		g := d.idle[n]
		d.idle = d.idle[:n]
		return g
	}
	g, err := lambdaidem.New(d.table, lambdaidem.Config{Name: "day", HoldInDoubt: d.hold, Logger: slog.New(slog.DiscardHandler),
		Observer: func(_ context.Context, report lambdaidem.Report) {
			for _, r := range report.Records {
				if r.Outcome == lambdaidem.OutcomeNotRecorded {
					d.byID[r.ID].notRecorded = true
				}
			}
		}})
	if err != nil {
		panic(err)
	}
	return g
}

func (d *day) handle(ctx context.Context, in events.SQSMessage) error {
	m, i := d.byID[in.MessageId], invocationOf(ctx)
	if m.runs++; m.runs == 1 {
		m.firstRunAfter = time.Since(d.began)
	}
	sleep(ctx, 10*time.Millisecond)
	switch m.kind {
	case good:
		return ctx.Err()
	case failsLate:
		sleep(ctx, d.timeout/2)
	case hangs:
		<-ctx.Done()
	case ignores:
		<-i.life.Done()
	case kills:
		i.kill()
	}
	return errors.New(string(m.kind))
}

// withNoLibrary makes one write for each message, as the SDK would by default: four tries, with
// random pauses of up to 1, 2 and 4 seconds.
func (d *day) withNoLibrary(ctx context.Context, event events.SQSEvent) (response events.SQSEventResponse) {
	ctx, cancel := context.WithTimeout(ctx, d.timeout-100*time.Millisecond)
	defer cancel()
	for _, in := range event.Records {
		written := false
		if d.handle(ctx, in) == nil {
			for try := 0; try < 4 && d.table.travel(ctx, 1) == nil; try++ {
				if written = d.table.spend(); written {
					break
				}
				sleep(ctx, rand.N(time.Second<<try))
			}
		}
		if !written {
			response.BatchItemFailures = append(response.BatchItemFailures, events.SQSBatchItemFailure{ItemIdentifier: in.MessageId})
		}
	}
	return response
}

// share returns the percentage of the day's messages of which is is true.
func (d *day) share(is func(*message) bool) float64 {
	all := slices.Concat(d.batches...)
	total := len(all)
	return 100 * float64(total-len(slices.DeleteFunc(all, is))) / float64(total)
}

// wantOnlyBadOnesDeadLettered allows for those that wait behind a bad one in its group.
func (d *day) wantOnlyBadOnesDeadLettered(t *testing.T) {
	t.Helper()
	for _, batch := range d.batches {
		blocked := map[string]bool{}
		for n, m := range batch {
			if want := m.kind == good && !blocked[m.group]; m.acknowledged != want {
				t.Errorf("message %d was acknowledged: %v, after %d runs, in %v", n, m.acknowledged, m.runs, d)
			}
			blocked[m.group] = blocked[m.group] || m.kind != good && m.group != ""
		}
	}
}

func (d *day) String() string {
	text := fmt.Sprintf("seed %d, timeout %v, concurrency %d, HoldInDoubt %v:", d.seed, d.timeout, d.concurrency, d.hold)
	for _, m := range d.batches[0] {
		text += fmt.Sprintf(" [%s%s]", m.group, cmp.Or(m.kind, "."))
	}
	return text
}
