package mutants

import (
	"encoding/json"
	"flag"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/lambdaidem/toolkit/internal/rig"
)

var build = flag.Bool("build", false, "build each mutant and run a simulation on it, which takes minutes")

// mutant is the guard with one rule taken out: in a file, old is replaced by with.
type mutant struct{ rule, file, old, with string }

// What a simulation prints of a broken invariant. A failure to compile, a panic or a
// hang is no catch.
var caught = regexp.MustCompile(`seed \d+|VIOLATED [^:]*|message \d+ (was acknowledged|took)|want 85% or more|some messages ran twice`)

func TestTheLossOfASafetyRuleIsCaught(t *testing.T) {
	for _, m := range safety {
		t.Run(m.rule, func(t *testing.T) { m.try(t, "./internal/sim", "-seeds=100000") })
	}
}

func TestTheLossOfAProgressRuleIsCaught(t *testing.T) {
	for _, m := range progress {
		t.Run(m.rule, func(t *testing.T) { m.try(t, "./internal/sim/progress", "-failfast") })
	}
}

// try checks that the mutant still fits the code, and with -build that the tests fail on it.
func (m mutant) try(t *testing.T, tests ...string) {
	path := filepath.Join(rig.Root(t), m.file)
	source, err := os.ReadFile(path)
	rig.Must(t, err)
	if n := strings.Count(string(source), m.old); n != 1 {
		t.Fatalf("%s has %q %d times; mend the table", m.file, m.old, n)
	}
	if !*build {
		return
	}
	dir := t.TempDir()
	changed, overlay := filepath.Join(dir, "changed.go"), filepath.Join(dir, "overlay.json")
	replace, err := json.Marshal(map[string]any{"Replace": map[string]string{path: changed}})
	rig.Must(t, err)
	rig.Must(t, os.WriteFile(overlay, replace, 0o600))
	rig.Must(t, os.WriteFile(changed, []byte(strings.Replace(string(source), m.old, m.with, 1)), 0o600))

	run := exec.CommandContext(t.Context(), "go", append([]string{"test", "-overlay", overlay, "-vet=off", "-count=1"}, tests...)...)
	run.Dir = rig.Root(t)
	out, err := run.CombinedOutput()
	found := caught.FindAllString(string(out), 2)
	if err == nil || found == nil {
		t.Fatalf("not caught: %.2000s", out)
	}
	t.Log(strings.Join(found, ": "))
}
