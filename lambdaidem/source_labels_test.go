package lambdaidem_test

import (
	"context"
	"encoding/hex"
	"errors"
	"fmt"
	"maps"
	"slices"
	"testing"

	"github.com/aws/aws-lambda-go/events"
	"github.com/aws/aws-sdk-go-v2/service/dynamodb"
	"github.com/aws/aws-sdk-go-v2/service/dynamodb/types"

	"github.com/lambdaidem/toolkit/dynamostore"
	"github.com/lambdaidem/toolkit/internal/rig"
	"github.com/lambdaidem/toolkit/lambdaidem"
	"github.com/lambdaidem/toolkit/lambdaidem/idemtest"
	"github.com/lambdaidem/toolkit/lambdaidem/store"
	"github.com/lambdaidem/toolkit/memstore"
)

// sourceMarks returns what a store holds for the labels of key "a1".
func sourceMarks(t *testing.T, s *memstore.Store) []store.Mark {
	t.Helper()
	id, err := lambdaidem.RecordID("orders", "", "a1")
	rig.Must(t, err)
	found := s.Get(t.Context(), []string{id})[0].Record
	if found == nil {
		t.Fatal("nothing was stored")
	}
	return found.Labels
}

func sourceMarksOf(t *testing.T, labels map[string]string) []store.Mark {
	t.Helper()
	s := memstore.New()
	run := lambdaidem.Batch(sourceGuardOn(s, nil), func(context.Context, int) error { return nil }, nil)
	rig.Must(t, run(t.Context(), []lambdaidem.Message[int]{{Key: "a1", Labels: labels}})[0])
	return sourceMarks(t, s)
}

// Stored records hold digests of these names and values. If one changes, a deploy
// refuses duplicates or stops comparing a label: fix the code, never this table.
func TestLabelsNeverChange(t *testing.T) {
	type labels = map[string]string
	const sqs, sns = `"messageAttributes":{`, `"MessageAttributes":{`
	snsEdits := []string{sns, `"Subject":"Hello",` + sns + `"n":{"Type":"Number","Value":"19.90"},"b":{"Type":"Binary","Value":"AP8="},
		"list":{"Type":"String.Array","Value":"[\"a\", 1]"},`}
	snsLabels := labels{"@topic": "orders", "@subject": "Hello", "type": "Placed", "n": "19.90", "b": "\x00\xff", "list": `["a", 1]`}
	for _, c := range []struct {
		source string
		edits  []string
		want   labels
	}{
		{
			"SQS",
			[]string{sqs, sqs + `"N":{"dataType":"Number.float","stringValue":"+019.90"},"S":{"dataType":"String","stringValue":" 1.10"},
			"B":{"dataType":"Binary","binaryValue":"AP8="},`},
			labels{"@queue": "orders", "type": "Placed", "n": "19.9", "s": " 1.10", "b": "\x00\xff"},
		},
		{"SQSFIFO", nil, labels{"@queue": "orders.fifo", "type": "Placed"}},
		{"SNS", snsEdits, snsLabels},
		{"SNSViaSQS", nil, labels{"@topic": "orders", "type": "Placed"}},
		{"EventBridge", nil, nil},
		{"EventBridgeViaSQS", nil, nil},
		{"S3", nil, nil},
		{"S3ViaSQS", nil, nil},
		{"S3ViaSNSAndSQS", nil, nil},
		{"Kinesis", nil, labels{"@stream": "orders"}},
		{"DynamoDBStreams", nil, labels{"@table": "orders"}},
		{
			"MSK",
			[]string{`"headers":[`, `"headers":[{"tag":[97]},{"tag":[97]},{"tag":[98,98]},{"none":null},{"@topic":[120]},`},
			labels{"@topic": "orders", "@key": "YQ==", "type": "Placed", "tag": "1:a2:bb", "none": "", "@@topic": "x"},
		},
		{
			"RabbitMQ",
			[]string{`"headers":{`, `"type":"order","headers":{"n":10,"f":1.5,"yes":true,"none":null,"empty":{"bytes":[]},"table":{"b":1,"a":[2]},`},
			labels{
				"@queue": "a::/", "@type": "order", "type": "Placed",
				"n": "10", "f": "1.5", "yes": "true", "none": "null", "empty": "", "table": `{"a":[2],"b":1}`,
			},
		},
		{"ActiveMQ", []string{`"type":null`, `"type":"order"`}, labels{"@queue": "a", "@type": "order", "type": "Placed", "jmsxgroupid": "a"}},
	} {
		k := sourceNamed(t, c.source)
		r := sourceStart(t, k, sourceOptions{keyFields: k.orderPath()})
		r.mustSend(r.edited([]sourceRecord{{n: 1, order: "a1", kind: "Placed", key: "k", again: 1}}, c.edits...))
		got := sourceMarks(t, r.store)
		for name, value := range c.want {
			if !slices.Contains(got, sourceMarksOf(t, labels{name: value})[0]) {
				t.Errorf("%s stored no label %q with the value %q", c.source, name, value)
			}
		}
		if len(got) != len(c.want) {
			t.Errorf("%s stored %d labels; want only %q", c.source, len(got), slices.Sorted(maps.Keys(c.want)))
		}
	}
	mark := sourceMarksOf(t, labels{"@queue": "orders"})[0]
	if got := hex.EncodeToString(mark.Name[:]) + " " + hex.EncodeToString(mark.Value[:]); got != "9bac0b73 8b4a3bcf3987057a74af4f36" {
		t.Errorf("a label is stored as %s", got)
	}
}

