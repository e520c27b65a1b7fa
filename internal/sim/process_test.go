package sim

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"slices"
	"strconv"
	"time"

	"github.com/aws/aws-lambda-go/events"
	"github.com/aws/aws-lambda-go/lambdacontext"

	"github.com/lambdaidem/toolkit/lambdaidem"
)

// process is one Lambda instance, which is replaced when it crashes.
type process struct {
	*world
	n     int
	guard *lambdaidem.Guard

	skew, stepBack  time.Duration
	stepAt          time.Time
	cutFrom, cutTo  time.Time // when it cannot reach the store
	cutHangs        bool
	killsAtDeadline bool // false as on Managed Instances
}

func (w *world) newProcess(n int) *process {
	d := w.dice(forProcess, n)
	p := &process{world: w, n: n, killsAtDeadline: d.percent(50), cutHangs: d.percent(50)}
	if w.Skew {
		p.skew = d.upTo(2*maxSkew) - maxSkew
		if d.percent(50) {
			p.stepBack, p.stepAt = d.upTo(p.skew+maxSkew), w.began.Add(d.upTo(pick(d, time.Second, time.Minute)))
		}
	}
	if w.Partitions && d.percent(60) {
		p.cutFrom = w.began.Add(d.upTo(pick(d, 100*time.Millisecond, 5*time.Second, time.Minute)))
		p.cutTo = p.cutFrom.Add(d.upTo(pick(d, 10*time.Second, 100*time.Second)))
	}
	w.locked(func() {
		w.countIf(p.skew != 0, "clock skewed")
		w.log("p%d: skew %v, steps back %v", n, p.skew, p.stepBack)
	})
	p.start()
	return p
}

func (p *process) now() time.Time {
	now := time.Now()
	if now.Before(p.stepAt) {
		return now.Add(p.skew)
	}
	return now.Add(p.skew - p.stepBack)
}

func (p *process) start() {
	config := lambdaidem.Config{
		Name: guardName, Lease: p.Lease, Wait: p.Wait, Retention: p.Retention, HoldInDoubt: p.Hold, CacheSize: p.Cache,
		Now: p.now, Logger: slog.New(slog.DiscardHandler),
		Observer: func(ctx context.Context, r lambdaidem.Report) { callOf(ctx).report = r },
	}
	if p.Breaker {
		config.Breaker = &lambdaidem.Breaker{Failures: 1}
	}
	p.guard = must(lambdaidem.New(network{p.world}, config))
}

func (p *process) live() {
	for n := range p.Calls {
		d := p.dice(forCall, p.n, n)
		pauses := []time.Duration{10 * time.Millisecond, 10 * time.Millisecond, 5 * time.Second, time.Minute}
		if p.Retention == shortRetention && n > 0 {
			pauses = append(pauses, 2*shortRetention)
		}
		time.Sleep(d.upTo(pick(d, pauses...)))
		if d.percent(30) {
			p.locked(p.sweep)
		}
		c := p.newCall(n, d)
		if p.Forgets && d.percent(30) {
			c.forget(pick(d, p.queue...).key)
		} else if p.Retries && d.percent(30) {
			c.retry(pick(d, p.queue...).key)
		} else {
			c.bulk = d.percent(p.BulkPercent)
			c.deliver(d)
		}
		if c.dead() {
			p.start()
		}
	}
}

// drain empties the queue once the faults have stopped, forgetting what is held in doubt as an
// operator would. Each round must settle a message or free a key.
func (p *process) drain() {
	n := 0
	next := func() (*call, dice) {
		n++
		d := p.dice(forCall, p.n, n)
		return p.newCall(n, d), d
	}
	for range 2 * len(p.queue) {
		if !slices.ContainsFunc(p.queue, func(m *message) bool { return !m.settled }) {
			return
		}
		c, d := next()
		// Only a handler of one record can finish an undo. A new bulk handler has yet to learn what fits.
		c.bulk = d.percent(p.BulkPercent) && (!p.Hold || p.Fit == 0) && !slices.ContainsFunc(p.queue, func(m *message) bool { return m.key.hasUndo })
		c.deliver(d)
		for i, r := range c.report.Records {
			if r.Outcome == lambdaidem.OutcomeInDoubt {
				if operator, _ := next(); p.Retries {
					operator.retry(c.batch[i].key)
				} else {
					operator.forget(c.batch[i].key)
				}
			}
		}
	}
}

