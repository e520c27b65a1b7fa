// Command bench times lambdaidem beside Powertools for AWS Lambda (TypeScript) and the bare SDK.
// It needs the local stack: run `make bench`. docs/internals/benchmark.md gives the method.
package main

import (
	"flag"
	"fmt"
	"log"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"runtime/debug"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/lambdaidem/toolkit/internal/rig"
	"github.com/lambdaidem/toolkit/internal/rig/rie"
)

const defaultRounds = 15

type options struct {
	cases, contenders regexp.Regexp
	rounds            int
	route             route
	wide, write       bool
	profile, chart    string
}

// bench is one run of the benchmark.
type bench struct {
	rig.TB
	options
	proxy *proxy
	env   []string // of every contender
	// bundles returns the folder of the Powertools functions.
	bundles func() string
}

func main() {
	log.SetFlags(log.Ltime)
	var o options
	flag.TextVar(&o.cases, "cases", regexp.MustCompile(""), "run only the cases that match this `regexp`, such as '^10 at once', 'bulk' or 'cold'")
	flag.TextVar(&o.contenders, "contenders", regexp.MustCompile(""), "run only those of lambdaidem, Powertools and baseline that match this `regexp`")
	flag.IntVar(&o.rounds, "rounds", defaultRounds, "how many turns each contender takes at each case")
	flag.Func("delay", "take this `duration` over every request, and not what was measured on AWS", func(text string) error {
		d, err := time.ParseDuration(text)
		o.route.latency = flat(d)
		return err
	})
	flag.BoolVar(&o.route.local, "local", false, "have DynamoDB Local answer after the delay, and not the proxy")
	flag.BoolVar(&o.wide, "wide", false, "run the wide sweep of lambdaidem, and not the comparison")
	flag.BoolVar(&o.write, "write", false, "rewrite the figures in docs/performance.md, and in docs/internals/benchmark.md and its chart")
	flag.StringVar(&o.profile, "cpuprofile", "", "write a CPU profile of lambdaidem's warm process to this `file`")
	flag.StringVar(&o.chart, "chart", filepath.Join(os.TempDir(), "lambdaidem-bench.svg"), "write the chart to this `file`")
	flag.Parse()
	flag.Visit(func(f *flag.Flag) {
		if o.write && f.Name != "write" && f.Name != "rounds" {
			log.Fatalf("-write publishes a whole run, so it cannot go with -%s", f.Name)
		}
	})
	if o.rounds < 1 || flag.NArg() > 0 {
		log.Fatal("bench needs -rounds of 1 or more, and takes no arguments")
	}
	// The proxy shares the cores with the contenders, so it spends memory to save time.
	debug.SetGCPercent(1000)
	r := &run{}
	defer r.end()
	newBench(r, o).main()
}

func newBench(t rig.TB, o options) *bench {
	b := &bench{TB: t, options: o, proxy: startProxy(t)}
	b.env = append(rig.Environ(t), "AWS_ENDPOINT_URL_DYNAMODB="+b.proxy.url, "IDEMPOTENCY_TABLE="+rig.Table(t),
		"AWS_LAMBDA_FUNCTION_NAME=orders", "NODE_NO_WARNINGS=1")
	b.bundles = sync.OnceValue(b.bundle)
	return b
}

func (b *bench) main() {
	var sections []section
	if b.write {
		b.chart = filepath.Join(rig.Root(b), "docs", "internals", "benchmark.svg")
	}
	if !b.wide {
		c := b.compare()
		sections = c.sections()
		if svg := c.chart(); svg != "" {
			rig.Must(b, os.WriteFile(b.chart, []byte(svg), 0o644))
			b.Logf("wrote %s", b.chart)
		}
	}
	if b.wide || b.write {
		p := b.start(ours, b.build("ours"))
		p.profile = b.profile
		if sections = append(sections, b.sweepBulk(p)); b.wide {
			sections = append(sections, b.sweep(p))
		}
	}
	if sections = slices.DeleteFunc(sections, func(s section) bool { return s.text == "" }); len(sections) == 0 {
		b.Fatalf("nothing matches -cases and -contenders")
	}
	for _, s := range append(sections, b.machine()) {
		fmt.Printf("## %s\n\n%s\n", s.name, s.text)
		if b.write {
			b.publish(s)
		}
	}
}

func (b *bench) publish(s section) {
	path := filepath.Join(rig.Root(b), pageOf[s.name])
	page, err := os.ReadFile(path)
	rig.Must(b, err)
	text, err := splice(string(page), s)
	rig.Must(b, err)
	rig.Must(b, os.WriteFile(path, []byte(text), 0o644))
}

func (b *bench) build(name string) string { return rie.Build(b, "bench/contender/"+name) }

// bundle installs the locked packages and makes one minified ES module of each function.
func (b *bench) bundle() string {
	dir := b.TempDir()
	b.Logf("installing and bundling Powertools")
	b.output("npm", "ci", "--ignore-scripts", "--no-audit", "--no-fund", "--no-update-notifier", "--prefer-offline")
	b.output("node_modules/.bin/esbuild", "contender/powertools/warm.js", "contender/powertools/cold.js",
		"--bundle", "--minify", "--platform=node", "--format=esm", "--main-fields=module,main",
		"--banner:js=import{createRequire as makeRequire}from'node:module';const require=makeRequire(import.meta.url);",
		"--out-extension:.js=.mjs", "--outdir="+dir, "--log-level=warning")
	return dir
}

// output runs a program in bench/.
func (b *bench) output(name string, args ...string) string {
	cmd := exec.CommandContext(b.Context(), name, args...)
	cmd.Dir, cmd.Stderr = filepath.Join(rig.Root(b), "bench"), os.Stderr
	out, err := cmd.Output()
	if err != nil {
		b.Fatalf("%s: %v", name, err)
	}
	return strings.TrimSpace(string(out))
}

// node returns the path of Node.js itself, where PATH may hold a version manager's launcher.
func (b *bench) node() string { return b.output("node", "--print", "process.execPath") }