// Each case sends one record, then the same with the edits made, under one business key.
func TestWhichLabelsTellTwoCopiesApart(t *testing.T) {
	const same = ""
	for _, c := range []struct {
		source, change, label string
		both, second          []string
	}{
		{"SQS", "queue", "@queue", nil, []string{":orders", ":refunds"}},
		{"SQS", "Region and account", same, nil, []string{"eu-west-1:111122223333", "us-east-1:444455556666"}},
		{"SQS", "redrive", same, nil, []string{"sqs-1", "sqs-2", "1767225600000", "1767225699999"}},
		{"SQS", "dead-letter queue", same, nil, []string{
			":orders", ":orders-dead", `"attributes":{`, `"attributes":{"DeadLetterQueueSourceArn":"arn:aws:sqs:eu-west-1:111122223333:orders",`,
		}},
		{"SQS", "case of a name", "type", nil, []string{`"type":{"stringValue":"Placed"`, `"Type":{"stringValue":"Paid"`}},
		{"SQS", "spelling of a Number", same, []string{`"Placed","dataType":"String"`, `"100.0","dataType":"Number"`}, []string{"100.0", "1e2"}},
		{"SQS", "spelling of a String", "type", []string{"Placed", "1.10"}, []string{"1.10", "1.1"}},
		{"SQS", "String for a Number", same, []string{"Placed", "7"}, []string{`"7","dataType":"String"`, `"7","dataType":"Number"`}},
		{"SNS", "topic", "@topic", nil, []string{":orders", ":refunds"}},
		{"SNS", "subject", "@subject", []string{`"Message":`, `"Subject":"Placed","Message":`}, []string{`"Subject":"Placed"`, `"Subject":"Paid"`}},
		{"SNSViaSQS", "topic", "@topic", nil, []string{`:orders\"`, `:refunds\"`}},
		{"SNSViaSQS", "queue", same, nil, []string{`:orders"`, `:orders-2"`}},
		{"Kinesis", "stream", "@stream", nil, []string{"stream/orders", "stream/refunds"}},
		{"Kinesis", "partition key", same, nil, []string{`"partitionKey":"a"`, `"partitionKey":"b"`}},
		{"DynamoDBStreams", "table", "@table", nil, []string{"table/orders", "table/refunds"}},
		{"DynamoDBStreams", "stream made anew", same, nil, []string{"stream/2026", "stream/2027"}},
		{"MSK", "topic", "@topic", nil, []string{`"orders`, `"refunds`}},
		{"MSK", "key", "@key", nil, []string{"YQ==", "Yg=="}},
		{"MSK", "cluster and partition", same, nil, []string{"shop/1", "shop/2", `"partition":0`, `"partition":1`}},
		{"MSK", "header said twice", same, nil, []string{`"headers":[`, `"headers":[{"type":` + sourceBytes("Placed") + `},`}},
		{"MSK", "second value of a header", "type", nil, []string{`"headers":[`, `"headers":[{"type":[97]},`}},
		{"SelfManagedKafka", "topic", "@topic", nil, []string{`"orders`, `"refunds`}},
		{"RabbitMQ", "queue", "@queue", nil, []string{"a::/", "b::/"}},
		{"RabbitMQ", "type", "@type", []string{`"userId"`, `"type":"placed","userId"`}, []string{"placed", "paid"}},
		{"RabbitMQ", "deaths", same, []string{`"headers":{`, `"headers":{"x-death":[{"count":1}],`}, []string{`"count":1`, `"count":2`}},
		{"ActiveMQ", "queue", "@queue", nil, []string{`"physicalName":"a"`, `"physicalName":"b"`}},
		{"ActiveMQ", "delivery count", same, []string{`"properties":{`, `"properties":{"JMSXDeliveryCount":"1",`}, []string{`Count":"1"`, `Count":"2"`}},
	} {
		t.Run(c.source+"/"+c.change, func(t *testing.T) {
			k, records := sourceNamed(t, c.source), []sourceRecord{{n: 1, order: "a1", kind: "Placed"}}
			r := sourceStart(t, k, sourceOptions{keyFields: k.orderPath()})
			r.mustSend(r.edited(records, c.both...))
			second := r.edited(records, append(c.both, c.second...)...)
			if c.label != same {
				_, _ = r.send(second)
				r.wantRefusal(lambdaidem.ErrMismatch, fmt.Sprintf("the label %q differs", c.label))
				r.redeploy(sourceOptions{keyFields: k.orderPath(), ignoreLabels: []string{c.label}})
			}
			r.mustSend(second)
			r.wantRan("a1")
		})
	}
}

