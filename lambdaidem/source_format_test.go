package lambdaidem_test

import (
	"encoding/hex"
	"errors"
	"strings"
	"testing"
	"time"

	"github.com/lambdaidem/toolkit/lambdaidem"
	"github.com/lambdaidem/toolkit/lambdaidem/store"
)

// Stored records hold these keys and fingerprints. If one changes, a deploy runs
// finished work again or refuses its duplicates: fix the code, never this table.
func TestDefaultKeysAndFingerprintsNeverChange(t *testing.T) {
	const (
		body      = `{"order":"a 1","units":2,"note":""}`
		bodyPrint = "4410058fd6021198115e57142cd0ae862e86d33babf2c2acb0270cbfabeee615"
		bus       = `{"source":"shop.orders","detail-type":"OrderPlaced","account":"111122223333","resources":[],"detail":` + body + `}`
		busPrint  = "1d75ed77c7b3f1a6f5eaa1480f043e1d30352b951d0ccaf42d382a613ccf48fb"
	)
	golden := map[string]struct{ key, payload, fingerprint string }{
		"SQS":               {"sqs-7", body, bodyPrint},
		"SQSFIFO":           {"sqs-7", body, bodyPrint},
		"SNS":               {"sns-7", body, bodyPrint},
		"SNSViaSQS":         {"sns-7", body, bodyPrint},
		"SNSViaSQSFIFO":     {"sns-7", body, bodyPrint},
		"EventBridge":       {"bus-7", bus, busPrint},
		"EventBridgeViaSQS": {"bus-7", bus, busPrint},
		"Kinesis":           {"52:arn:aws:kinesis:eu-west-1:111122223333:stream/orders:shardId-000000000000:495903382714902566085500000007", body, bodyPrint},
		"MSK":               {"51:arn:aws:kafka:eu-west-1:111122223333:cluster/shop/1:6:orders:1:0:1:7:1767225600000", body, bodyPrint},
		"SelfManagedKafka":  {"33:one.example:9092,two.example:9092:6:orders:1:0:1:7:1767225600000", body, bodyPrint},
		"RabbitMQ":          {"49:arn:aws:mq:eu-west-1:111122223333:broker:shop:b-1:4:a::/:amqp-7", body, bodyPrint},
		"ActiveMQ":          {"ID:shop-1-1767225600000-1:1:1:1:7", body, bodyPrint},
		"DynamoDBStreams": {
			"83:arn:aws:dynamodb:eu-west-1:111122223333:table/orders/stream/2026-01-01T00:00:00.000:change-7",
			`{"eventName":"INSERT","dynamodb":{"Keys":{"pk":{"S":"a"}},"OldImage":{},
			"NewImage":{"pk":{"S":"a"},"order":{"S":"a 1"},"units":{"N":"2"},"note":{"S":""},"tags":{"SS":["gift","rush"]}}}}`,
			"67d0f8253ebde3d1b5322b6bdffca202109b03414d511e3e29061170d592d346",
		},
		"S3": {
			"6:orders:3:a 1:17:ObjectCreated:Put:0055AED6DC00000007",
			`{"eventName":"ObjectCreated:Put","s3":{"bucket":{"name":"orders"},
			"object":{"key":"a 1","size":2,"eTag":"0f343b0931126a20f133d67c2b018a3b","versionId":""}}}`,
			"3a3970363a21c1fe4307459cf93604d719eb472f6d9bf1c94bcd89302476aa66",
		},
	}
	golden["S3ViaSQS"], golden["S3ViaSNSAndSQS"] = golden["S3"], golden["S3"]
	for _, k := range sourceKinds() {
		t.Run(k.name, func(t *testing.T) {
			r, want := sourceStart(t, k, sourceOptions{}), golden[k.name]
			r.deliver([]sourceRecord{{n: 7, order: "a 1", units: 2}})
			r.wantStored(want.key, want.payload)

			// As format 1 left it.
			r = sourceStart(t, k, sourceOptions{})
			old := store.Record{State: store.Completed, Format1: true, Owner: "old", Version: 2, ExpiresAt: time.Now().Add(time.Hour)}
			old.ID, _ = lambdaidem.RecordID("orders", "", want.key)
			_, _ = hex.Decode(old.Fingerprint[:], []byte(want.fingerprint))
			r.store.Put(t.Context(), []store.Write{{Record: old}})
			r.deliver([]sourceRecord{{n: 7, order: "a 1", units: 2}})
			r.wantRan()
		})
	}
}

