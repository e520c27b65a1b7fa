package main

import (
	"cmp"
	"fmt"
	"math"
	"os"
	"regexp"
	"runtime"
	"runtime/debug"
	"slices"
	"strconv"
	"strings"
)

// On-demand prices in us-east-1, in dollars.
const (
	millionWrites = 0.625
	millionReads  = 0.125
	gbSecond      = 0.0000133334 // of Lambda on arm64
)

// section is a generated part of docs/internals/benchmark.md.
type section struct{ name, text string }

// splice puts each section between its two markers in page.
func splice(page string, sections []section) (string, error) {
	for _, s := range sections {
		begin, end := "<!-- bench:"+s.name+" -->\n", "<!-- /bench:"+s.name+" -->"
		before, rest, _ := strings.Cut(page, begin)
		_, after, ok := strings.Cut(rest, end)
		if !ok {
			return "", fmt.Errorf("the page lacks the markers of section %s", s.name)
		}
		page = before + begin + s.text + end + after
	}
	return page, nil
}

func (c comparison) sections() []section {
	all := []section{{"targets", c.targets()}, {"proxy", c.times(false)}, {"local", c.times(true)}, {"cost", c.costs()}, {"cold", c.coldStarts()}}
	return slices.DeleteFunc(all, func(s section) bool { return s.text == "" })
}

func (c comparison) targets() string {
	if !slices.Contains(c.contenders, ours) || !slices.Contains(c.contenders, powertools) {
		return ""
	}
	var rows [][]string
	judge := func(name, measure string, target float64, of func(contender string) (float64, bool)) {
		if target == 0 {
			return
		}
		us, _ := of(ours)
		them, _ := of(powertools)
		verdict, bare := "met", ""
		if them/us < target-1e-9 {
			verdict = "**missed**"
		}
		if least, ok := of(floor); ok {
			bare = times(them / least)
		}
		rows = append(rows, []string{name, measure, figure(us), figure(them), times(them / us), count(target) + "×", verdict, bare})
	}
	for _, r := range c.rows {
		if r.route.local != r.target.local {
			continue
		}
		name := r.name
		if r.route.local {
			name += ", " + r.route.String()
		}
		of := func(measure func(*sample) float64) func(string) (float64, bool) {
			return func(name string) (float64, bool) {
				if s := r.samples[name]; s != nil {
					return measure(s), true
				}
				return 0, false
			}
		}
		judge(name, "wall, ms", r.target.wall, of((*sample).medianWall))
		judge(name, "CPU, ms", r.target.cpu, of((*sample).meanCPU))
		judge(name, "DynamoDB, $ a million", r.target.cost, of(r.dynamoDBCost))
	}
	if len(c.cold) > 0 {
		of := func(measure func(*coldStarts) []float64) func(string) (float64, bool) {
			return func(name string) (float64, bool) {
				if name == floor {
					name = baseline
				}
				if s := c.cold[name]; s != nil {
					return median(measure(s)), true
				}
				return 0, false
			}
		}
		judge("cold start", "wall, ms", coldTimeTarget, of(func(s *coldStarts) []float64 { return s.wall }))
		judge("cold start", "peak memory, MB", coldMemoryTarget, of(func(s *coldStarts) []float64 { return s.memory }))
	}
	return markdown([]string{"Case", "Measure", ours, powertools, "Ratio", "Target", "Result", "Floor's ratio"}, rows)
}

func (s *sample) medianWall() float64 { return median(s.wall) }
func (s *sample) meanCPU() float64    { return s.each(s.cpu) }

// dynamoDBCost is in dollars for a million records.
func (r row) dynamoDBCost(s *sample) float64 {
	return s.each(float64(s.writeUnits)*millionWrites+float64(s.readUnits)*millionReads) / float64(r.records)
}

type measure struct {
	name string
	of   func(row, *sample) string
}

// table has a line for each measure of each case, and a column for each contender.
func (c comparison) table(local bool, measures ...measure) string {
	var rows [][]string
	for _, r := range c.rows {
		if r.route.local != local {
			continue
		}
		name := r.name
		for _, m := range measures {
			cells := []string{name, m.name}
			for _, contender := range c.contenders {
				cells = append(cells, m.of(r, r.samples[contender]))
			}
			rows, name = append(rows, cells), ""
		}
	}
	return markdown(append([]string{"Case", "Measure"}, c.contenders...), rows)
}

