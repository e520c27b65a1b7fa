package payload

import (
	"crypto/sha256"
	"fmt"
	"strings"

	"github.com/tidwall/gjson"
)

// Print digests doc and the named fields, a missing one being unlike any value.
// If doc has none of them, as after a typo, there are no Fields, so that all of
// it is compared. It fails if a field is ambiguous or out of reach, and still
// sets Whole and Format1.
func (ps Paths) Print(doc []byte) (Print, error) {
	whole, valid := format2.digest(doc)
	p := Print{Whole: whole, Format1: func() (Digest, error) { return ps.Format1(doc) }}
	if len(ps) == 0 {
		return p, nil
	}
	var root gjson.Result // which has no fields, if doc is not JSON
	if valid {
		root = gjson.Parse(asString(TrimBOM(doc)))
	} else {
		root, _ = parse(doc)
	}
	values, err := ps.digests(func(p path) (Digest, bool, error) { return p.digest(format2, root, 0) })
	p.Fields = ps.fields(values)
	return p, err
}

// Format1 is the fingerprint of doc in record format 1: that of the named
// fields, or of the whole if doc has none of them. It fails if one is ambiguous.
func (ps Paths) Format1(doc []byte) (Digest, error) {
	if len(ps) > 0 {
		root, _ := parse(doc)
		values, err := ps.digests(func(p path) (Digest, bool, error) { return p.digest(format1, root, 0) })
		if err != nil {
			return Digest{}, err
		}
		if values != nil {
			return Combine("fields", values...), nil
		}
	}
	whole, _ := format1.digest(doc)
	return whole, nil
}

// FormValue is one value in a form.
type FormValue struct {
	Name, Text string
	Digest     Digest // of Text, and of whatever else says what it means
}

// InForm is Print's Fields for a form, whose values must be sorted by name. The
// path "data.id" takes in every value named data[id] or data.id, or by a name
// below those, and the member "id" of JSON in a value named data.
func (ps Paths) InForm(form []FormValue) ([]Field, error) {
	values, err := ps.digests(func(p path) (_ Digest, found bool, _ error) {
		var parts []Digest
		for _, v := range form {
			depth := p.depthOf(v.Name)
			if depth == 0 {
				continue
			}
			sum, exists := v.Digest, true
			if depth < len(p.names) {
				var err error
				if sum, exists, err = p.digest(format2, gjson.Result{Type: gjson.String, Str: v.Text}, depth); err != nil {
					return Digest{}, false, err
				}
			}
			parts, found = append(parts, sha256.Sum256([]byte(v.Name)), sum), found || exists
		}
		return Combine("form", parts...), found, nil
	})
	return ps.fields(values), err
}

// depthOf counts the names of p that a name in a form stands for: all of them if
// it lies at or below p, fewer if p goes on into its value, and none otherwise.
func (p path) depthOf(formName string) int {
	rest := formName
	for i, name := range p.names {
		if i > 0 {
			switch rest = strings.TrimPrefix(rest, "]"); {
			case rest == "":
				return i
			case strings.HasPrefix(rest, "[]"):
				return len(p.names) // a list without indexes is compared whole
			case rest[0] != '[' && rest[0] != '.':
				return 0
			}
			rest = rest[1:]
		}
		if len(rest) < len(name) || !strings.EqualFold(rest[:len(name)], name) {
			return 0
		}
		rest = rest[len(name):]
	}
	if rest != "" && !strings.Contains("[].", rest[:1]) {
		return 0
	}
	return len(p.names)
}

func (p path) digest(f format, at gjson.Result, from int) (sum Digest, found bool, err error) {
	field, err := p.find(f, at, from)
	sum, _ = f.digest(asBytes(field.Raw))
	return sum, field.Exists(), err
}

// digests returns the digest of each path's value, or nil if none is found.
func (ps Paths) digests(of func(path) (sum Digest, found bool, err error)) ([]Digest, error) {
	values, some := make([]Digest, len(ps)), false
	for i, p := range ps {
		sum, found, err := of(p)
		if err != nil {
			return nil, fmt.Errorf("fingerprint field %q %w", p.text, err)
		}
		values[i], some = sum, some || found
	}
	if !some {
		return nil, nil
	}
	return values, nil
}

func (ps Paths) fields(values []Digest) (fields []Field) {
	for i, value := range values {
		fields = append(fields, Field{ps[i].text, Combine("field "+ps[i].text, value)})
	}
	return fields
}
