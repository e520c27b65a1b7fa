package main

import (
	"bufio"
	"encoding/json"
	"fmt"
	"io"
	"strconv"
	"strings"
	"text/tabwriter"
	"time"
	"unicode/utf16"
)

// Records and responses hold other people's text, which could move the cursor,
// forge a row or reorder a line. Everything printed passes through this file.

// printable writes what a terminal would act on as Go escapes it.
func printable(s string) string {
	return escape(s, func(r rune) string { return strings.Trim(strconv.QuoteRuneToASCII(r), "'") })
}

func escape(s string, spell func(rune) string) string {
	var b strings.Builder
	for _, r := range s {
		if strconv.IsPrint(r) {
			b.WriteRune(r)
		} else {
			b.WriteString(spell(r))
		}
	}
	return b.String()
}

// say writes one line to standard error.
func (a *app) say(format string, args ...any) {
	fmt.Fprintln(a.stderr, printable(fmt.Sprintf(format, args...)))
}

// every returns a say for progress, which keeps quiet for that long before each line.
func (a *app) every(pause time.Duration) func(format string, args ...any) {
	last := time.Now()
	return func(format string, args ...any) {
		if time.Since(last) >= pause {
			last = time.Now()
			a.say(format, args...)
		}
	}
}

// count returns "1 record" or "2 records".
func count(n int, noun string) string {
	if n != 1 {
		noun += "s"
	}
	return strconv.Itoa(n) + " " + noun
}

// print writes a command's result: value with --json, and otherwise rows.
func (a *app) print(value any, rows [][]string) error {
	if !a.JSON {
		return table(a.stdout, rows)
	}
	text, err := json.MarshalIndent(value, "", "  ")
	if err != nil {
		return err
	}
	// encoding/json lets through the controls above U+001F.
	_, err = fmt.Fprintln(a.stdout, escape(string(text), func(r rune) (spelled string) {
		if r == '\n' {
			return "\n"
		}
		for _, unit := range utf16.AppendRune(nil, r) {
			spelled += fmt.Sprintf(`\u%04x`, unit)
		}
		return spelled
	}))
	return err
}

func table(out io.Writer, rows [][]string) error {
	w := tabwriter.NewWriter(out, 0, 0, 2, ' ', 0)
	for _, row := range rows {
		cells := make([]string, len(row))
		for i, cell := range row {
			cells[i] = printable(cell)
		}
		fmt.Fprintln(w, strings.Join(cells, "\t"))
	}
	return w.Flush()
}

// excerpt shortens text that may run to megabytes.
func excerpt(text string) string {
	if short := fmt.Sprintf("%.200s", text); short != text {
		return fmt.Sprintf("%s... (%d bytes)", short, len(text))
	}
	return text
}

// confirm returns nil only if the person answers yes.
func (a *app) confirm(question string) error {
	fmt.Fprint(a.stderr, question, " [y/N] ")
	answer := make(chan string, 1)
	go func() {
		line, _ := bufio.NewReader(a.stdin).ReadString('\n') // no answer is a no
		answer <- strings.ToLower(strings.TrimSpace(line))
	}()
	select {
	case line := <-answer:
		if line == "y" || line == "yes" {
			return nil
		}
	case <-a.ctx.Done():
	}
	return no("not confirmed, so nothing was done; in a script, pass --yes")
}

// A finding is the result of one check by doctor or canary.
type finding struct {
	Level   level  `json:"level"`
	Subject string `json:"subject"`
	Detail  string `json:"detail"`
	Fix     string `json:"fix,omitempty"`
}

type level string

const (
	levelOK      level = "ok"
	levelNote    level = "note"
	levelWarning level = "warning" // a fault or not, by code that the check cannot see
	levelProblem level = "problem"
	levelUnknown level = "unknown" // the check could not be made
)

// report prints findings, and returns the error for the worst of them.
func (a *app) report(findings []finding) error {
	var rows [][]string
	levels := map[level]int{}
	for _, f := range findings {
		levels[f.Level]++
		rows = append(rows, []string{string(f.Level), f.Subject + ": " + f.Detail})
		if f.Fix != "" {
			rows = append(rows, []string{"", "fix: " + f.Fix})
		}
	}
	err := a.print(map[string]any{"ok": levels[levelProblem]+levels[levelUnknown] == 0, "findings": findings}, rows)
	switch {
	case levels[levelProblem] > 0:
		return no("problems found: %d", levels[levelProblem])
	case levels[levelUnknown] > 0:
		return fmt.Errorf("checks that could not be made: %d", levels[levelUnknown])
	}
	return err
}
