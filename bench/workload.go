package main

import (
	"crypto/rand"
	"encoding/json"
	"fmt"
	mathrand "math/rand/v2"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/tidwall/gjson"

	"github.com/lambdaidem/toolkit/bench/contender"
	"github.com/lambdaidem/toolkit/lambdaidem/idemtest"
)

// The sizes of payloads and results.
const (
	small  = 200
	medium = 20_000
	large  = 1_000_000
)

// workload is one case: a function, and the events that it gets.
type workload struct {
	name string
	contender.Function
	records int  // in an event
	payload int  // bytes in a record
	groups  int  // of a FIFO queue; none for a standard one
	slow    bool // handlers take 5 to 50 ms, and not 0
	copies  int  // the percentage of records that were completed before; 100 is a redelivery
	failing bool // the handler fails the middle entry of a bulk call
}

func single(name string, kind contender.Kind) workload {
	return workload{name: name, Function: contender.Function{Kind: kind, Concurrency: 1}, records: 1, payload: small}
}

func batch(name string, records, concurrency int) workload {
	w := single(name, contender.SQS)
	w.records, w.Concurrency = records, concurrency
	return w
}

func (w workload) with(changes ...func(*workload)) workload {
	for _, change := range changes {
		change(&w)
	}
	return w
}

func duplicate(w *workload) { w.copies = 100 }
func bulk(w *workload)      { w.Bulk = true }
func writes(w *workload)    { w.Write = contender.OwnItem }
func stages(w *workload)    { w.Write, w.Stage = contender.OwnItem, true }
func counts(w *workload)    { w.Write, w.Stage = contender.Counter, true }

// old returns how many of an event's records were completed before.
func (w workload) old() int { return w.records * w.copies / 100 }

// earlier returns an event of those records, which are spread through the one given.
func (w workload) earlier(event string) string {
	if w.copies == 100 {
		return event
	}
	var old []string
	for i, record := range gjson.Get(event, "Records").Array() {
		if i%(100/w.copies) == 0 {
			old = append(old, record.Raw)
		}
	}
	return `{"Records":[` + strings.Join(old, ",") + `]}`
}

// sleeps returns how long each record's handler takes, the same on every call.
func (w workload) sleeps() []time.Duration {
	sleeps, random := make([]time.Duration, w.records), mathrand.New(mathrand.NewPCG(1, 1))
	if w.slow {
		for i := range sleeps {
			sleeps[i] = time.Duration(5+random.IntN(46)) * time.Millisecond
		}
	}
	return sleeps
}

// event returns an event whose keys are all new.
func (w workload) event() string {
	order, sleeps := contender.NewOrder("", w.payload), w.sleeps()
	bodies := make([]string, w.records)
	for i := range bodies {
		order.ID, order.Sleep = rand.Text(), sleeps[i]
		bodies[i] = encode(order)
	}
	switch w.Kind {
	case contender.HTTP:
		event := idemtest.Request{Path: "/orders", Key: order.ID, Body: bodies[0]}.APIGateway()
		event.StageVariables = map[string]string{"Sleep": strconv.Itoa(int(sleeps[0]))}
		return encode(event)
	case contender.SQS:
		event := idemtest.SQSEvent(bodies...)
		for i := range event.Records {
			m := &event.Records[i]
			if w.slow {
				m.Attributes["Sleep"] = strconv.Itoa(int(sleeps[i]))
			}
			if w.failing && i == w.records/2 {
				m.Attributes["Fail"] = "yes"
			}
			if w.groups > 0 {
				m.EventSourceARN += ".fifo"
				m.Attributes["MessageGroupId"] = strconv.Itoa(i % w.groups)
			}
		}
		return encode(event)
	}
	return bodies[0]
}

func redelivered(event string) string {
	return strings.ReplaceAll(event, `"ApproximateReceiveCount":"1"`, `"ApproximateReceiveCount":"2"`)
}

// check returns an error unless a turn of n invocations did all its work, once.
func (w workload) check(n int, r contender.Report, counted tally) error {
	want, failed := n*(w.records-w.old()), 0
	if w.failing { // the rest of its call run again, since what they staged cannot commit
		want, failed, r.Runs = want-n, 1, min(r.Runs, want-n)
	}
	if len(r.Answers) != n || r.Runs != want || counted.completions < want {
		return fmt.Errorf("%d answers, %d handler runs and %d completions; want %d, %d and %[5]d", len(r.Answers), r.Runs, counted.completions, n, want)
	}
	if w.Write != "" && counted.effects != want {
		return fmt.Errorf("the handlers' writes took effect %d times, want %d", counted.effects, want)
	}
	if counted.wrongReplies > 0 {
		return fmt.Errorf("the proxy let %d requests pass that DynamoDB would refuse", counted.wrongReplies)
	}
	for _, answer := range r.Answers {
		result := answer
		if w.Kind == contender.HTTP {
			result = gjson.Get(answer, "body").Str
		}
		ok := gjson.Get(result, "id").Str == contender.Done && len(result) >= w.Result/2
		if w.Kind == contender.SQS {
			failures := gjson.Get(answer, "batchItemFailures")
			ok = failures.Exists() && len(failures.Array()) == failed
		}
		if !ok {
			return fmt.Errorf("wrong answer: %.300s", answer)
		}
	}
	return nil
}

// floor is the wall time of an invocation if only round trips and handlers took time. One round
// trip claims every record; then each goes, in order, to the first free worker, which runs it and
// waits for its completion. A bulk handler's records complete together.
func (w workload) floor(l latency) time.Duration {
	roundTrip := l.of("PutItem", 1)
	completion := roundTrip
	if w.Stage {
		completion = l.of("TransactWriteItems", 2)
	}
	var parts time.Duration
	if w.Result >= large {
		parts = roundTrip // it outgrows one item, and its parts must be there before the record is
	}
	switch {
	case w.copies == 100 && w.Cache:
		return 0
	case w.copies == 100 && w.Bulk:
		return 2 * roundTrip // the claims, and then their receipt
	case w.copies == 100:
		return roundTrip + parts
	case w.Bulk:
		return roundTrip + completion
	}
	workers, groups := make([]time.Duration, w.Concurrency), make([]time.Duration, w.groups)
	for i, handler := range w.sleeps() {
		free := &workers[slices.Index(workers, slices.Min(workers))]
		took := handler + time.Duration(w.Steps)*roundTrip + parts + completion
		if w.groups == 0 {
			*free += took
		} else {
			*free = max(*free, groups[i%w.groups]) + took
			groups[i%w.groups] = *free
		}
	}
	return roundTrip + slices.Max(workers)
}

func encode(v any) string {
	text, err := json.Marshal(v)
	if err != nil {
		panic(err)
	}
	return string(text)
}
