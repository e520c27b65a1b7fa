package payload

import (
	"encoding/json"
	"errors"
	"fmt"
	"strings"
)

// Unmarshal decodes an event or a message body as Lambda would.
func Unmarshal[T any](doc []byte) (T, error) {
	var value T
	if err := json.Unmarshal(TrimBOM(doc), &value); err != nil {
		return value, fmt.Errorf("lambdaidem: the payload is not JSON that fits a %T: %w", value, Redact(err))
	}
	return value, nil
}

// Redact returns an error of encoding/json, less the values that it would quote.
func Redact(err error) error { return redacted{err} }

type redacted struct{ error }

func (r redacted) Unwrap() error { return r.error }

func (r redacted) Error() string {
	if e, ok := errors.AsType[*json.SyntaxError](r.error); ok {
		return fmt.Sprintf("invalid or incomplete JSON at byte %d", e.Offset)
	}
	if e, ok := errors.AsType[*json.UnmarshalTypeError](r.error); ok {
		kind, _, _ := strings.Cut(e.Value, " ")
		return fmt.Sprintf("found a JSON %s for field %q of type %v", kind, e.Field, e.Type)
	}
	return fmt.Sprintf("a field refused its value, with a %T", r.error)
}
