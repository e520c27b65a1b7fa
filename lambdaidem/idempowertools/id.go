package idempowertools

import (
	"bytes"
	"cmp"
	"encoding/base64"
	"encoding/hex"
	"errors"
	"fmt"
	"math"
	"slices"
	"strconv"
	"strings"
	"unicode/utf16"

	"github.com/go-json-experiment/json/jsontext"

	"golang.org/x/text/cases"
	"golang.org/x/text/language"

	"github.com/lambdaidem/toolkit/internal/payload"

	verdict "github.com/lambdaidem/toolkit/internal/verdict"
)

// ID returns the ID of Powertools' record for a key.
//
// The key is the value that the old function's JMESPath expression selects, or the whole
// event if it has none: a string for "id", a slice for "[user, id]". It is encoded by
// encoding/json, so a []byte is no way to pass text. Pass a number or an object as the
// event's own [json.RawMessage]: a struct may drop members, and to Python 1.0 is not 1.
// Spacing does not matter, nor does the order of members unless two differ only in case.
//
// A key that is null, the empty string or not valid JSON is lambdaidem.ErrNoKey.
func (t *Table) ID(key any) (string, error) {
	d := javaScript
	if t.config.Language == Python {
		d = python
	}
	spelled, err := d.spell(key)
	if err != nil {
		return "", verdict.NoKey(fmt.Errorf("idempowertools: %w", err))
	}
	h := t.config.Hash()
	h.Write(spelled)
	return t.config.Prefix + "#" + d.digest(h.Sum(nil)), nil
}

// dialect is how a language writes the JSON that it hashes, and then the hash.
type dialect struct {
	comma, colon string
	order        func([]member) []member
	quote        func(string) []byte
	number       func(literal string, value float64) []byte
	digest       func([]byte) string
}

type member struct {
	name  string
	value []byte
}

func (d *dialect) spell(key any) ([]byte, error) {
	if _, ok := key.([]byte); ok {
		return nil, errors.New("the key is a []byte: pass text as a string, and JSON as a json.RawMessage")
	}
	data, err := payload.MarshalWhole(key)
	if err != nil {
		return nil, err
	}
	if s := string(data); s == "null" || s == `""` {
		return nil, errors.New("the key is empty")
	}
	return d.value(jsontext.NewDecoder(bytes.NewReader(data)))
}

func (d *dialect) value(in *jsontext.Decoder) ([]byte, error) {
	token, err := in.ReadToken()
	if err != nil {
		return nil, err
	}
	switch kind := token.Kind(); kind {
	case '[', '{':
		return d.container(in, kind == '{')
	case '"':
		return d.quote(token.String()), nil
	case '0':
		value, err := strconv.ParseFloat(token.String(), 64)
		if err != nil {
			return nil, errors.New("a number in the key is out of range")
		}
		return d.number(token.String(), value), nil
	}
	return []byte(token.String()), nil
}

// container spells the rest of an array or an object.
func (d *dialect) container(in *jsontext.Decoder, isObject bool) ([]byte, error) {
	var members []member
	for in.PeekKind() != ']' && in.PeekKind() != '}' {
		var m member
		if isObject {
			name, err := in.ReadToken()
			if err != nil {
				return nil, err
			}
			m.name = name.String()
		}
		var err error
		if m.value, err = d.value(in); err != nil {
			return nil, err
		}
		members = append(members, m)
	}
	out, end := []byte("["), "]"
	if isObject {
		out, end, members = []byte("{"), "}", d.order(members)
	}
	for i, m := range members {
		if i > 0 {
			out = append(out, d.comma...)
		}
		if isObject {
			out = append(append(out, d.quote(m.name)...), d.colon...)
		}
		out = append(out, m.value...)
	}
	_, err := in.ReadToken()
	return append(out, end...), err
}

// javaScript is JSON.stringify, after Powertools has sorted each object's names in lower case.
var javaScript = &dialect{
	comma: ",", colon: ":", digest: base64.StdEncoding.EncodeToString, quote: quoteMinimally,
	order: func(members []member) []member {
		// The sorted object is built by assignment, which makes no member of this name.
		members = slices.DeleteFunc(members, func(m member) bool { return m.name == "__proto__" })
		folded, lower := make(map[string][]uint16, len(members)), cases.Lower(language.Und)
		for _, m := range members {
			folded[m.name] = utf16.Encode([]rune(lower.String(m.name)))
		}
		slices.SortStableFunc(members, func(x, y member) int {
			return cmp.Or(cmp.Compare(arrayIndex(x.name), arrayIndex(y.name)), slices.Compare(folded[x.name], folded[y.name]))
		})
		return members
	},
	number: func(_ string, value float64) []byte {
		if value == 0 { // -0 too
			return []byte("0")
		}
		return []byte(jsontext.Float(value).String())
	},
}

// arrayIndex ranks a name as a JavaScript object does: whole numbers first, by value.
func arrayIndex(name string) uint64 {
	if n, err := strconv.ParseUint(name, 10, 32); err == nil && strconv.FormatUint(n, 10) == name {
		return n
	}
	return math.MaxUint32 // which is itself no index
}

func quoteMinimally(s string) []byte {
	quoted, _ := jsontext.AppendQuote(nil, s) // the decoder has refused what is not UTF-8
	return quoted
}

// python is json.dumps with sort_keys.
var python = &dialect{
	comma: ", ", colon: ": ", digest: hex.EncodeToString,
	order: func(members []member) []member {
		slices.SortFunc(members, func(x, y member) int { return strings.Compare(x.name, y.name) })
		return members
	},
	quote: func(s string) (ascii []byte) {
		for _, unit := range utf16.Encode([]rune(string(quoteMinimally(s)))) {
			if unit <= '~' {
				ascii = append(ascii, byte(unit))
			} else {
				ascii = fmt.Appendf(ascii, `\u%04x`, unit)
			}
		}
		return ascii
	},
	number: func(literal string, value float64) []byte {
		switch size := math.Abs(value); {
		case literal == "-0":
			return []byte("0")
		case !strings.ContainsAny(literal, ".eE"): // an int, which keeps every digit
			return []byte(literal)
		case size >= 1e16 || size != 0 && size < 1e-4:
			return strconv.AppendFloat(nil, value, 'e', -1, 64)
		case value == math.Trunc(value):
			return append(strconv.AppendFloat(nil, value, 'f', -1, 64), ".0"...)
		}
		return strconv.AppendFloat(nil, value, 'f', -1, 64)
	},
}
