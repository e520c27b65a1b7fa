// Package label says which of a message's labels are compared between duplicates.
package label

import (
	"maps"
	"slices"
	"strconv"
	"strings"
)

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

// Compared returns the labels that count, under their names in lower case.
func (s Set) Compared(labels map[string]string) map[string]string {
	plain := true
	for name := range labels {
		plain = plain && name == strings.ToLower(name) && s.counts(name)
	}
	if plain {
		return labels
	}
	compared := make(map[string]string, len(labels))
	// In order, so that two spellings of one name always merge alike.
	for _, name := range slices.Sorted(maps.Keys(labels)) {
		folded, value := strings.ToLower(name), labels[name]
		if other, twice := compared[folded]; twice && other != value {
			value = strconv.Quote(other) + value
		}
		if s.counts(folded) {
			compared[folded] = value
		}
	}
	return compared
}

func (s Set) counts(name string) bool { return !s[name] && name != "idempotency-key" }