func (c comparison) times(local bool) string {
	measures := []measure{
		{"wall, ms", func(_ row, s *sample) string { return spread(s.wall) }},
		{"CPU, ms", func(_ row, s *sample) string { return figure(s.meanCPU()) }},
		{"requests (new connections)", func(_ row, s *sample) string {
			return count(s.each(float64(s.requests))) + " (" + count(s.each(float64(s.connections))) + ")"
		}},
	}
	if !local {
		measures = append(measures, measure{"proxy's CPU, ms", func(_ row, s *sample) string { return figure(s.each(s.proxyCPU)) }})
	}
	return c.table(local, measures...)
}

func (c comparison) costs() string {
	return c.table(false,
		measure{"DynamoDB, $", func(r row, s *sample) string { return figure(r.dynamoDBCost(s)) }},
		measure{"Lambda at 1 GB, $", func(r row, s *sample) string {
			return figure(math.Ceil(s.medianWall()) / 1000 * gbSecond * 1e6 / float64(r.records))
		}})
}

func (c comparison) coldStarts() string {
	var rows [][]string
	for _, name := range c.contenders {
		if s := c.cold[name]; s != nil {
			rows = append(rows, []string{name, spread(s.wall), figure(median(s.memory)), figure(s.size)})
		}
	}
	return markdown([]string{"Contender", "Start to first answer, ms", "Peak memory, MB", "Binary or bundle, MB"}, rows)
}

func (b *bench) machine() section {
	cpu, sdk := "unknown", ""
	info, _ := os.ReadFile("/proc/cpuinfo") // only Linux has it
	if match := regexp.MustCompile(`model name\s*: (.*)`).FindSubmatch(info); match != nil {
		cpu = string(match[1])
	}
	if build, ok := debug.ReadBuildInfo(); ok {
		for _, module := range build.Deps {
			if strings.HasSuffix(module.Path, "/service/dynamodb") {
				sdk = module.Version
			}
		}
	}
	rows := [][]string{
		{"Machine", fmt.Sprintf("%s, %d cores, %s/%s", cpu, runtime.NumCPU(), runtime.GOOS, runtime.GOARCH)},
		{"Go", fmt.Sprintf("%s, DynamoDB client %s", runtime.Version(), cmp.Or(sdk, "unknown"))},
	}
	if !b.wide && b.contenders.MatchString(powertools) {
		rows = append(rows, []string{"Node.js", b.output("node", "--print", "const d = require('./package.json').dependencies;"+
			"`${process.version}, Powertools ${d['@aws-lambda-powertools/idempotency']}, DynamoDB client ${d['@aws-sdk/client-dynamodb']}`")})
	}
	rows = append(rows, []string{"Rounds", strconv.Itoa(b.rounds)}, []string{"Added to each request", b.delay.String()})
	if load, err := os.ReadFile("/proc/loadavg"); err == nil {
		rows = append(rows, []string{"Load average at the end", strings.Fields(string(load))[0]})
	}
	return section{"machine", markdown([]string{"Setting", "Value"}, rows)}
}

// markdown returns a table, or nothing if there are no rows.
func markdown(header []string, rows [][]string) string {
	if len(rows) == 0 {
		return ""
	}
	var text strings.Builder
	for _, cells := range append([][]string{header, slices.Repeat([]string{"---"}, len(header))}, rows...) {
		text.WriteString("| " + strings.Join(cells, " | ") + " |\n")
	}
	return text.String()
}

// figure keeps three digits, or all that come before the point.
func figure(v float64) string {
	if v == 0 {
		return "0"
	}
	return strconv.FormatFloat(v, 'f', max(0, 2-int(math.Floor(math.Log10(v)))), 64)
}

func count(v float64) string { return strconv.FormatFloat(math.Round(v*10)/10, 'f', -1, 64) }
func times(v float64) string { return figure(v) + "×" }

// spread gives the median, and the quartiles to either side.
func spread(values []float64) string {
	sorted := slices.Sorted(slices.Values(values))
	return fmt.Sprintf("%s (%s–%s)", figure(median(sorted)), figure(sorted[len(sorted)/4]), figure(sorted[len(sorted)*3/4]))
}
