package lambdaidem

import (
	"errors"
	"fmt"
	"reflect"

	"github.com/lambdaidem/toolkit/lambdaidem/store"
)

// checkStore refuses a store that hides the staging of one that it wraps. That
// would otherwise show only when a handler first stages.
func checkStore(s store.Store) error {
	if s == nil {
		return errors.New("lambdaidem: the store is nil")
	}
	w, unwraps := s.(store.Wrapper)
	inner, embedded := heldCommitter(reflect.ValueOf(s))
	if unwraps {
		if err := checkStore(w.Unwrap()); err != nil {
			return err
		}
		inner = reflect.TypeOf(w.Unwrap())
	}
	_, commits := s.(store.Committer)
	if inner == nil || !inner.Implements(committerType) || commits && (unwraps || embedded) {
		return nil
	}
	return fmt.Errorf("lambdaidem: a %T wraps a %v and would lose its staging: embed the %[2]v itself, "+
		"or pass Commit on to it and return it from Unwrap (see store.Wrapper)", s, inner)
}

var committerType = reflect.TypeFor[store.Committer]()

// heldCommitter returns the type of a Committer in a field of v, if there is one,
// and whether v has all of its methods by embedding it.
func heldCommitter(v reflect.Value) (held reflect.Type, embedded bool) {
	if v = reflect.Indirect(v); v.Kind() != reflect.Struct {
		return nil, false
	}
	for field, value := range v.Fields() {
		if value.Kind() == reflect.Interface {
			value = value.Elem()
		}
		if value.IsValid() && value.Type().Implements(committerType) {
			if held = value.Type(); field.Anonymous && field.Type == held {
				return held, true
			}
		}
	}
	return held, false
}
