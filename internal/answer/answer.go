// Package answer turns results and failures into stored answers, and back.
package answer

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"reflect"

	"github.com/lambdaidem/toolkit/internal/payload"
	verdict "github.com/lambdaidem/toolkit/internal/verdict"
	"github.com/lambdaidem/toolkit/lambdaidem/store"
)

// storedFailure fixes the stored spelling of a Failure.
type storedFailure struct {
	Code    string `json:"code"`
	Message string `json:"message"`
	Status  int    `json:"status"`
}

// Encode turns a result into an answer, or says why a replay could not give it.
func Encode[T any](value T, marshal func(any) ([]byte, error)) (store.Answer, error) {
	// Text and bytes are kept as they are: JSON would inflate or alter them.
	switch v := any(&value).(type) {
	case *string:
		return store.Answer{Encoding: store.Bytes, Data: []byte(*v)}, nil
	case *[]byte:
		if *v != nil {
			return store.Answer{Encoding: store.Bytes, Data: bytes.Clone(*v)}, nil
		}
	case *json.RawMessage:
		return store.Answer{Data: bytes.Clone(*v)}, nil
	}
	data, err := marshal(value)
	if err == nil && payload.OneWay(reflect.TypeFor[T]()) {
		err = replays[T](data, marshal)
	}
	return store.Answer{Data: data}, err
}

// replays checks that data decodes to a value that encodes as data again.
func replays[T any](data []byte, marshal func(any) ([]byte, error)) error {
	value, err := Decode[T]("", store.Answer{Data: data})
	if again, _ := marshal(value); err != nil || payload.Fingerprint(again) != payload.Fingerprint(data) {
		return fmt.Errorf("a %T does not decode from its own JSON: something in it has MarshalJSON or MarshalText and lacks the Unmarshal method", value)
	}
	return nil
}

// OfFailure turns a failure into an answer.
func OfFailure(f *verdict.Failure) store.Answer {
	data, _ := json.Marshal(storedFailure(*f)) // strings and an int always encode
	return store.Answer{Failed: true, Encoding: store.Failure, Data: data}
}

// Err returns the error that the answer in record id stands for, if any.
func Err(id string, a store.Answer) error {
	switch a.Encoding {
	case store.Omitted:
		return verdict.Omitted(id, errors.New("it could not be encoded, or was too large to store"))
	case store.Failure:
		var f storedFailure
		if err := json.Unmarshal(a.Data, &f); err != nil {
			return verdict.Omitted(id, err)
		}
		return (*verdict.Failure)(&f)
	}
	return nil
}

// Decode undoes [Encode] and [OfFailure], for an answer in record id.
func Decode[T any](id string, a store.Answer) (T, error) {
	var value, zero T
	if err := Err(id, a); err != nil {
		return zero, err
	}
	if err := unmarshal(a, &value); err != nil {
		return zero, verdict.Omitted(id, fmt.Errorf("it does not fit a %T: %w", zero, payload.Redact(err)))
	}
	return value, nil
}

func unmarshal(a store.Answer, into any) error {
	if a.Encoding == store.Bytes {
		switch v := into.(type) {
		case *string:
			*v = string(a.Data)
		case *[]byte:
			*v = append([]byte{}, a.Data...)
		default:
			return &json.UnmarshalTypeError{Value: "bytes", Type: reflect.TypeOf(into).Elem()}
		}
		return nil
	}
	if len(a.Data) == 0 {
		return nil
	}
	if raw, ok := into.(*json.RawMessage); ok {
		*raw = bytes.Clone(a.Data)
		return nil
	}
	dec := json.NewDecoder(bytes.NewReader(a.Data))
	dec.UseNumber() // a float64 would lose digits
	return dec.Decode(into)
}
