package main

import (
	"path/filepath"
	"time"

	"github.com/lambdaidem/toolkit/bench/contender"
)

// The contenders.
const (
	ours       = "lambdaidem"
	powertools = "Powertools"
	baseline   = "baseline"
)

// How many records a contender handles in each case before any is timed. Node needs many, for
// the sake of its compiler.
const warmUp, nodeWarmUp = 100, 2000

// A case's name says how Powertools and the baseline run its records. Where lambdaidem stages
// a write they make it in a request of its own, as they have no other way.
var cases = []row{
	{workload: single("one event", contender.Event), headline: true},
	{workload: single("one HTTP request", contender.HTTP)},
	{workload: single("one event, plain write", contender.Event).with(writes)},
	{workload: single("one event, staged write", contender.Event).with(stages), headline: true},
	{workload: batch("10 in turn", 10, 1), headline: true},
	{workload: batch("10 at once", 10, 10)},
	{workload: batch("100 at once", 100, 100), headline: true},
	{workload: batch("10 duplicates in turn", 10, 1).with(duplicate), headline: true},
	{workload: batch("10 in turn, staged writes", 10, 1).with(stages), headline: true},
	{workload: batch("bulk, 10 at once", 10, 10).with(bulk)},
	{workload: batch("bulk, 100 at once", 100, 100).with(bulk), headline: true},
	{workload: batch("bulk, 10 duplicates in turn", 10, 1).with(bulk, duplicate)},
	{workload: batch("bulk, 100 at once, staged counter", 100, 100).with(bulk, counts), headline: true},
	{workload: batch("bulk, 10 in turn, staged writes", 10, 1).with(bulk, stages), headline: true},
	{workload: batch("bulk, 10 at once, staged writes", 10, 10).with(bulk, stages), headline: true},
}

// row is one case, with a sample for each contender.
type row struct {
	workload
	headline bool // it is in docs/performance.md
	samples  map[string]*sample
}

type comparison struct {
	contenders []string
	rows       []row
	cold       map[string]*coldStarts
}

func (b *bench) compare() comparison {
	var c comparison
	for _, name := range []string{ours, powertools, baseline} {
		if b.contenders.MatchString(name) {
			c.contenders = append(c.contenders, name)
		}
	}
	for _, r := range cases {
		if r.samples = map[string]*sample{}; b.cases.MatchString(r.name) && c.contenders != nil {
			c.rows = append(c.rows, r)
		}
	}
	if len(c.rows) > 0 {
		b.timeWarm(c)
	}
	if b.cases.MatchString("cold") {
		c.cold = b.timeCold(c.contenders)
	}
	return c
}

func (b *bench) timeWarm(c comparison) {
	var processes []*process
	for _, name := range c.contenders {
		switch name {
		case ours:
			processes = append(processes, b.start(name, b.build("ours")))
		case powertools:
			processes = append(processes, b.start(name, b.node(), filepath.Join(b.bundles(), "warm.mjs")))
		default:
			processes = append(processes, b.start(name, b.build("bare")))
		}
	}

	b.Logf("warming up")
	for _, r := range c.rows {
		for _, p := range processes {
			// DynamoDB Local judges each case's requests once. The proxy judges few conditions.
			b.turn(p, r.workload, route{true, flat(0)}, 1)
			records, quick := warmUp, route{b.route.local, flat(time.Millisecond)}
			if p.name == powertools && !quick.local {
				records, quick.latency = nodeWarmUp, flat(0)
			}
			b.turn(p, r.workload, quick, records/r.records)
			r.samples[p.name] = &sample{}
		}
	}
	if processes[0].name == ours {
		processes[0].profile = b.profile
	}
	b.Logf("timing %d cases", len(c.rows))
	for round := range b.rounds {
		for _, r := range c.rows {
			for i := range processes {
				p := processes[(round+i)%len(processes)] // each goes first in its turn
				r.samples[p.name].add(b.turn(p, r.workload, b.route, max(3, 10/r.records)))
			}
		}
	}
}
