package main

import (
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"strconv"
	"time"

	"github.com/lambdaidem/toolkit/bench/contender"
	"github.com/lambdaidem/toolkit/internal/rig"
	"github.com/lambdaidem/toolkit/internal/rig/rie"
)

// coldStarts is what one function's cold starts took.
type coldStarts struct {
	wall   []float64 // milliseconds
	memory []float64 // peak resident MB
	size   float64   // MB of binary or bundle
}

func (b *bench) timeCold(contenders []string) map[string]*coldStarts {
	all, launchers := map[string]*coldStarts{}, map[string]string{}
	for _, name := range contenders {
		var runtime, code string
		switch name {
		case ours:
			code = b.build("cold")
		case powertools:
			runtime, code = strconv.Quote(b.node()), filepath.Join(b.bundles(), "cold.mjs")
		case baseline:
			code = b.build("bare")
		}
		info, err := os.Stat(code)
		rig.Must(b, err)
		all[name] = &coldStarts{size: float64(info.Size()) / 1e6}
		// All start through the same script, which notes the process's ID.
		launchers[name] = filepath.Join(b.TempDir(), "bootstrap")
		rig.Must(b, os.WriteFile(launchers[name], fmt.Appendf(nil, "#!/bin/sh\necho $$ >\"$0.pid\"\nexec %s %q\n", runtime, code), 0o700))
	}
	b.Logf("timing cold starts")
	for round := range 1 + b.rounds {
		for name, starts := range all { // in a new order each round
			// The first round brings the files into the page cache.
			if wall, memory := b.coldStart(name, launchers[name]); round > 0 {
				starts.wall, starts.memory = append(starts.wall, wall), append(starts.memory, memory)
			}
		}
	}
	return all
}

var peakResident = regexp.MustCompile(`VmHWM:\s*(\d+) kB`)

func (b *bench) coldStart(name, launcher string) (wall, memory float64) {
	emulator := &run{}
	b.Cleanup(emulator.end)
	defer emulator.end()
	f, w := rie.Start(emulator, rie.Config{Binary: launcher, Env: b.env}), single("cold", contender.Event)
	b.proxy.reset(b.route)

	var answer contender.Order
	order, began := contender.NewOrder(rig.Name("cold"), w.payload), time.Now()
	err := f.Invoke(b.Context(), order, &answer)
	wall = contender.Milliseconds(time.Since(began))
	if err == nil {
		// Only the handler makes this answer, so the check of it stands for a count of runs.
		err = w.check(1, contender.Report{Runs: 1, Answers: []string{encode(answer)}}, b.proxy.take())
	}
	if err != nil {
		b.Fatalf("%s, cold: %v\n%s", name, err, f.Log())
	}

	pid, err := os.ReadFile(launcher + ".pid")
	rig.Must(b, err)
	status, err := os.ReadFile(fmt.Sprintf("/proc/%s/status", pid[:len(pid)-1]))
	match := peakResident.FindSubmatch(status)
	if match == nil {
		b.Fatalf("peak memory comes from Linux's /proc; elsewhere pass -cases /: %v", err)
	}
	kibibytes, err := strconv.ParseFloat(string(match[1]), 64)
	rig.Must(b, err)
	return wall, kibibytes * 1024 / 1e6
}