func (r *sourceRun) wantStored(key, doc string) {
	r.Helper()
	if _, err := r.guard.Lookup(r.Context(), key); err != nil {
		r.Fatalf("nothing is stored under %q: %v", key, err)
	}
	if _, err := lambdaidem.Do(r.Context(), r.guard, key, []byte(doc), returning(0)); err != nil {
		r.Errorf("the stored fingerprint is not that of %s: %v", doc, err)
	}
}

// edited is the event of records with some of its text replaced, in pairs.
func (r *sourceRun) edited(records []sourceRecord, pairs ...string) string {
	r.Helper()
	event := r.event(records)
	for ; len(pairs) > 0; pairs = pairs[2:] {
		if !strings.Contains(event, pairs[0]) {
			r.Fatalf("there is no %s in %s", pairs[0], event)
		}
		event = strings.ReplaceAll(event, pairs[0], pairs[1])
	}
	return event
}

func (r *sourceRun) mustSend(event string) {
	r.Helper()
	if listed, err := r.send(event); err != nil || listed != nil {
		r.Fatalf("the invocation listed %q and returned %v", listed, err)
	}
}

func TestEveryDynamoDBTypeHasAFixedPlaceInThePayload(t *testing.T) {
	r := sourceStart(t, sourceNamed(t, "DynamoDBStreams"), sourceOptions{keyFields: []string{"dynamodb.OldImage.m.M.l.L.0.N"}})
	const long = "12345678901234567890123456789012345678"
	r.mustSend(`{"Records":[{"eventName":"REMOVE","dynamodb":{"Keys":{"pk":{"B":"AQ=="}},"OldImage":{"no":{"NULL":true},"yes":{"BOOL":true},
		"m":{"M":{"l":{"L":[{"N":"` + long + `"},{"NS":["2","10"]},{"BS":["/w==","AQ=="]},{"L":[]}]}}}}}}]}`)
	r.wantStored(long, `{"eventName":"REMOVE","dynamodb":{"Keys":{"pk":{"B":"AQ=="}},"NewImage":{},"OldImage":{"no":{"NULL":true},"yes":{"BOOL":true},
		"m":{"M":{"l":{"L":[{"N":"`+long+`"},{"NS":["10","2"]},{"BS":["AQ==","/w=="]},{"L":[]}]}}}}}}`)
}

func TestEventBridgeDetailThatIsAbsentOrAmbiguousHasAFixedPayload(t *testing.T) {
	for member, detail := range map[string]string{``: `null`, `,"detail":null`: `null`, `,"detail":{"a":1, "a":2}`: `{"a":1, "a":2}`} {
		r := sourceStart(t, sourceNamed(t, "EventBridge"), sourceOptions{})
		r.mustSend(`{"id":"e","source":"s","detail-type":"<d>"` + member + `}`)
		r.wantStored("e", `{"account":"","detail-type":"<d>","resources":[],"source":"s","detail":`+detail+`}`)
	}
}

func TestKafkaTombstoneIsComparedByTheKeyItDeletes(t *testing.T) {
	r := sourceStart(t, sourceNamed(t, "MSK"), sourceOptions{})
	record := []sourceRecord{{n: 1, key: "k"}}
	value := `"value":"` + record[0].base64() + `"`
	r.mustSend(r.edited(record, value, `"value":null`))
	r.mustSend(r.edited(record, value+",", ""))
	r.wantRan("")
	r.wantStored("k", "tombstone:YQ==")
	if _, err := r.send(r.edited(record, value, `"value":null`, `"key":"YQ=="`, `"key":"Yg=="`)); !errors.Is(err, lambdaidem.ErrMismatch) {
		t.Errorf("the tombstone of another key gave %v", err)
	}
}

