package main

import (
	"encoding/json"
	"io"
	"os"
	"os/exec"
	"runtime"
	"slices"
	"strings"

	"github.com/lambdaidem/toolkit/bench/contender"
	"github.com/lambdaidem/toolkit/internal/rig"
)

// maxEvent is Lambda's limit.
const maxEvent = 6 << 20

// process is a running contender.
type process struct {
	name    string
	in      io.Writer
	out     *json.Decoder
	profile string
	// twin completes the records that this process is to meet as duplicates.
	twin *process
}

// start starts a contender and its twin, which end with the run.
func (b *bench) start(name string, command ...string) *process {
	one := func() *process {
		cmd := exec.Command(command[0], command[1:]...)
		cmd.Env, cmd.Stderr = b.env, os.Stderr
		in, err := cmd.StdinPipe()
		rig.Must(b, err)
		out, err := cmd.StdoutPipe()
		rig.Must(b, err)
		rig.Must(b, cmd.Start())
		b.Cleanup(func() {
			in.Close()
			_ = cmd.Wait() // a contender that failed has failed its turn
		})
		return &process{name: name, in: in, out: json.NewDecoder(out)}
	}
	p := one()
	p.twin = one()
	return p
}

// sample is what some invocations of one workload took. Times are in milliseconds.
type sample struct {
	wall []float64
	cpu  float64
	tally
}

func (s *sample) add(u sample) {
	s.wall = append(s.wall, u.wall...)
	s.cpu += u.cpu
	s.tally.add(u.tally)
}

// each returns a total for each invocation.
func (s *sample) each(total float64) float64 { return total / float64(len(s.wall)) }

func median(values []float64) float64 {
	sorted := slices.Sorted(slices.Values(values))
	return (sorted[(len(sorted)-1)/2] + sorted[len(sorted)/2]) / 2
}

// turn times n invocations, and stops the run unless they did their work.
func (b *bench) turn(p *process, w workload, r route, n int) sample {
	events := make([]string, n)
	for i := range events {
		if events[i] = w.event(); len(events[i]) > maxEvent {
			b.Fatalf("%s: an event of %d bytes is too large for Lambda", w.name, len(events[i]))
		}
	}
	b.proxy.reset(r)
	if w.copies > 0 {
		first, by, earlier := w, p, make([]string, n)
		if first.records, first.copies = w.old(), 0; !w.Cache {
			first.Concurrency, by = w.records, p.twin
		}
		for i := range events {
			if earlier[i] = w.earlier(events[i]); w.copies == 100 {
				events[i] = redelivered(events[i])
			}
		}
		b.invoke(by, first, earlier)
	}
	return b.invoke(p, w, events)
}

func (b *bench) invoke(p *process, w workload, events []string) sample {
	turn := contender.Turn{Function: w.Function, Events: len(events), Profile: p.profile}
	input := encode(turn) + "\n" + strings.Join(events, "\n") + "\n"
	if len(input) > large {
		runtime.GC() // now, and not while the contender needs the cores
	}
	var report contender.Report
	_, err := io.WriteString(p.in, input)
	if err == nil {
		err = p.out.Decode(&report)
	}
	s := sample{wall: report.Wall, cpu: report.CPU}
	s.tally = b.proxy.take()
	if err == nil {
		err = w.check(len(events), report, s.tally)
	}
	if err != nil {
		b.Fatalf("%s, %s: %v", p.name, w.name, err)
	}
	return s
}
