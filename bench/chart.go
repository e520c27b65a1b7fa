package main

import (
	"fmt"
	"slices"
	"strings"
)

var colours = map[string]string{ours: "#0b6bcb", powertools: "#e08a1e", baseline: "#7d8793"}

// chart draws the headline cases and the cold start, or nothing if none ran.
// Each panel has its own scale, which starts at zero.
func (c comparison) chart() string {
	const width, left, panel, longest, bar = 900, 240, 330, 250, 15
	var svg strings.Builder
	text := func(x, y int, attributes, s string) {
		fmt.Fprintf(&svg, "<text x=\"%d\" y=\"%d\" %s>%s</text>\n", x, y, attributes, s)
	}
	text(20, 30, `font-size="17" font-weight="bold"`, "One invocation: shorter is better")
	for i, name := range c.contenders {
		fmt.Fprintf(&svg, "<rect x=\"%d\" y=\"44\" width=\"12\" height=\"12\" fill=\"%s\"/>\n", 20+120*i, colours[name])
		text(38+120*i, 55, "", name)
	}
	text(width-20, 55, `text-anchor="end" fill="#57606a"`, "DynamoDB is a stand-in. Each group has its own scale.")

	y, drawn := 70, false
	heading := func(first, second string) {
		text(left, y+16, `font-weight="bold"`, first)
		text(left+panel, y+16, `font-weight="bold"`, second)
		y += 26
	}
	group := func(title string, names []string, secondUnit string, of func(name string) [2]float64) {
		text(left-14, y+len(names)*bar/2+4, `text-anchor="end"`, title)
		for column, unit := range []string{"ms", secondUnit} {
			var values []float64
			for _, name := range names {
				values = append(values, of(name)[column])
			}
			for i, v := range values {
				x, length := left+column*panel, max(1, int(longest*v/slices.Max(values)))
				fmt.Fprintf(&svg, "<rect x=\"%d\" y=\"%d\" width=\"%d\" height=\"%d\" fill=\"%s\"/>\n", x, y+i*bar, length, bar-2, colours[names[i]])
				text(x+length+6, y+i*bar+11, `font-size="11"`, figure(v)+" "+unit)
			}
		}
		y, drawn = y+len(names)*bar+14, true
	}
	for _, r := range c.rows {
		if !r.headline {
			continue
		}
		if !drawn {
			heading("Wall time", "DynamoDB, for a million messages")
		}
		group(r.name, c.contenders, "dollars", func(name string) [2]float64 {
			return [2]float64{median(r.samples[name].wall), r.cost(r.samples[name])}
		})
	}
	if len(c.cold) > 0 {
		heading("Start to first answer", "Peak memory")
		group("cold start", c.contenders, "MB", func(name string) [2]float64 {
			return [2]float64{median(c.cold[name].wall), median(c.cold[name].memory)}
		})
	}
	if !drawn {
		return ""
	}
	return fmt.Sprintf(`<svg xmlns="http://www.w3.org/2000/svg" width="%d" height="%d" viewBox="0 0 %[1]d %[2]d" font-family="sans-serif" font-size="13" fill="#1f2328">
<rect width="100%%" height="100%%" fill="#fff"/>
%s</svg>
`, width, y+6, svg.String())
}
