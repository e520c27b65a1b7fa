package lambdaidem

import (
	"errors"
	"fmt"
	"strings"
)

// The default keys of the sources' records.

const keyAttribute = "Idempotency-Key"

// producerKey returns the value of the Idempotency-Key attribute, in any letter
// case, or else fallback. text reads an attribute's value.
func producerKey[V any](attributes map[string]V, text func(V) string, fallback string) (string, error) {
	key := ""
	for name, value := range attributes {
		if !strings.EqualFold(name, keyAttribute) {
			continue
		}
		found := strings.TrimSpace(text(value))
		if found == "" {
			return "", errors.New("the " + keyAttribute + " attribute is empty")
		}
		if key != "" && key != found {
			return "", errors.New("there are two " + keyAttribute + " attributes with different values")
		}
		key = found
	}
	if key == "" {
		return fallback, nil
	}
	return key, nil
}

// ownKey joins the parts of a source's own ID for a record. names says what they
// are, for the error if one is missing.
func ownKey(names string, parts ...string) (string, error) {
	key := JoinKey(parts...)
	if key == "" {
		return "", fmt.Errorf("the default key needs the record's %s; set KeyFields or Key if it has none", names)
	}
	return key, nil
}
