package main

import (
	"encoding/base64"
	"encoding/json"
	"fmt"
	"maps"
	"math/bits"
	"net/http"
	"regexp"
	"strings"

	"github.com/tidwall/gjson"

	"github.com/lambdaidem/toolkit/bench/contender"
	"github.com/lambdaidem/toolkit/lambdaidem/store"
)

// tally is what the proxy has counted.
type tally struct {
	requests, connections int
	writeUnits, readUnits int
	completions           int // records that were written again, and places that are done in receipts
	effects               int // the items that handlers have put, and what they have added to the counter
	wrongReplies          int // successes that the proxy promised, and its table then refused
}

func (t *tally) add(u tally) {
	t.requests += u.requests
	t.connections += u.connections
	t.writeUnits += u.writeUnits
	t.readUnits += u.readUnits
	t.completions += u.completions
	t.effects += u.effects
	t.wrongReplies += u.wrongReplies
}

// item holds each attribute in DynamoDB's JSON.
type item map[string]gjson.Result

// table is as much of one DynamoDB table, keyed by "id", as the contenders need. The only
// condition that it judges is attribute_not_exists: no two contenders race for a key.
type table struct {
	items map[string]item
	names map[string][]string // of each PartiQL statement's parameters
	tally
}

var (
	parameter  = regexp.MustCompile(`(\w+)['"]?\s*(?::|<?=)\s*\?`)
	assignment = regexp.MustCompile(`(#\w+) = (:\w+)`)
)

// answer applies a request, counts its units, and returns the status and body of the reply.
func (t *table) answer(operation string, request gjson.Result) (int, string) {
	t.requests++
	switch operation {
	case "PutItem":
		if old, ok := t.put(request, 1); !ok {
			return http.StatusBadRequest, `{"__type":"com.amazonaws.dynamodb.v20120810#ConditionalCheckFailedException","Item":` + old.String() + `}`
		}
	case "UpdateItem":
		t.updateItem(request, 1)
	case "TransactWriteItems":
		for _, write := range request.Get("TransactItems").Array() {
			if update := write.Get("Update"); update.Exists() {
				t.updateItem(update, 2)
			} else if _, ok := t.put(write.Get("Put"), 2); !ok {
				return unknown("a transaction that is cancelled")
			}
		}
	case "BatchExecuteStatement":
		var replies []string
		for _, statement := range request.Get("Statements").Array() {
			replies = append(replies, t.execute(statement))
		}
		return http.StatusOK, `{"Responses":[` + strings.Join(replies, ",") + `]}`
	case "GetItem":
		if it := t.get(request.Get("Key")); it != nil {
			return http.StatusOK, `{"Item":` + it.String() + `}`
		}
	case "BatchGetItem":
		for name, wanted := range request.Get("RequestItems").Map() {
			var found []string
			for _, key := range wanted.Get("Keys").Array() {
				if it := t.get(key); it != nil {
					found = append(found, it.String())
				}
			}
			return http.StatusOK, fmt.Sprintf(`{"Responses":{%q:[%s]},"UnprocessedKeys":{}}`, name, strings.Join(found, ","))
		}
	default:
		return unknown(operation)
	}
	return http.StatusOK, `{}`
}

func unknown(what string) (int, string) {
	body, _ := json.Marshal(map[string]string{"__type": "UnknownOperationException", "message": "the proxy cannot answer " + what})
	return http.StatusBadRequest, string(body)
}

func (t *table) put(request gjson.Result, price int) (old item, ok bool) {
	members := request.Map()
	return t.write(members["Item"].Map(), strings.HasPrefix(members["ConditionExpression"].Str, "attribute_not_exists"), price)
}

// updateItem knows SET, and the counter's ADD, whose sum it keeps in the tally alone.
func (t *table) updateItem(request gjson.Result, price int) {
	changes, names, values := item(request.Get("Key").Map()), request.Get("ExpressionAttributeNames").Map(), request.Get("ExpressionAttributeValues").Map()
	if changes.id() == string(contender.Counter) {
		t.writeUnits, t.effects = t.writeUnits+price, t.effects+int(values[":n"].Get("N").Int())
		return
	}
	for _, set := range assignment.FindAllStringSubmatch(request.Get("UpdateExpression").Str, -1) {
		changes[names[set[1]].Str] = values[set[2]]
	}
	t.update(changes, price)
}

func (t *table) execute(request gjson.Result) string {
	statement, values := request.Get("Statement").Str, request.Get("Parameters").Array()
	if t.names[statement] == nil {
		for _, match := range parameter.FindAllStringSubmatch(statement, -1) {
			t.names[statement] = append(t.names[statement], match[1])
		}
	}
	it := item{}
	for i, name := range t.names[statement] {
		if !it[name].Exists() { // else it is in the WHERE clause too
			it[name] = values[i]
		}
	}
	if strings.HasPrefix(statement, "UPDATE") {
		t.update(it, 1)
	} else if _, ok := t.write(it, true, 1); !ok {
		return `{"Error":{"Code":"DuplicateItem"}}`
	}
	return `{}`
}

func (t *table) update(changes item, price int) {
	it := item{}
	maps.Copy(it, t.items[changes.id()])
	maps.Copy(it, changes)
	t.write(it, false, price)
}

// write bills as DynamoDB does: by the larger of the old item and the new, refused or not.
func (t *table) write(it item, onlyIfAbsent bool, price int) (old item, ok bool) {
	old = t.items[it.id()]
	t.writeUnits += price * units(max(old.size(), it.size()), 1<<10)
	switch {
	case old != nil && onlyIfAbsent:
		return old, false
	case strings.HasPrefix(it.id(), contender.ItemPrefix):
		t.effects++
	case it.isReceipt():
		t.completions += it.placesDone() - old.placesDone()
	case old != nil:
		t.completions++
	}
	t.items[it.id()] = it
	return old, true
}

// get bills a consistent read, the only kind that a guard can use.
func (t *table) get(key gjson.Result) item {
	it := t.items[item(key.Map()).id()]
	t.readUnits += units(it.size(), 4<<10)
	return it
}

func units(size, unit int) int { return max(1, (size+unit-1)/unit) }

func (it item) id() string { return it["id"].Get("S").Str }

func (it item) isReceipt() bool { return it["idem_state"].Get("S").Str == store.Receipt.String() }

// placesDone is 0 for a receipt that it cannot read, which fails the turn's check.
func (it item) placesDone() (n int) {
	packed, _ := base64.StdEncoding.DecodeString(it["idem_record"].Get("B").Str)
	if r, err := store.Decode(it.id(), packed[min(1, len(packed)):]); err == nil {
		for _, places := range r.Done {
			n += bits.OnesCount8(places)
		}
	}
	return n
}

// size is exact for strings and binaries, and within a few bytes for the rest.
func (it item) size() (size int) {
	for name, attribute := range it {
		attribute.ForEach(func(kind, value gjson.Result) bool {
			switch size += len(name); kind.Str {
			case "S":
				size += len(value.Str)
			case "B":
				size += len(strings.TrimRight(value.Str, "=")) * 3 / 4
			case "N":
				size += (len(value.Str)+1)/2 + 1
			default:
				size += len(value.Raw)
			}
			return false
		})
	}
	return size
}

func (it item) String() string {
	var members []string
	for name, value := range it {
		members = append(members, `"`+name+`":`+value.Raw)
	}
	return "{" + strings.Join(members, ",") + "}"
}