// call is one invocation. A goroutine cannot be killed, so a call that has crashed is cut off: it
// makes no more requests and has no more effects, and its answer is thrown away.
type call struct {
	*process
	n      int
	name   string
	ctx    context.Context // for the guard
	cancel context.CancelFunc
	life   context.Context
	kill   context.CancelFunc
	timers []*time.Timer

	batch                  []*message
	forgets, retries, bulk bool
	bulkCalls              int
	report                 lambdaidem.Report
	started                time.Time
	since                  int // the length of the history when it began
	returned               bool
	requests               int  // now open
	troubled               bool // one of its requests met a fault
	// deafUntil is how long after its start a handler that ignores its context keeps it busy.
	deafUntil time.Duration
	tries     map[try]int
	holds     map[*key]*hold
}

type callKey struct{}

func callOf(ctx context.Context) *call { return ctx.Value(callKey{}).(*call) }

func (c *call) String() string { return c.name }
func (c *call) dead() bool     { return c.life.Err() != nil }

func (p *process) newCall(n int, d dice) *call {
	c := &call{process: p, n: 1000*p.n + n, name: fmt.Sprintf("p%d.%d", p.n, n), started: time.Now(),
		tries: map[try]int{}, holds: map[*key]*hold{}}
	c.life, c.kill = context.WithCancel(context.Background())
	c.ctx, c.cancel = context.WithCancel(context.WithValue(c.life, callKey{}, c))
	p.mu.Lock()
	defer p.mu.Unlock()
	c.since = len(p.events)
	if p.calm {
		return c
	}
	after := func(d time.Duration, do func()) {
		c.timers = append(c.timers, time.AfterFunc(d, func() { p.locked(do) }))
	}
	if timeout := pick(d, 0, 3*time.Second, 30*time.Second, 2*time.Minute); timeout > 0 {
		invocation := lambdacontext.NewContext(c.ctx, &lambdacontext.LambdaContext{AwsRequestID: c.name})
		c.ctx, c.cancel = context.WithTimeout(invocation, timeout)
		after(timeout, func() {
			c.checkDeadline(timeout)
			if p.killsAtDeadline {
				c.crash("crash at the deadline")
			} else {
				p.count("call outlived its deadline")
			}
		})
	}
	moment := d.upTo(pick(d, 30*time.Millisecond, 3*time.Second, time.Minute))
	switch {
	case d.percent(3 * p.CrashPercent):
		after(moment, func() { c.crash("crash at a random time") })
	case d.percent(5):
		after(moment, func() {
			p.count("caller cancelled")
			p.log("%v: its caller cancels", c)
			c.cancel()
		})
	}
	return c
}

func (c *call) crash(when string) {
	if !c.dead() && !c.returned {
		c.count(when)
		c.log("%v: %s", c, when)
		c.kill()
	}
}

func (c *call) mayCrash(d dice, when string) {
	if d.percent(c.CrashPercent) && !c.calm {
		c.crash(when)
	}
}

// end is called, under the lock, when the guard has returned.
func (c *call) end() {
	for _, t := range c.timers {
		t.Stop()
	}
	c.cancel()
	c.returned = true
	c.countIf(c.started.Before(c.stepAt) && c.stepAt.Before(time.Now()), "clock stepped back during a call")
	c.checkReturn()
}

func (c *call) forget(k *key) {
	c.locked(func() {
		c.forgets = true
		c.log("%v: forgets %v", c, k)
	})
	err := c.guard.Forget(c.ctx, k.name)
	c.locked(func() {
		c.end()
		if !c.dead() {
			c.log("%v: Forget returns %v", c, err)
			c.checkForget(k, err)
		}
	})
}

// verdict is what a caller, or Lambda, learns of one message.
type verdict struct {
	acknowledged bool
	answer       string // the name of the run whose result or failure it got; SQS gives no results
	failed       bool   // the answer is a stored failure
	setAside     bool
}

