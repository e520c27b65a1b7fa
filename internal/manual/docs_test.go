package manual

import (
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/lambdaidem/toolkit/internal/rig"
)

// files returns the project's files that match a pattern, relative to its root.
func files(t *testing.T, pattern string) []string {
	t.Helper()
	list := exec.CommandContext(t.Context(), "git", "ls-files", "-z", "--cached", "--others", "--exclude-standard", pattern)
	list.Dir = rig.Root(t)
	out, err := list.Output()
	if err != nil || len(out) == 0 {
		t.Fatalf("git found no %s: %v", pattern, err)
	}
	return strings.Split(strings.TrimSuffix(string(out), "\x00"), "\x00")
}

func read(t *testing.T, name string) string {
	t.Helper()
	b, err := os.ReadFile(filepath.Join(rig.Root(t), name))
	rig.Must(t, err)
	return string(b)
}

func blocks(markdown, language string) (code []string) {
	for _, m := range regexp.MustCompile("(?s)```"+language+"\n(.*?)```").FindAllStringSubmatch(markdown, -1) {
		code = append(code, m[1])
	}
	return code
}

func unspaced(code string) string { return strings.Join(strings.Fields(code), " ") }

func TestEveryGoBlockIsCopiedFromCodeThatCompiles(t *testing.T) {
	var compiled []string
	for _, name := range files(t, "*.go") {
		if !strings.Contains(name, "testdata/") {
			compiled = append(compiled, unspaced(read(t, name)))
		}
	}
	checked := 0
	for _, page := range files(t, "*.md") {
		for _, block := range blocks(read(t, page), "go") {
			checked++
			want := unspaced(block)
			if !slices.ContainsFunc(compiled, func(code string) bool { return strings.Contains(code, want) }) {
				t.Errorf("%s has code that is in no Go file:\n%s", page, block)
			}
		}
	}
	if checked == 0 {
		t.Error("found no Go blocks")
	}
}

func TestEveryLinkWithinTheProjectLeadsSomewhere(t *testing.T) {
	link, heading := regexp.MustCompile(`\]\(([^):#]*)(?:#([^)]*))?\)`), regexp.MustCompile(`(?m)^#+ (.*)$`)
	code, punctuation := regexp.MustCompile("(?s)```.*?```|`[^`\n]*`"), regexp.MustCompile(`[^\w -]`)
	for _, page := range files(t, "*.md") {
		for _, m := range link.FindAllStringSubmatch(code.ReplaceAllString(read(t, page), ""), -1) {
			target := page
			if m[1] != "" {
				target = filepath.Join(filepath.Dir(page), m[1])
			}
			if _, err := os.Stat(filepath.Join(rig.Root(t), target)); err != nil {
				t.Errorf("%s links to %s, which is missing", page, target)
			} else if m[2] != "" && !slices.ContainsFunc(heading.FindAllStringSubmatch(read(t, target), -1), func(h []string) bool {
				return strings.ReplaceAll(punctuation.ReplaceAllString(strings.ToLower(h[1]), ""), " ", "-") == m[2]
			}) {
				t.Errorf("%s links to #%s, which is no heading of %s", page, m[2], target)
			}
		}
	}
}

func TestTheManualStaysShort(t *testing.T) {
	words := 0
	for _, page := range append(files(t, ":(glob)docs/*.md"), "README.md") {
		words += len(strings.Fields(read(t, page)))
	}
	if words > 13_000 {
		t.Errorf("the manual has %d words: say fewer things, and move exact rules to doc comments", words)
	}
}