func TestOneIdempotencyKeyOnTwoKafkaTopicsIsAMismatch(t *testing.T) {
	r, records := sourceStart(t, sourceNamed(t, "MSK"), sourceOptions{}), []sourceRecord{{n: 1, order: "a1", key: "k"}}
	r.deliver(records)
	if _, err := r.send(r.edited(records, `"orders`, `"refunds`)); !errors.Is(err, lambdaidem.ErrMismatch) {
		t.Errorf("the second topic's record gave %v", err)
	}
}

func TestANotificationIsTheSameDirectAndThroughAQueue(t *testing.T) {
	r, records := sourceStart(t, sourceNamed(t, "SNS"), sourceOptions{}), []sourceRecord{{n: 1, order: "a1", kind: "19.90"}}
	r.mustSend(r.edited(records, `"Message":`, `"Subject":null,"Message":`))
	r.sourceKind = sourceNamed(t, "SNSViaSQS")
	r.redeploy(sourceOptions{})
	r.mustSend(r.edited(records, `\"String\"`, `\"Number\"`))
	r.wantRan("a1")
}

func TestAMessageWithTenAttributesCostsOneWriteUnit(t *testing.T) {
	table, db := rig.Table(t), rig.DynamoDB(t)
	g, err := lambdaidem.New(dynamostore.New(db, table, nil), lambdaidem.Config{Name: "ship-orders"})
	rig.Must(t, err)
	event := idemtest.SQSEvent(`{"id":"o-1"}`)
	for i := range 10 {
		event.Records[0].MessageAttributes[fmt.Sprintf("%0256d", i)] = events.SQSMessageAttribute{DataType: "String", StringValue: new(fmt.Sprintf("%01000d", i))}
	}
	wantOneUnit := func(state string) {
		page, err := db.Scan(t.Context(), &dynamodb.ScanInput{TableName: &table, ConsistentRead: new(true)})
		if err != nil || len(page.Items) != 1 {
			t.Fatalf("the table holds %v, %v", page, err)
		}
		// DynamoDB prices the item itself, when it is written again.
		put, err := db.PutItem(t.Context(), &dynamodb.PutItemInput{TableName: &table, Item: page.Items[0], ReturnConsumedCapacity: types.ReturnConsumedCapacityTotal})
		rig.Must(t, err)
		if units := *put.ConsumedCapacity.CapacityUnits; units != 1 {
			t.Errorf("the %s record costs %v write units", state, units)
		}
	}
	_, err = lambdaidem.SQS(g, func(context.Context, events.SQSMessage) error { wantOneUnit("claimed"); return nil },
		&lambdaidem.SQSOptions{ReportBatchItemFailures: true})(idemtest.Context(t.Context()), event)
	rig.Must(t, err)
	wantOneUnit("completed")
}