func (c *call) deliver(d dice) {
	var event events.SQSEvent
	c.locked(func() {
		c.batch = c.receive(d)
		c.log("%v: receives %v", c, c.batch)
		c.countIf(len(c.batch) > 25, "batch larger than a window")
		for _, m := range c.batch {
			event.Records = append(event.Records, c.sqsMessage(m))
		}
	})
	var verdicts []verdict
	if c.Source == direct {
		verdicts = c.do(c.batch[0])
	} else {
		verdicts = c.sqs(event)
	}
	c.locked(func() {
		c.mayCrash(d, "crash before acknowledging")
		c.end()
		if c.dead() {
			return
		}
		c.checkVerdicts(verdicts)
		for i, m := range c.batch {
			// A message that can never succeed goes to the dead-letter queue.
			outcome := c.report.Records[i].Outcome
			m.settled = m.settled || verdicts[i].acknowledged || verdicts[i].failed || outcome == lambdaidem.OutcomeMismatch
		}
	})
}

func (c *call) do(m *message) (verdicts []verdict) {
	verdicts = make([]verdict, 1)
	defer func() {
		if p := recover(); p != nil && p != errPanic { //nolint:errorlint // a panic's value, not an error chain
			panic(fmt.Sprint("seed ", c.seed, ": ", p))
		} else if f, ok := errors.AsType[*lambdaidem.Failure](c.report.Records[0].Err); p != nil && ok {
			verdicts[0] = verdict{answer: f.Message, failed: true} // its undos had been registered, and have run
		}
	}()
	answer, err := lambdaidem.Do(c.ctx, c.guard, m.key.name, m.payload, func(ctx context.Context) (string, error) {
		return c.handle(ctx, m)
	})
	verdicts[0] = verdict{acknowledged: err == nil, answer: answer}
	if f, ok := errors.AsType[*lambdaidem.Failure](err); ok {
		verdicts[0] = verdict{answer: f.Message, failed: true}
	}
	return verdicts
}

func (c *call) sqsMessage(m *message) events.SQSMessage {
	arn := "queue"
	if c.Source == fifo {
		arn += ".fifo"
	}
	return events.SQSMessage{
		MessageId: strconv.Itoa(m.n), Body: strconv.Itoa(m.payload), EventSourceARN: arn,
		Attributes: map[string]string{"MessageGroupId": strconv.Itoa(m.group), "ApproximateReceiveCount": strconv.Itoa(m.received)},
	}
}

func (c *call) find(m events.SQSMessage) *message { return c.queue[must(strconv.Atoi(m.MessageId))] }

func (c *call) sqs(event events.SQSEvent) []verdict {
	options := &lambdaidem.SQSOptions{
		Key:         func(m events.SQSMessage) (string, error) { return c.find(m).key.name, nil },
		Concurrency: c.Concurrency, ReportBatchItemFailures: c.ReportFailures, BulkSize: c.BulkSize,
	}
	if c.OnFinal {
		options.OnFinal = func(context.Context, events.SQSMessage, error) error { return nil }
	}
	setAside := map[*message]bool{}
	if c.DeadLetter {
		options.DeadLetter = func(_ context.Context, in events.SQSMessage, _ error) error {
			c.locked(func() {
				c.count("record set aside")
				c.find(in).settled, setAside[c.find(in)] = true, true
			})
			return nil
		}
	}
	handler := lambdaidem.SQS(c.guard, func(ctx context.Context, m events.SQSMessage) error {
		_, err := c.handle(ctx, c.find(m))
		return err
	}, options)
	if c.bulk {
		options.Concurrency = 1
		handler = lambdaidem.SQSBulk(c.guard, c.handleBulk, options)
	}
	response, err := handler(c.ctx, event)

	// As Lambda does: an error keeps every message, and the list counts only if the mapping asks for it.
	verdicts := make([]verdict, len(c.batch))
	for i, m := range event.Records {
		listed := slices.Contains(response.BatchItemFailures, events.SQSBatchItemFailure{ItemIdentifier: m.MessageId})
		verdicts[i].setAside = setAside[c.find(m)]
		verdicts[i].acknowledged = err == nil && (!listed || !c.ReportFailures) && !verdicts[i].setAside
		if f, ok := errors.AsType[*lambdaidem.Failure](c.report.Records[i].Err); ok {
			verdicts[i].answer, verdicts[i].failed = f.Message, true
		}
	}
	return verdicts
}
