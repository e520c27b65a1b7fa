package idempowertools_test

import (
	"crypto/md5"
	"encoding/json"
	"errors"
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/aws/aws-sdk-go-v2/feature/dynamodb/attributevalue"
	"github.com/aws/aws-sdk-go-v2/service/dynamodb"

	"github.com/lambdaidem/toolkit/internal/rig"
	"github.com/lambdaidem/toolkit/lambdaidem"
	"github.com/lambdaidem/toolkit/lambdaidem/idempowertools"
)

var (
	pythonOrders = idempowertools.Config{Language: idempowertools.Python, Prefix: "orders.app.handler"}
	unused       = dynamodb.New(dynamodb.Options{}) // for tests that make no request
)

// Each text is what Python 3.11 gives for json.dumps(json.loads(key), sort_keys=True).
func TestAPythonIDIsTheHexDigestOfWhatJSONDumpsWrites(t *testing.T) {
	old, err := idempowertools.New(unused, "table", pythonOrders)
	rig.Must(t, err)
	for key, text := range map[string]string{
		`"order-17"`:            `"order-17"`,
		`17`:                    `17`,
		`true`:                  `true`,
		`-0`:                    `0`,
		`-0.0`:                  `-0.0`,
		`1.0`:                   `1.0`,
		`19.90`:                 `19.9`,
		`1e2`:                   `100.0`,
		`1e15`:                  `1000000000000000.0`,
		`1e16`:                  `1e+16`,
		`1.5e300`:               `1.5e+300`,
		`0.0001`:                `0.0001`,
		`0.00001234`:            `1.234e-05`,
		`123456789012345678901`: `123456789012345678901`,
		`"<é😀&>\u2028\u007f\u001f\b\t\"\\\/"`:                        `"<\u00e9\ud83d\ude00&>\u2028\u007f\u001f\b\t\"\\/"`,
		`["user",7,null,[]]`:                                         `["user", 7, null, []]`,
		`{"b":1,"A":{"z":[{}]},"a":3,"10":0,"9":0,"😀":1,"\uffee":2}`: `{"10": 0, "9": 0, "A": {"z": [{}]}, "a": 3, "b": 1, "\uffee": 2, "\ud83d\ude00": 1}`,
	} {
		if got, err := old.ID(json.RawMessage(key)); got != fmt.Sprintf("orders.app.handler#%x", md5.Sum([]byte(text))) {
			t.Errorf("%s is not hashed as %s: %s, %v", key, text, got, err)
		}
	}
}

// The item is laid out as Python's source does it.
func TestAPythonResponseIsAStringOfJSON(t *testing.T) {
	table := rig.Table(t)
	old := open(t, table, pythonOrders)
	id, err := old.ID("order-17")
	rig.Must(t, err)
	const want = `{"cents": 1990}`
	item, err := attributevalue.MarshalMap(object{"id": id, "status": "COMPLETED", "expiration": time.Now().Unix() + 3600, "in_progress_expiration": 1, "data": want})
	rig.Must(t, err)
	_, err = rig.DynamoDB(t).PutItem(t.Context(), &dynamodb.PutItemInput{TableName: &table, Item: item})
	rig.Must(t, err)
	if got, done, err := old.Claim(t.Context(), "order-17"); string(got) != want || !done {
		t.Errorf("got %s, %t, %v", got, done, err)
	}
}

func TestATableThatCannotBeReadIsNeverTakenForNew(t *testing.T) {
	old := open(t, rig.Name("missing"), orders)
	_, _, checked := old.Check(t.Context(), "k")
	_, _, claimed := old.Claim(t.Context(), "k")
	if !errors.Is(checked, lambdaidem.ErrStore) || !errors.Is(claimed, lambdaidem.ErrStore) {
		t.Errorf("Check gave %v, and Claim %v", checked, claimed)
	}
}

func TestAKeyThatHasNoSureIDIsRefused(t *testing.T) {
	old, err := idempowertools.New(unused, "table", orders)
	rig.Must(t, err)
	for _, key := range []any{
		nil, "", []byte("order-17"), func() {}, json.RawMessage(nil), json.RawMessage(`order-17`), json.RawMessage(`{"a": 1, "a": 2}`),
		json.RawMessage(`["\ud800"]`), json.RawMessage("{\"\xff\": 1}"), json.RawMessage(`1e999`), json.RawMessage(strings.Repeat("[", 20000) + strings.Repeat("]", 20000)),
	} {
		if id, err := old.ID(key); !errors.Is(err, lambdaidem.ErrNoKey) {
			t.Errorf("%.40v gave %q, %v", key, id, err)
		}
	}
}

func TestNewNamesTheSettingThatIsWrong(t *testing.T) {
	const ts = idempowertools.TypeScript
	for name, c := range map[string]idempowertools.Config{
		"Language": {Prefix: "p"}, "Prefix": {Language: ts}, "last #": {Language: ts, Prefix: "p#"},
		"ExpiresAfter": {Language: ts, Prefix: "p", ExpiresAfter: 3600}, "StaticPKValue": {Language: ts, Prefix: "p", SortKeyAttr: "sk"},
	} {
		if _, err := idempowertools.New(unused, "table", c); err == nil || !strings.Contains(err.Error(), name) {
			t.Errorf("%+v gave %v, want an error about %s", c, err, name)
		}
	}
}

func TestAKeyThatJSONDropsIsRefused(t *testing.T) {
	old, _ := idempowertools.New(unused, "table", pythonOrders)
	type orderID struct{ id string }
	for _, key := range []any{orderID{"a"}, orderID{"b"}} {
		if id, err := old.ID(key); err == nil {
			t.Errorf("%v has the ID %s", key, id)
		}
	}
}
