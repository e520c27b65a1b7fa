package stack

import (
	"encoding/json"
	"os"
	"path/filepath"
	"strings"

	"go.yaml.in/yaml/v3"

	"github.com/lambdaidem/toolkit/internal/rig"
)

// Template is template.yaml. Short forms are spelled out: `!Ref X` is {"Ref": "X"}, and
// `!GetAtt X.Arn` is {"Fn::GetAtt": "X.Arn"}. A test may edit it before Deploy, to shorten a timeout.
type Template struct {
	Globals    struct{ Function map[string]any }
	Parameters map[string]struct{ Default any }
	Resources  map[string]Resource
}

// Resource is one entry under Resources.
type Resource struct {
	Type       string
	Properties map[string]any
}

// Load reads template.yaml. It needs no stack.
func Load(t rig.TB) *Template {
	t.Helper()
	text, err := os.ReadFile(filepath.Join(rig.Root(t), "template.yaml"))
	rig.Must(t, err)
	return Parse(t, text)
}

// Parse reads any template.
func Parse(t rig.TB, text []byte) *Template {
	t.Helper()
	var root yaml.Node
	rig.Must(t, yaml.Unmarshal(text, &root))
	spellOut(&root)
	var tree any
	rig.Must(t, root.Decode(&tree))
	return As[*Template](t, tree)
}

func spellOut(n *yaml.Node) {
	for _, child := range n.Content {
		spellOut(child)
	}
	name, tagged := strings.CutPrefix(n.Tag, "!")
	if !tagged || strings.HasPrefix(name, "!") { // "!!str" and the like are YAML's own
		return
	}
	if name != "Ref" {
		name = "Fn::" + name
	}
	argument := *n
	argument.Tag = ""
	*n = yaml.Node{Kind: yaml.MappingNode, Content: []*yaml.Node{{Kind: yaml.ScalarNode, Value: name}, &argument}}
}

// As converts a part of the template to a T, matching fields as encoding/json does.
func As[T any](t rig.TB, part any) T {
	t.Helper()
	text, err := json.Marshal(part)
	rig.Must(t, err)
	var out T
	rig.Must(t, json.Unmarshal(text, &out))
	return out
}
