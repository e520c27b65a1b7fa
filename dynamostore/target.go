package dynamostore

import (
	"errors"
	"fmt"
	"maps"
	"reflect"
	"slices"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/dynamodb/types"
)

// target is the item that a staged write is for. A Put does not say which of its
// attributes are the key, so it has them all.
type target struct {
	table      string
	attributes item
	isKey      bool
}

func targetOf(w types.TransactWriteItem) (target, error) {
	var found []target
	if p := w.Put; p != nil {
		found = append(found, target{aws.ToString(p.TableName), p.Item, false})
	}
	if u := w.Update; u != nil {
		found = append(found, target{aws.ToString(u.TableName), u.Key, true})
	}
	if d := w.Delete; d != nil {
		found = append(found, target{aws.ToString(d.TableName), d.Key, true})
	}
	if c := w.ConditionCheck; c != nil {
		found = append(found, target{aws.ToString(c.TableName), c.Key, true})
	}
	switch {
	case len(found) != 1:
		return target{}, errors.New("it needs exactly one of Put, Update, Delete and ConditionCheck")
	case found[0].table == "" || len(found[0].attributes) == 0:
		return target{}, errors.New("it needs a TableName, and a Key or an Item")
	}
	return found[0], nil
}

// same reports whether two targets are surely one item. Two different Puts may
// also be; DynamoDB refuses those, before it writes anything.
func (t target) same(o target) bool {
	if o.isKey {
		t, o = o, t
	}
	if t.table != o.table || !t.isKey && len(t.attributes) != len(o.attributes) {
		return false
	}
	for name, value := range t.attributes {
		if !reflect.DeepEqual(value, o.attributes[name]) {
			return false
		}
	}
	return true
}

func (t target) String() string {
	s := t.table
	for _, name := range slices.Sorted(maps.Keys(t.attributes)) {
		s += fmt.Sprintf("\x00%s=%v", name, t.attributes[name])
	}
	return s
}
