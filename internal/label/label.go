// Package label names and spells a message's labels, and says which are compared
// between duplicates. Records hold digests of the names and values, so neither may
// change; docs/internals/format.md specifies them. What is ignored may grow.
package label

import (
	"maps"
	"math/big"
	"slices"
	"strconv"
	"strings"
	"sync/atomic"
)

// The labels that are not attributes.
const (
	Queue   = "@queue"
	Topic   = "@topic"
	Stream  = "@stream"
	Table   = "@table"
	Subject = "@subject"
	Key     = "@key"
	Type    = "@type"
)

// Map is one message's labels.
type Map map[string]string

// Of returns the labels of a message's attributes, whose values text spells.
func Of[V any](attributes map[string]V, text func(V) string) Map {
	m := make(Map, len(attributes)+2)
	for name, value := range attributes {
		if strings.HasPrefix(name, "@") {
			name = "@" + name // so that it cannot pass for one of ours
		}
		m[name] = text(value)
	}
	return m
}

// With adds a label that is not an attribute, unless the message does not have it.
func (m Map) With(name, value string) Map {
	if value != "" {
		m[name] = value
	}
	return m
}

// OfWith is Of and then With, but the result must not be changed: messages whose
// attributes are all ignored share one.
func OfWith[V any](attributes map[string]V, text func(V) string, name, value string) Map {
	for attribute := range attributes {
		if !incidental(strings.ToLower(attribute)) {
			return Of(attributes, text).With(name, value)
		}
	}
	return Only(name, value)
}

var lastOnly atomic.Pointer[Map]

// Only returns the labels of a message that has no other. They must not be changed: the
// messages of a batch share them, since a map for each would outweigh a small payload.
func Only(name, value string) Map {
	if value == "" {
		return nil
	}
	if m := lastOnly.Load(); m != nil && (*m)[name] == value {
		return *m
	}
	m := Map{name: value}
	lastOnly.Store(&m)
	return m
}

// Join spells the values of a name that is repeated. Saying one again adds nothing.
func Join(values []string) string {
	if values = slices.Compact(values); len(values) == 1 {
		return values[0]
	}
	var b strings.Builder
	for _, value := range values {
		b.WriteString(strconv.Itoa(len(value)) + ":" + value)
	}
	return b.String()
}

// Number spells a decimal number with no exponent and no needless zero or sign.
// Anything else, and what is far past SQS's range, stays as it is.
func Number(text string) string {
	_, exponent, _ := strings.Cut(strings.ToLower(text), "e")
	if len(text) > 256 || len(strings.TrimLeft(exponent, "+-")) > 3 || strings.Trim(text, "0123456789+-.eE") != "" {
		return text
	}
	n, ok := new(big.Rat).SetString(text)
	if !ok {
		return text
	}
	decimals, _ := n.FloatPrec()
	return n.FloatString(decimals)
}

// Set is the names that a user has asked to ignore.
type Set map[string]bool

// NewSet returns the set of names, in any letter case.
func NewSet(names []string) Set {
	s := Set{}
	for _, name := range names {
		s[strings.ToLower(name)] = true
	}
	return s
}

// Compared returns the labels that count, under their names in lower case. It does
// not change labels, but may return it.
func (s Set) Compared(labels map[string]string) map[string]string {
	plain := true
	for name := range labels {
		plain = plain && name == strings.ToLower(name) && !s[name] && !incidental(name) && !frameworks(name, labels)
	}
	if plain {
		return labels
	}
	compared := fold(labels)
	var ignored []string
	for name := range compared {
		if s[name] || incidental(name) || frameworks(name, compared) {
			ignored = append(ignored, name) // not yet deleted, since frameworks looks at the others
		}
	}
	for _, name := range ignored {
		delete(compared, name)
	}
	return compared
}

// fold puts names in lower case, and joins the values of those that become one.
func fold(labels map[string]string) map[string]string {
	folded := make(map[string]string, len(labels))
	for name, value := range labels {
		folded[strings.ToLower(name)] = value
	}
	if len(folded) == len(labels) {
		return folded
	}
	values := map[string][]string{}
	for _, name := range slices.Sorted(maps.Keys(labels)) {
		lower := strings.ToLower(name)
		values[lower] = append(values[lower], labels[name])
	}
	for name := range folded {
		folded[name] = Join(values[name])
	}
	return folded
}
