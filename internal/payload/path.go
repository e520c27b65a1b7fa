package payload

import (
	"bytes"
	"errors"
	"fmt"
	"regexp"
	"strconv"
	"strings"
	"unsafe"

	"github.com/go-json-experiment/json/jsontext"
	"github.com/tidwall/gjson"
)

// Paths name fields of a JSON document.
type Paths []path

type path struct {
	text  string
	names []string
}

// ParsePaths reads paths such as "order.id" or "items.0.sku". A backslash makes
// the next character part of a name. Wildcards and the like are refused, since
// a path that never matches would quietly compare nothing.
func ParsePaths(texts []string) (Paths, error) {
	if len(texts) == 0 {
		return nil, nil
	}
	const name = `(?:\\.|[^\\.*?#|\[\]])+`
	whole, part, escape := regexp.MustCompile(`^`+name+`(?:\.`+name+`)*$`), regexp.MustCompile(name), regexp.MustCompile(`\\(.)`)
	paths := make(Paths, len(texts))
	for i, text := range texts {
		if !whole.MatchString(text) || strings.HasPrefix(text, "$.") {
			return nil, fmt.Errorf(`%q is not a path: write names and indexes joined by dots, such as "items.0.sku", with a backslash before any of .*?#|[] in a name`, text)
		}
		paths[i].text = text
		for _, n := range part.FindAllString(text, -1) {
			paths[i].names = append(paths[i].names, escape.ReplaceAllString(n, "$1"))
		}
	}
	return paths, nil
}

// lenient lets through what is only a fault in a field that is used.
var lenient = []jsontext.Options{jsontext.AllowDuplicateNames(true), jsontext.AllowInvalidUTF8(true)}

func parse(doc []byte) (gjson.Result, bool) {
	doc = TrimBOM(doc)
	if !jsontext.Value(doc).IsValid(lenient...) {
		return gjson.Result{}, false
	}
	return gjson.Parse(asString(doc)), true
}

// gjson reads strings and jsontext reads bytes. Neither writes, and a copy at
// each crossing would hold a large payload many times over.
func asString(b []byte) string { return unsafe.String(unsafe.SliceData(b), len(b)) }
func asBytes(s string) []byte  { return unsafe.Slice(unsafe.StringData(s), len(s)) }

// notJSON says where parse gave up. The decoder's own message would quote doc.
func notJSON(doc []byte) error {
	text := TrimBOM(doc)
	dec := jsontext.NewDecoder(bytes.NewBuffer(text), lenient...)
	_, err := dec.ReadValue()
	rest := bytes.TrimLeft(text[dec.InputOffset():], " \t\r\n")
	if syntax, ok := errors.AsType[*jsontext.SyntacticError](err); ok {
		rest = text[syntax.ByteOffset:]
	}
	return fmt.Errorf("the payload is not JSON in UTF-8 (at byte offset %d of %d)", len(doc)-len(rest), len(doc))
}

// find follows the names of p from the one at index from. It matches them in any
// letter case, because encoding/json does: the guard must see the same field as
// the handler. For that reason too, two matches are an error.
func (p path) find(f format, at gjson.Result, from int) (gjson.Result, error) {
	for i := from; i < len(p.names); i++ {
		name := p.names[i]
		if f != format1 {
			at = unwrap(at)
		}
		var found gjson.Result
		matches := 0
		if at.IsObject() {
			at.ForEach(func(key, value gjson.Result) bool {
				if strings.EqualFold(key.Str, name) {
					found = value
					matches++
				}
				return matches < 2
			})
		} else if _, err := strconv.ParseUint(name, 10, 31); err == nil && at.IsArray() {
			found = at.Get(name)
		} else if what := obstacle(at); what != "" && i > 0 && f != format1 {
			// Called missing, the field would be equal in every payload.
			return found, fmt.Errorf("cannot be reached: %q is %s", p.names[i-1], what)
		}
		if matches > 1 {
			return found, fmt.Errorf("is ambiguous: the payload has %q more than once, counting other letter cases", name)
		}
		at = found
	}
	return at, nil
}

// unwrap returns the JSON that a string holds, and any other value as it is.
func unwrap(at gjson.Result) gjson.Result {
	for at.Type == gjson.String {
		text := asBytes(at.Str)
		var err error
		if at.Raw != "" && bytes.ContainsRune(text, '\ufffd') {
			// gjson reads every broken escape as that character.
			text, err = jsontext.AppendUnquote(nil, at.Raw)
		}
		inner, ok := parse(text)
		if err != nil || !ok {
			break
		}
		at = inner
	}
	return at
}

// obstacle describes a value that has data, but none under a name.
func obstacle(at gjson.Result) string {
	switch {
	case at.Type == gjson.String:
		return "a string that does not hold JSON"
	case at.Type == gjson.Number:
		return "a number"
	case at.IsBool():
		return "a boolean"
	case at.IsArray() && at.Get("0").Exists(): // PHP writes an empty object as []
		return "an array, so an index must follow it"
	}
	return ""
}
