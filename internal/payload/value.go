package payload

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"reflect"
	"strings"
	"unicode/utf8"
)

// Of fingerprints a Go value. Bytes, and a string that holds a JSON object or
// array, are taken as a document; nil gives zero digests. Any other value is
// taken as JSON, and is refused unless that shows all of it.
func Of(v any) (Print, error) {
	var whole Paths
	switch v := v.(type) {
	case nil:
		return Print{Format1: func() (Digest, error) { return Digest{}, nil }}, nil
	case []byte:
		return whole.Print(v)
	case json.RawMessage:
		return whole.Print(v)
	case string:
		text := strings.TrimLeft(v, "\ufeff \t\r\n")
		if strings.HasPrefix(text, "{") || strings.HasPrefix(text, "[") || !utf8.ValidString(v) {
			return whole.Print([]byte(v))
		}
	}
	doc, err := Marshal(v)
	if err == nil {
		err = inspector{strict: true}.visible(reflect.ValueOf(v))
	}
	if err != nil {
		return Print{}, err
	}
	return whole.Print(doc)
}

// Marshal encodes v as Lambda encodes a response. A panic in one of v's own
// methods is an error.
func Marshal(v any) (doc []byte, err error) {
	defer func() {
		if p := recover(); p != nil {
			err = fmt.Errorf("encoding %T panicked: %v", v, p)
		}
	}()
	var buf bytes.Buffer
	enc := json.NewEncoder(&buf)
	enc.SetEscapeHTML(false)
	err = enc.Encode(v)
	return bytes.TrimSuffix(buf.Bytes(), []byte("\n")), err
}

// MarshalWhole is Marshal, but fails where encoding/json would silently drop or
// alter data. A field tagged `json:"-"` is left out by choice, and a type that
// marshals itself is trusted.
func MarshalWhole(v any) ([]byte, error) {
	// Marshal goes first, as it is what refuses cyclic values.
	doc, err := Marshal(v)
	if err != nil {
		return nil, err
	}
	return doc, inspector{}.visible(reflect.ValueOf(v))
}

// inspector looks for data that JSON leaves out. If strict, a tag is no excuse.
type inspector struct{ strict bool }

func (in inspector) visible(v reflect.Value) error {
	if !v.IsValid() || v.Kind() <= reflect.Complex128 {
		return nil
	}
	s := plain
	if t := v.Type(); t != reflect.TypeFor[string]() {
		s = shapeOf(t)
	}
	if v.Kind() != reflect.Pointer && v.Kind() != reflect.Interface && (s.marshals || s.pointerMarshals && v.CanAddr()) {
		return eclipsed(v)
	}
	switch v.Kind() {
	case reflect.String:
		if !utf8.ValidString(v.String()) {
			return errors.New("JSON would alter a string that is not valid UTF-8")
		}
	case reflect.Pointer, reflect.Interface:
		return in.visible(v.Elem())
	case reflect.Slice, reflect.Array:
		for i := 0; i < v.Len() && v.Type().Elem().Kind() > reflect.Complex128; i++ {
			if err := in.visible(v.Index(i)); err != nil {
				return err
			}
		}
	case reflect.Map:
		for it := v.MapRange(); it.Next(); {
			if err := errors.Join(in.visible(it.Key()), in.visible(it.Value())); err != nil {
				return err
			}
		}
	case reflect.Struct:
		for _, f := range s.fields {
			value, err := v.FieldByIndexErr(f.index)
			switch {
			case err != nil: // behind a nil embedded pointer
			case f.skipped && !in.strict, f.bookkeeping:
			case !f.hidden:
				if err := in.visible(value); err != nil {
					return err
				}
			case !value.IsZero():
				return fmt.Errorf("JSON cannot see field %s of %s, which is unexported, tagged \"-\" or shares its name", f.name, v.Type())
			}
		}
	}
	return nil
}

// eclipsed fails if a struct is encoded by the method of a field that it embeds,
// such as a time.Time, and has data in other fields.
func eclipsed(v reflect.Value) error {
	for i := 0; v.Kind() == reflect.Struct && i < v.NumField(); i++ {
		if f := v.Type().Field(i); !f.Anonymous || !marshals(f.Type) && !marshals(reflect.PointerTo(f.Type)) {
			continue
		}
		for j := range v.NumField() {
			if j != i && !v.Field(j).IsZero() && bytes.Equal(marshalValue(v), marshalValue(v.Field(i))) {
				return fmt.Errorf("JSON cannot see field %s of %s, which is encoded as its embedded %s alone",
					v.Type().Field(j).Name, v.Type(), v.Field(i).Type())
			}
		}
	}
	return nil
}

func marshalValue(v reflect.Value) []byte {
	if v.CanAddr() {
		v = v.Addr()
	}
	if !v.CanInterface() {
		return nil
	}
	doc, _ := Marshal(v.Interface()) // the whole has been encoded already
	return doc
}