// Each case sends one record, then the same with the edits made.
func TestWhatMakesARecordAnother(t *testing.T) {
	const same, other, mismatch = "the same", "another", "a mismatch"
	for _, c := range []struct {
		source, change, want string
		byOrder              bool
		edits                []string
	}{
		{"Kinesis", "stream", other, false, []string{"stream/orders", "stream/refunds"}},
		{"Kinesis", "stream named consumer", other, false, []string{"stream/orders", "stream/consumer/consumer/orders:1"}},
		{"Kinesis", "shard", other, false, []string{"shardId-000000000000", "shardId-000000000001"}},
		{"DynamoDBStreams", "stream", other, false, []string{"table/orders", "table/refunds"}},
		{"DynamoDBStreams", "attribute type", mismatch, true, []string{`"units":{"N"`, `"units":{"S"`}},
		{"DynamoDBStreams", "operation", mismatch, true, []string{"INSERT", "MODIFY"}},
		{"MSK", "cluster", other, false, []string{"cluster/shop/1", "cluster/shop/2"}},
		{"MSK", "brokers", same, false, []string{"two.example", "three.example"}},
		{"MSK", "topic", other, false, []string{`"orders`, `"refunds`}},
		{"MSK", "partition", other, false, []string{"orders-0", "orders-1", `"partition":0`, `"partition":1`}},
		{"MSK", "topic made anew", other, false, []string{"1767225600000", "1767225600001"}},
		{"MSK", "record key", mismatch, true, []string{`"key":"YQ=="`, `"key":"Yg=="`}},
		{"SelfManagedKafka", "cluster", other, false, []string{".example", ".test"}},
		{"RabbitMQ", "queue", other, false, []string{"a::/", "b::/"}},
		{"RabbitMQ", "broker", other, false, []string{"shop:b-1", "shop:b-2"}},
		{"EventBridge", "detail type", mismatch, true, []string{"OrderPlaced", "OrderCancelled"}},
		{"EventBridge", "source", mismatch, true, []string{"shop.orders", "shop.refunds"}},
		{"EventBridge", "account", mismatch, true, []string{"111122223333", "444455556666"}},
		{"EventBridge", "resources", mismatch, true, []string{`"resources":[]`, `"resources":["arn:aws:s3:::x"]`}},
		{"EventBridge", "absent resources", same, true, []string{`"resources":[],`, ""}},
		{"EventBridge", "spelling", same, true, []string{`{"order":"a 1","units":2,`, "{ \"units\" : 2,\n\"order\":\"\\u0061 1\","}},
		{"S3", "encoding of the key", same, false, []string{"a+1", "%61%201"}},
		{"S3", "plus for a space", other, false, []string{"a+1", "a%2B1"}},
		{"S3", "bucket", other, false, []string{`"name":"orders"`, `"name":"refunds"`}},
		{"S3", "delete", other, false, []string{"ObjectCreated:Put", "ObjectRemoved:Delete"}},
		{"S3", "expiry", other, false, []string{"ObjectCreated:Put", "LifecycleExpiration:Delete"}},
		{"S3", "content", mismatch, true, []string{"0f343b09", "ffffffff"}},
	} {
		t.Run(c.source+"/"+c.change, func(t *testing.T) {
			k, o := sourceNamed(t, c.source), sourceOptions{}
			if c.byOrder {
				o.keyFields = k.orderPath()
			}
			r, records := sourceStart(t, k, o), []sourceRecord{{n: 1, order: "a 1", units: 2}}
			r.deliver(records)
			_, err := r.send(r.edited(records, c.edits...))
			got := map[int]string{1: same, 2: other}[len(r.ran)]
			if errors.Is(err, lambdaidem.ErrMismatch) {
				got = mismatch
			} else if err != nil {
				t.Fatal(err)
			}
			if got != c.want {
				t.Errorf("it counted as %s, want %s", got, c.want)
			}
		})
	}
}

