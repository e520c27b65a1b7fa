package payload

import (
	"bytes"
	"encoding/hex"
	"errors"
	"fmt"
	"strings"

	"github.com/go-json-experiment/json/jsontext"
	"github.com/tidwall/gjson"
)

// Keys returns the text of each field, for use in a key. It fails if doc is not
// JSON or a field is missing, null, empty, ambiguous or out of reach. Its errors
// quote paths, never values.
func (ps Paths) Keys(doc []byte) ([]string, error) {
	root, ok := parse(doc)
	if !ok {
		return nil, fmt.Errorf("%w, so it has no key fields", notJSON(doc))
	}
	keys := make([]string, len(ps))
	for i, p := range ps {
		field, err := p.find(format2, root, 0)
		if err == nil {
			keys[i], err = keyText(field)
		}
		if err != nil {
			return nil, fmt.Errorf("key field %q %w", p.text, err)
		}
		keys[i] = strings.Clone(keys[i]) // it may be a view of doc
	}
	return keys, nil
}

// keyText gives every spelling of a value one text, since two keys for one
// value would run the work twice.
func keyText(field gjson.Result) (string, error) {
	switch field.Type {
	case gjson.Null:
		return "", errors.New("is missing or null")
	case gjson.String:
		text, err := jsontext.AppendUnquote(nil, field.Raw)
		if err != nil {
			return "", errors.New("is not valid Unicode")
		}
		if len(text) > 0 {
			return string(text), nil
		}
	case gjson.Number:
		if strings.ContainsAny(field.Raw, "eE") {
			return "", errors.New("is a number with an exponent, which may have lost digits: send it as a string")
		}
		if strings.Contains(field.Raw, ".") {
			return strings.TrimSuffix(strings.TrimRight(field.Raw, "0"), "."), nil
		}
		return field.Raw, nil
	case gjson.True, gjson.False:
		return field.Raw, nil
	case gjson.JSON:
		if raw := asBytes(field.Raw); !hollow(raw) {
			sum, _ := format1.digest(raw) // a key is the same in every format
			return hex.EncodeToString(sum[:]), nil
		}
	}
	return "", errors.New("is empty")
}

// hollow reports whether valid JSON has no values but nulls, empty strings and
// containers of those. Every message whose IDs were never set would share it.
func hollow(doc []byte) bool {
	dec := jsontext.NewDecoder(bytes.NewBuffer(doc), lenient...)
	for {
		token, err := dec.ReadToken()
		if err != nil {
			return true
		}
		switch token.Kind() {
		case '0', 't', 'f':
			return false
		case '"':
			within, count := dec.StackIndex(dec.StackDepth())
			if isName := within == '{' && count%2 == 1; !isName && token.String() != "" {
				return false
			}
		}
	}
}
