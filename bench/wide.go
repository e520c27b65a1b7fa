package main

import (
	"fmt"
	"time"

	"github.com/lambdaidem/toolkit/bench/contender"
)

// patience is how long the sweep goes on repeating one case.
const patience = 1500 * time.Millisecond

func wideCases() (all []workload) {
	add := func(w workload, change func(*workload)) { all = append(all, w.with(change)) }
	sizes := []struct {
		name  string
		bytes int
	}{{"200 B", small}, {"20 KB", medium}, {"1 MB", large}}

	for _, f := range []workload{single("Do", contender.Do), single("Wrap", contender.Event), single("HTTP", contender.HTTP)} {
		for _, size := range sizes {
			add(f, func(w *workload) { w.name, w.payload = f.name+", payload "+size.name, size.bytes })
		}
		for _, size := range sizes {
			result := f.with(func(w *workload) { w.name, w.Result = f.name+", result "+size.name, size.bytes })
			all = append(all, result)
			add(result, func(w *workload) { w.name, w.copies = w.name+", replay", 100 })
			if f.Kind == contender.Do {
				add(result, func(w *workload) { w.name, w.copies, w.Cache = w.name+", replay from cache", 100, true })
			}
		}
		add(f, func(w *workload) { w.name, w.slow = w.name+", slow", true })
	}
	add(single("Do, Stage", contender.Do), stages)
	add(single("Do, 1 Step", contender.Do), func(w *workload) { w.Steps = 1 })
	add(single("Do, 10 Steps", contender.Do), func(w *workload) { w.Steps = 10 })

	sqs := func(records, concurrency int) workload {
		return batch(fmt.Sprintf("SQS %d by %d", records, concurrency), records, concurrency)
	}
	batches := []workload{
		sqs(1, 1), sqs(10, 1), sqs(10, 4), sqs(10, 10), sqs(100, 1), sqs(100, 10), sqs(100, 100),
		sqs(1000, 10), sqs(1000, 100), sqs(1000, 1000), sqs(10_000, 100), sqs(10_000, 1000),
	}
	for _, fifo := range [][2]int{{1, 1}, {3, 10}, {10, 10}} {
		batches = append(batches, batch(fmt.Sprintf("FIFO 10 by %d, groups %d", fifo[1], fifo[0]), 10, fifo[1]).
			with(func(w *workload) { w.groups = fifo[0] }))
	}
	for _, b := range batches {
		all = append(all, b)
		add(b, func(w *workload) { w.name, w.slow = w.name+", slow", true })
	}
	add(sqs(10, 10), func(w *workload) { w.name, w.payload = w.name+", payload 20 KB", medium })
	add(sqs(250, 100), func(w *workload) { w.name, w.payload = w.name+", payload 20 KB", medium })
	add(sqs(5, 5), func(w *workload) { w.name, w.payload = w.name+", payload 1 MB", large })
	for _, b := range []workload{sqs(10, 1), sqs(100, 100), sqs(1000, 100)} {
		add(b.with(stages), func(w *workload) { w.name += ", Stage" })
		add(b, func(w *workload) { w.name, w.Steps = w.name+", 1 Step", 1 })
	}
	for _, b := range []workload{sqs(10, 1), sqs(1000, 1), sqs(10_000, 100)} {
		add(b, func(w *workload) { w.name, w.copies = w.name+", replay", 100 })
	}
	add(sqs(1000, 100), func(w *workload) { w.name, w.copies, w.Cache = w.name+", replay from cache", 100, true })
	return all
}

// mixes are what the batches of the bulk sweep hold.
var mixes = []struct {
	name    string
	copies  int
	failing bool
}{{"new", 0, false}, {"10% copies", 10, false}, {"all copies", 100, false}, {"one fails", 0, true}}

// sweepBulk times a bulk handler that stages its total to one counter.
func (b *bench) sweepBulk(p *process) section {
	header, rows := []string{"Records"}, [][]string(nil)
	for _, mix := range mixes {
		header = append(header, mix.name)
	}
	for _, records := range []int{1, 10, 100, 1000, 10_000} {
		cells, timed := []string{fmt.Sprint(records)}, false
		for _, mix := range mixes {
			w, cell := batch(fmt.Sprintf("SQSBulk %d, %s", records, mix.name), records, 1).with(bulk, counts), ""
			w.copies, w.failing = mix.copies, mix.failing
			// One record cannot be a tenth of a batch, and if it fails so does the invocation.
			if b.cases.MatchString(w.name) && (records > 1 || w.copies != 10 && !w.failing) {
				s := b.repeat(p, w)
				cell, timed = fmt.Sprintf("%s ($%s)", figure(median(s.wall)), figure(w.cost(s))), true
			}
			cells = append(cells, cell)
		}
		if timed {
			rows = append(rows, cells)
		}
	}
	return section{"bulk", markdown(header, rows)}
}

// sweep times handlers of one record beside the least that their round trips allow.
func (b *bench) sweep(p *process) section {
	var rows [][]string
	for _, w := range wideCases() {
		if !b.cases.MatchString(w.name) {
			continue
		}
		s := b.repeat(p, w)
		rows = append(rows, []string{
			w.name, figure(median(s.wall)), figure(contender.Milliseconds(w.floor(b.route.latency))), figure(1000 * s.each(s.cpu) / float64(w.records)),
			count(s.each(float64(s.requests))), count(s.each(float64(s.connections))), fmt.Sprint(len(s.wall)),
		})
	}
	return section{"wide", markdown([]string{"Case", "Wall, ms", "Floor, ms", "CPU a record, µs", "Requests", "New connections", "Invocations"}, rows)}
}

func (b *bench) repeat(p *process, w workload) *sample {
	b.Logf("%s", w.name)
	least := w.floor(b.route.latency)
	if least < patience { // else the first connections are too small a part to matter
		b.turn(p, w, b.route, 1)
	}
	// A turn has several invocations where it can, to spread the cost of waking the process.
	n := 1
	if w.records*w.payload+w.Result < large && least < patience/10 {
		n = 5
	}
	var s sample
	for round, began := 0, time.Now(); round < b.rounds && time.Since(began) < patience*time.Duration(b.rounds)/defaultRounds; round++ {
		s.add(b.turn(p, w, b.route, n))
	}
	return &s
}