func TestUnusableRecordIsRefusedWithItsCause(t *testing.T) {
	record := sourceRecord{n: 1, order: "a1"}
	const trace, count = `{"b3":[0]}`, `"x-delivery-count":0`
	for _, c := range []struct {
		source, fault, cause string
		noKey                bool
		edits                []string
	}{
		{"EventBridge", "no ID", "record's id", true, []string{`"id":"bus-1",`, ""}},
		{"EventBridgeViaSQS", "transformed input", "input transformer", false, []string{"detail-type", "kind"}},
		{"SNSViaSQS", "raw delivery", "raw message delivery", false, []string{"TopicArn", "topic", "MessageId", "id"}},
		{"Kinesis", "no stream", "eventSourceARN", true, []string{"eventSourceARN", "x"}},
		{"DynamoDBStreams", "no ID", "eventID", true, []string{"eventID", "x"}},
		{"SelfManagedKafka", "no cluster", "bootstrapServers", true, []string{"bootstrapServers", "x"}},
		{"MSK", "two keys", "different values", true, []string{trace, `{"Idempotency-Key":[97]},{"Idempotency-Key":[98]}`}},
		{"MSK", "null key", "empty", true, []string{trace, `{"Idempotency-Key":null}`}},
		{"MSK", "plain value", "not base64", false, []string{record.base64(), "{}"}},
		{"RabbitMQ", "no ID", "messageId", true, []string{`"amqp-1"`, "null"}},
		{"RabbitMQ", "rounded key", "Idempotency-Key", true, []string{count, `"Idempotency-Key":9007199254740993`}},
		{"RabbitMQ", "table as a key", "Idempotency-Key", true, []string{count, `"Idempotency-Key":{"bytes":["a"]}`}},
		{"RabbitMQ", "plain data", "not base64", false, []string{record.base64(), "{}"}},
		{"ActiveMQ", "no ID", "empty", true, []string{"messageID", "x"}},
		{"ActiveMQ", "plain data", "not base64", false, []string{record.base64(), "{}"}},
		{"S3", "no sequencer", "sequencer", true, []string{"sequencer", "x"}},
		{"S3", "restore", "ObjectRestore:Completed", true, []string{"ObjectCreated:Put", "ObjectRestore:Completed"}},
	} {
		t.Run(c.source+"/"+c.fault, func(t *testing.T) {
			r := sourceStart(t, sourceNamed(t, c.source), sourceOptions{})
			_, err := r.send(r.edited([]sourceRecord{record}, c.edits...))
			if err == nil || !strings.Contains(err.Error(), c.cause) || errors.Is(err, lambdaidem.ErrNoKey) != c.noKey {
				t.Errorf("got %v; want an error that names %q (ErrNoKey: %t)", err, c.cause, c.noKey)
			}
			r.wantRan()
		})
	}
}

func TestEverySpellingOfAHeaderIsOneKey(t *testing.T) {
	for _, c := range [][3]string{
		{"RabbitMQ", `"x-delivery-count":0`, `"idempotency-key":42`},
		{"RabbitMQ", `"x-delivery-count":0`, `"idempotency-key":"42"`},
		{"RabbitMQ", `"x-delivery-count":0`, `"idempotency-key":{"bytes":[32,52,50]}`},
		{"MSK", `{"b3":[0]}`, `{"Idempotency-Key":[52,50]},{"b3":[0]},{"idempotency-key":[52,50]}`},
	} {
		r, record := sourceStart(t, sourceNamed(t, c[0]), sourceOptions{}), sourceRecord{n: 1, order: "a1"}
		r.mustSend(r.edited([]sourceRecord{record}, c[1], c[2]))
		r.wantStored("42", record.body())
	}
}

func TestKinesisAggregatePutsItsBatchInOrder(t *testing.T) {
	r, records := sourceStart(t, sourceNamed(t, "Kinesis"), sourceOptions{}), sourceOrders("a1", "b1", "c1")
	r.failOn("b1", errSourceDown)
	listed, err := r.send(r.edited(records, records[2].base64(), "84mawgoBYg=="))
	if err != nil || len(listed) != 2 {
		t.Errorf("listed %q and returned %v; want the last two listed", listed, err)
	}
	r.wantRan("a1", "b1")
}

func TestConcurrencyGivesUpABrokerQueuesOrder(t *testing.T) {
	for source, edits := range map[string][]string{"RabbitMQ": nil, "ActiveMQ": {"JMSXGroupID", "x"}} {
		r := sourceStart(t, sourceNamed(t, source), sourceOptions{concurrency: 2})
		r.failOn("a1", errSourceDown)
		if _, err := r.send(r.edited(sourceOrders("a1", "a2"), edits...)); err == nil || len(r.ran) != 2 {
			t.Errorf("%s ran %q and returned %v; want both run and an error", source, r.ran, err)
		}
	}
}

func TestFailedRecordWithNoNameFailsTheInvocation(t *testing.T) {
	for source, member := range map[string]string{"SQS": "messageId", "Kinesis": "sequenceNumber", "DynamoDBStreams": "SequenceNumber"} {
		k := sourceNamed(t, source)
		r := sourceStart(t, k, sourceOptions{keyFields: k.orderPath()})
		r.failOn("a1", errSourceDown)
		if _, err := r.send(r.edited(sourceOrders("a1", "b1"), member, "x")); err == nil {
			t.Errorf("%s: the invocation succeeded", source)
		}
	}
}
