package manual

import (
	"strings"
	"testing"

	"golang.org/x/mod/modfile"

	"github.com/lambdaidem/toolkit/internal/rig"
)

// Go raises a user's version of any module in our graph to ours, whether or not they link it through us.
func TestTheRootModuleRaisesNoPinOfAnAddOnsLibrary(t *testing.T) {
	graph := shell(t, rig.Root(t), "go mod graph")
	for _, library := range []string{"github.com/jackc/", "github.com/redis/", "google.golang.org/", "go.opentelemetry.io/"} {
		for edge := range strings.Lines(graph) {
			if from, to, _ := strings.Cut(strings.TrimSpace(edge), " "); strings.HasPrefix(to, library) {
				t.Errorf("%s requires %s", from, to)
			}
		}
	}
}

// Go ignores a dependency's replacements, and refuses to install a command from a module that has any.
func TestTheRootModuleReplacesNothing(t *testing.T) {
	root, err := modfile.Parse("go.mod", []byte(read(t, "go.mod")), nil)
	rig.Must(t, err)
	for _, r := range root.Replace {
		t.Errorf("go.mod replaces %s", r.Old.Path)
	}
}
