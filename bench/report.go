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
const millionWrites, millionReads = 0.625, 0.125

const methodPage = "docs/internals/benchmark.md"

// pageOf says where -write puts each section.
var pageOf = map[string]string{"ratios": "docs/performance.md", "warm": methodPage, "cold": methodPage, "bulk": methodPage, "machine": methodPage}

// section is a table of figures.
type section struct{ name, text string }

// splice puts a section between its two markers in page.
func splice(page string, s section) (string, error) {
	begin, end := "<!-- bench:"+s.name+" -->\n", "<!-- /bench:"+s.name+" -->"
	before, rest, _ := strings.Cut(page, begin)
	_, after, ok := strings.Cut(rest, end)
	if !ok {
		return "", fmt.Errorf("the page lacks the markers of section %s", s.name)
	}
	return before + begin + s.text + end + after, nil
}

func (c comparison) sections() []section {
	return []section{{"ratios", c.ratios()}, {"warm", c.warm()}, {"cold", c.coldStarts()}}
}

// ratios gives Powertools' figures over ours, in bold where we lose.
func (c comparison) ratios() string {
	ratio := func(theirs, ours float64) string {
		text := strconv.FormatFloat(theirs/ours, 'f', 2, 64) + "×"
		if text < "1" {
			return "**" + text + "**"
		}
		return text
	}
	var rows [][]string
	for _, r := range c.rows {
		if us, them := r.samples[ours], r.samples[powertools]; r.headline && us != nil && them != nil {
			rows = append(rows, []string{r.name, ratio(median(them.wall), median(us.wall)), ratio(r.cost(them), r.cost(us))})
		}
	}
	return markdown([]string{"Case", "Faster", "Cheaper"}, rows)
}

// cost is DynamoDB's, in dollars for a million records.
func (w workload) cost(s *sample) float64 {
	return s.each(float64(s.writeUnits)*millionWrites+float64(s.readUnits)*millionReads) / float64(w.records)
}

// warm has each contender's figure in every cell.
func (c comparison) warm() string {
	var rows [][]string
	for _, r := range c.rows {
		cell := func(of func(*sample) string) string {
			var figures []string
			for _, name := range c.contenders {
				figures = append(figures, of(r.samples[name]))
			}
			return strings.Join(figures, " / ")
		}
		rows = append(rows, []string{
			r.name,
			cell(func(s *sample) string { return figure(median(s.wall)) }),
			cell(func(s *sample) string { return figure(s.each(s.cpu)) }),
			cell(func(s *sample) string { return count(s.each(float64(s.requests))) }),
			cell(func(s *sample) string { return figure(r.cost(s)) }),
		})
	}
	return markdown([]string{strings.Join(c.contenders, " / "), "Wall, ms", "CPU, ms", "Requests", "$ a million"}, rows)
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
	rows = append(rows, []string{"Rounds", strconv.Itoa(b.rounds)}, []string{"Latency", b.route.latency.String()})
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

// spread gives the median, and the quartiles to either side.
func spread(values []float64) string {
	sorted := slices.Sorted(slices.Values(values))
	return fmt.Sprintf("%s (%s–%s)", figure(median(sorted)), figure(sorted[len(sorted)/4]), figure(sorted[len(sorted)*3/4]))
}
