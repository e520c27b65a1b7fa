package lambdaidem_test

// This file writes each source's events in the JSON that Lambda sends, and runs
// them through its adapter, so that one test can serve every source.

import (
	"cmp"
	"context"
	"encoding/base64"
	"encoding/json"
	"fmt"
	"log/slog"
	"net/url"
	"strings"
	"testing"

	"github.com/aws/aws-lambda-go/events"

	"github.com/lambdaidem/toolkit/lambdaidem"
	"github.com/lambdaidem/toolkit/memstore"
)

// sourceRecord is one order, as any source might deliver it.
type sourceRecord struct {
	n     int    // makes the source's own ID
	order string // the business key
	units int
	note  string
	text  string // the whole body, if not one of the above
	group string // the message group, partition key, item, partition or queue: one letter
	key   string // the producer's Idempotency-Key
	kind  string // the attribute "type"
	again int    // changes all that may change between deliveries
}

func (r sourceRecord) body() string {
	return cmp.Or(r.text, fmt.Sprintf(`{"order":%q,"units":%d,"note":%q}`, r.order, r.units, r.note))
}

func (r sourceRecord) base64() string { return base64.StdEncoding.EncodeToString([]byte(r.body())) }
func (r sourceRecord) lane() string   { return cmp.Or(r.group, "a") }

func (r sourceRecord) ifKeyed(format string, value any) string {
	if r.key == "" {
		return ""
	}
	return fmt.Sprintf(format, value)
}

func (r sourceRecord) ifKind(format string, text func(string) string) string {
	if r.kind == "" {
		return ""
	}
	return fmt.Sprintf(format, text(r.kind))
}

func sourceBytes(text string) string { return sourceRecord{key: text}.keyBytes() }

func (r sourceRecord) keyBytes() string {
	text, _ := events.JSONNumberBytes(r.key).MarshalJSON()
	return string(text)
}

func sourceQuote(text string) string {
	quoted, _ := json.Marshal(text)
	return string(quoted)
}

func sourceJoin(records []sourceRecord, write func(sourceRecord) string) string {
	texts := make([]string, len(records))
	for i, r := range records {
		texts[i] = write(r)
	}
	return "[" + strings.Join(texts, ",") + "]"
}

// sourceByLane writes the object of lists in which Kafka and RabbitMQ deliver.
func sourceByLane(records []sourceRecord, name, write func(sourceRecord) string) string {
	lanes := map[string][]sourceRecord{}
	for _, r := range records {
		lanes[name(r)] = append(lanes[name(r)], r)
	}
	var members []string
	for name, lane := range lanes {
		members = append(members, sourceQuote(name)+":"+sourceJoin(lane, write))
	}
	return "{" + strings.Join(members, ",") + "}"
}

func sourceRecords(write func(sourceRecord) string) func([]sourceRecord) string {
	return func(records []sourceRecord) string { return `{"Records":` + sourceJoin(records, write) + `}` }
}

func sourceSQSMessage(r sourceRecord, queue, id, body, attributes string) string {
	return fmt.Sprintf(`{"messageId":%q,"receiptHandle":"handle-%d","body":%s,
		"attributes":{"ApproximateReceiveCount":"%d","SentTimestamp":"1767225600000","MessageGroupId":%q},
		"messageAttributes":{%s},"eventSource":"aws:sqs","awsRegion":"eu-west-1",
		"eventSourceARN":"arn:aws:sqs:eu-west-1:111122223333:%s"}`,
		id, r.again, sourceQuote(body), r.again+1, r.lane(), attributes, queue)
}

func sourceSQSID(r sourceRecord) string { return fmt.Sprintf("sqs-%d", r.n) }

// A second delivery to a queue, or a redrive, has a new SQS ID.
func sourceCarrierID(r sourceRecord) string { return fmt.Sprintf("sqs-%d-%d", r.n, r.again) }

func sourceSQS(queue string) func([]sourceRecord) string {
	return sourceRecords(func(r sourceRecord) string {
		return sourceSQSMessage(r, queue, sourceSQSID(r), r.body(),
			fmt.Sprintf(`"traceparent":{"stringValue":"00-%d","dataType":"String"}`, r.again)+
				r.ifKeyed(`,"idempotency-key":{"stringValue":%q,"dataType":"String"}`, r.key)+
				r.ifKind(`,"type":{"stringValue":%s,"dataType":"String"}`, sourceQuote))
	})
}

func sourceVia(queue string, envelope func(sourceRecord) string) func([]sourceRecord) string {
	return sourceRecords(func(r sourceRecord) string { return sourceSQSMessage(r, queue, sourceCarrierID(r), envelope(r), "") })
}

func sourceNotification(r sourceRecord) string {
	return fmt.Sprintf(`{"Type":"Notification","MessageId":"sns-%d","TopicArn":"arn:aws:sns:eu-west-1:111122223333:orders",
		"Message":%s,"Timestamp":"2026-01-01T00:00:0%d.000Z","SignatureVersion":"1","Signature":"c2ln%[3]d",
		"MessageAttributes":{"_datadog":{"Type":"Binary","Value":"AAA%[3]d"}%s%s}}`,
		r.n, sourceQuote(r.body()), r.again, r.ifKeyed(`,"IDEMPOTENCY-KEY":{"Type":"String","Value":%q}`, r.key),
		r.ifKind(`,"type":{"Type":"String","Value":%s}`, sourceQuote))
}

func sourceBusEvent(r sourceRecord) string {
	return fmt.Sprintf(`{"version":"0","id":"bus-%d","detail-type":"OrderPlaced","source":"shop.orders","account":"111122223333",
		"time":"2026-01-01T00:00:0%d.000Z","region":"eu-west-%d",%s"resources":[],"detail":%s}`,
		r.n, r.again, r.again+1, strings.Repeat(`"replay-name":"monday",`, min(r.again, 1)), r.body())
}

func sourceSequence(r sourceRecord) string { return fmt.Sprintf("4959033827149025660855%08d", r.n) }

func sourceKinesis(r sourceRecord) string {
	return fmt.Sprintf(`{"kinesis":{"kinesisSchemaVersion":"1.0","partitionKey":%q,"sequenceNumber":%q,"data":%q,
		"approximateArrivalTimestamp":176722560%d.5},"eventSource":"aws:kinesis","eventVersion":"1.0",
		"eventID":"shardId-000000000000:%[2]s","eventName":"aws:kinesis:record","awsRegion":"eu-west-1",
		"eventSourceARN":"arn:aws:kinesis:eu-west-1:111122223333:stream/orders%[5]s"}`,
		r.lane(), sourceSequence(r), r.base64(), r.again, strings.Repeat("/consumer/billing:1767225600", min(r.again, 1)))
}

func sourceDynamoDB(r sourceRecord) string {
	return fmt.Sprintf(`{"eventID":"change-%d","eventName":"INSERT","eventVersion":"1.%d","eventSource":"aws:dynamodb","awsRegion":"eu-west-1",
		"dynamodb":{"ApproximateCreationDateTime":176722560%[2]d,"Keys":{"pk":{"S":%q}},
		"NewImage":{"pk":{"S":%[3]q},"order":{"S":%q},"units":{"N":"%d"},"note":{"S":%q},"tags":{"SS":%s}},
		"SequenceNumber":%q,"SizeBytes":4%[2]d,"StreamViewType":"NEW_AND_OLD_IMAGES"},
		"eventSourceARN":"arn:aws:dynamodb:eu-west-1:111122223333:table/orders/stream/2026-01-01T00:00:00.000"}`,
		r.n, r.again, r.lane(), r.order, r.units, r.note, []string{`["gift","rush"]`, `["rush","gift"]`}[r.again%2], sourceSequence(r))
}

func sourcePartition(r sourceRecord) string { return fmt.Sprintf("orders-%d", r.lane()[0]-'a') }

func sourceKafkaID(r sourceRecord) string {
	return fmt.Sprintf(`{"partition":%q,"offset":%d}`, sourcePartition(r), r.n)
}

func sourceKafka(cluster string) func([]sourceRecord) string {
	return func(records []sourceRecord) string {
		servers := []string{"one.example:9092,two.example:9092", "two.example:9092,one.example:9092"}[records[0].again%2]
		return fmt.Sprintf(`{%s,"bootstrapServers":%q,"records":%s}`, cluster, servers,
			sourceByLane(records, sourcePartition, func(r sourceRecord) string {
				return fmt.Sprintf(`{"topic":"orders","partition":%d,"offset":%d,"timestamp":1767225600000,"timestampType":"CREATE_TIME",
					"key":"YQ==","value":%q,"headers":[{"b3":[%d]}%s]}`,
					r.lane()[0]-'a', r.n, r.base64(), r.again, r.ifKeyed(`,{"idempotency-key":%s}`, r.keyBytes())+r.ifKind(`,{"type":%s}`, sourceBytes))
			}))
	}
}

const sourceBroker = "arn:aws:mq:eu-west-1:111122223333:broker:shop:b-1"

func sourceRabbitMQ(records []sourceRecord) string {
	return fmt.Sprintf(`{"eventSource":"aws:rmq","eventSourceArn":%q,"rmqMessagesByQueue":%s}`, sourceBroker,
		sourceByLane(records, func(r sourceRecord) string { return r.lane() + "::/" }, func(r sourceRecord) string {
			return fmt.Sprintf(`{"basicProperties":{"contentType":"application/json","contentEncoding":null,
				"headers":{"x-delivery-count":%d%s},"deliveryMode":2,"priority":null,"correlationId":null,"expiration":null,
				"messageId":"amqp-%d","timestamp":null,"userId":null,"bodySize":%d},"redelivered":%t,"data":%q}`,
				r.again, r.ifKeyed(`,"Idempotency-Key":{"bytes":%s}`, r.keyBytes())+r.ifKind(`,"type":{"bytes":%s}`, sourceBytes),
				r.n, len(r.body()), r.again > 0, r.base64())
		}))
}

func sourceActiveMQ(records []sourceRecord) string {
	return fmt.Sprintf(`{"eventSource":"aws:mq","eventSourceArn":%q,"messages":%s}`, sourceBroker,
		sourceJoin(records, func(r sourceRecord) string {
			return fmt.Sprintf(`{"messageID":"ID:shop-1-1767225600000-1:1:1:1:%d","messageType":"jms/text-message","timestamp":1767225600000,
				"deliveryMode":2,"replyTo":null,"destination":{"physicalName":%q},"redelivered":%t,"type":null,"expiration":0,"priority":4,
				"data":%q,"brokerInTime":1767225600001,"brokerOutTime":176722560001%d,"properties":{"JMSXGroupID":%[2]q%[6]s}}`,
				r.n, r.lane(), r.again > 0, r.base64(), r.again, r.ifKeyed(`,"Idempotency-Key":%q`, r.key)+r.ifKind(`,"type":%s`, sourceQuote))
		}))
}

func sourceS3(r sourceRecord) string {
	return fmt.Sprintf(`{"eventVersion":"2.%d","eventSource":"aws:s3","awsRegion":"eu-west-1","eventTime":"2026-01-01T00:00:0%[1]d.000Z",
		"eventName":"ObjectCreated:Put","responseElements":{"x-amz-request-id":"REQ%[1]d"},
		"s3":{"s3SchemaVersion":"1.0","configurationId":"rule-%[1]d","bucket":{"name":"orders","arn":"arn:aws:s3:::orders"},
		"object":{"key":%q,"size":%d,"eTag":"0f343b0931126a20f133d67c2b018a3b","sequencer":"0055AED6DC%08X"}}}`,
		r.again, url.QueryEscape(r.order), r.units, r.n)
}

func sourceS3Notification(r sourceRecord) string { return `{"Records":[` + sourceS3(r) + `]}` }

const sourceS3TestEvent = `{"Service":"Amazon S3","Event":"s3:TestEvent","Time":"2026-01-01T00:00:00.000Z","Bucket":"orders","RequestId":"R","HostId":"H"}`

// sourcePublished puts any text in an SNS envelope.
func sourcePublished(text string) string {
	return strings.Replace(sourceNotification(sourceRecord{}), sourceQuote(sourceRecord{}.body()), sourceQuote(text), 1)
}

// sourceQueued puts each text in an SQS message, whose ID is "sqs-" and its index.
func sourceQueued(bodies ...string) string {
	messages := make([]string, len(bodies))
	for i, body := range bodies {
		messages[i] = sourceSQSMessage(sourceRecord{}, "orders", fmt.Sprint("sqs-", i), body, "")
	}
	return `{"Records":[` + strings.Join(messages, ",") + `]}`
}

// sourceOptions is BatchOptions with no record type.
type sourceOptions struct {
	keyFields, fingerprintFields []string
	ignoreLabels                 []string
	keyOnly                      bool
	payload                      func(order string) ([]byte, error)
	concurrency                  int
	noList                       bool
	onFinal                      func(order string) error
}

// sourceInvoke decodes an event, as Lambda would, and returns the call that
// handles it.
type sourceInvoke func(event string) (call func(context.Context) (response any, err error), err error)

// sourceAdapter builds an adapter whose handler can ask for its record's order.
type sourceAdapter func(g *lambdaidem.Guard, h func(order func() string) error, o sourceOptions) sourceInvoke

func sourceAdapt[R, E, Out any](
	wrap func(*lambdaidem.Guard, func(context.Context, R) error, *lambdaidem.BatchOptions[R]) func(context.Context, E) (Out, error),
	orderOf func(R) string,
) sourceAdapter {
	return func(g *lambdaidem.Guard, h func(func() string) error, o sourceOptions) sourceInvoke {
		options := &lambdaidem.BatchOptions[R]{
			KeyFields: o.keyFields, FingerprintFields: o.fingerprintFields, Concurrency: o.concurrency, ReportBatchItemFailures: !o.noList,
			IgnoreLabels: o.ignoreLabels, KeyOnly: o.keyOnly,
		}
		if o.payload != nil {
			options.Payload = func(r R) ([]byte, error) { return o.payload(orderOf(r)) }
		}
		if o.onFinal != nil {
			options.OnFinal = func(_ context.Context, r R, _ error) error { return o.onFinal(orderOf(r)) }
		}
		handler := wrap(g, func(_ context.Context, r R) error { return h(func() string { return orderOf(r) }) }, options)
		return func(text string) (func(context.Context) (any, error), error) {
			var event E
			err := json.Unmarshal([]byte(text), &event)
			return func(ctx context.Context) (any, error) { return handler(ctx, event) }, err
		}
	}
}

// sourceAdaptWhole is sourceAdapt for an adapter that has no response.
func sourceAdaptWhole[R, E any](
	wrap func(*lambdaidem.Guard, func(context.Context, R) error, *lambdaidem.BatchOptions[R]) func(context.Context, E) error,
	orderOf func(R) string,
) sourceAdapter {
	return sourceAdapt(func(g *lambdaidem.Guard, h func(context.Context, R) error, o *lambdaidem.BatchOptions[R]) func(context.Context, E) (any, error) {
		handler := wrap(g, h, o)
		return func(ctx context.Context, event E) (any, error) { return nil, handler(ctx, event) }
	}, orderOf)
}

func sourceOrder[B ~string | ~[]byte](body B) string {
	var v struct{ Order string }
	_ = json.Unmarshal([]byte(body), &v) // anything else has no order
	return v.Order
}

func sourceOrder64(text string) string {
	body, _ := base64.StdEncoding.DecodeString(text)
	return sourceOrder(body)
}

// sourceKind is a source, and what its adapter promises.
type sourceKind struct {
	name    string
	event   func([]sourceRecord) string
	adapter sourceAdapter
	listAs  func(sourceRecord) string // its name in a failure list; nil if there is none
	path    string                    // to the order, if not "order"
	ordered bool
	keyed   bool // a producer can set an Idempotency-Key
	single  bool // one record an event
}

func (k sourceKind) orderPath() []string { return []string{cmp.Or(k.path, "order")} }

func sourceKinds() []sourceKind {
	message := func(n events.SNSEntity) string { return sourceOrder(n.Message) }
	detail := func(e events.EventBridgeEvent) string { return sourceOrder(e.Detail) }
	sqs := sourceAdapt(lambdaidem.SQS, func(m events.SQSMessage) string { return sourceOrder(m.Body) })
	snsViaSQS := sourceAdapt(lambdaidem.SNSViaSQS, message)
	object := func(r events.S3EventRecord) string { return r.S3.Object.URLDecodedKey }
	kafka := sourceAdapt(lambdaidem.Kafka, func(r events.KafkaRecord) string { return sourceOrder64(r.Value) })
	return []sourceKind{
		{name: "SQS", event: sourceSQS("orders"), adapter: sqs, listAs: sourceSQSID, keyed: true},
		{name: "SQSFIFO", event: sourceSQS("orders.fifo"), adapter: sqs, listAs: sourceSQSID, keyed: true, ordered: true},
		{
			name: "SNS", adapter: sourceAdaptWhole(lambdaidem.SNS, message), keyed: true, single: true,
			event: sourceRecords(func(r sourceRecord) string {
				return `{"EventSource":"aws:sns","EventVersion":"1.0","Sns":` + sourceNotification(r) + `}`
			}),
		},
		{name: "SNSViaSQS", event: sourceVia("orders", sourceNotification), adapter: snsViaSQS, listAs: sourceCarrierID, keyed: true},
		{name: "SNSViaSQSFIFO", event: sourceVia("orders.fifo", sourceNotification), adapter: snsViaSQS, listAs: sourceCarrierID, keyed: true, ordered: true},
		{
			name: "EventBridge", event: func(r []sourceRecord) string { return sourceBusEvent(r[0]) },
			adapter: sourceAdaptWhole(lambdaidem.EventBridge, detail), path: "detail.order", single: true,
		},
		{
			name: "EventBridgeViaSQS", event: sourceVia("orders", sourceBusEvent),
			adapter: sourceAdapt(lambdaidem.EventBridgeViaSQS, detail), listAs: sourceCarrierID, path: "detail.order",
		},
		{
			name: "Kinesis", event: sourceRecords(sourceKinesis), listAs: sourceSequence, ordered: true,
			adapter: sourceAdapt(lambdaidem.Kinesis, func(r events.KinesisEventRecord) string { return sourceOrder(r.Kinesis.Data) }),
		},
		{
			name: "DynamoDBStreams", event: sourceRecords(sourceDynamoDB), listAs: sourceSequence, ordered: true, path: "dynamodb.NewImage.order.S",
			adapter: sourceAdapt(lambdaidem.DynamoDBStreams, func(r events.DynamoDBEventRecord) string { return r.Change.NewImage["order"].String() }),
		},
		{
			name: "MSK", adapter: kafka, listAs: sourceKafkaID, ordered: true, keyed: true,
			event: sourceKafka(`"eventSource":"aws:kafka","eventSourceArn":"arn:aws:kafka:eu-west-1:111122223333:cluster/shop/1"`),
		},
		{name: "SelfManagedKafka", event: sourceKafka(`"eventSource":"SelfManagedKafka"`), adapter: kafka, listAs: sourceKafkaID, ordered: true, keyed: true},
		{
			name: "RabbitMQ", event: sourceRabbitMQ, ordered: true, keyed: true,
			adapter: sourceAdaptWhole(lambdaidem.RabbitMQ, func(m events.RabbitMQMessage) string { return sourceOrder64(m.Data) }),
		},
		{
			name: "ActiveMQ", event: sourceActiveMQ, ordered: true, keyed: true,
			adapter: sourceAdaptWhole(lambdaidem.ActiveMQ, func(m events.ActiveMQMessage) string { return sourceOrder64(m.Data) }),
		},
		{
			name: "S3", event: sourceRecords(sourceS3), path: "s3.object.key", single: true,
			adapter: sourceAdaptWhole(lambdaidem.S3, object),
		},
		{
			name: "S3ViaSQS", event: sourceVia("orders", sourceS3Notification), path: "s3.object.key",
			adapter: sourceAdapt(lambdaidem.S3ViaSQS, object), listAs: sourceCarrierID,
		},
		{
			name: "S3ViaSNSAndSQS", path: "s3.object.key", adapter: sourceAdapt(lambdaidem.S3ViaSQS, object), listAs: sourceCarrierID,
			event: sourceVia("orders", func(r sourceRecord) string { return sourcePublished(sourceS3Notification(r)) }),
		},
	}
}

func sourceNamed(tb testing.TB, name string) sourceKind {
	tb.Helper()
	for _, k := range sourceKinds() {
		if k.name == name {
			return k
		}
	}
	tb.Fatalf("no source is named %s", name)
	return sourceKind{}
}

func sourceGuard(observer lambdaidem.Observer) *lambdaidem.Guard {
	return sourceGuardOn(memstore.New(), observer)
}

func sourceGuardOn(s *memstore.Store, observer lambdaidem.Observer) *lambdaidem.Guard {
	g, err := lambdaidem.New(s, lambdaidem.Config{Name: "orders", Observer: observer, Logger: slog.New(slog.DiscardHandler)})
	if err != nil {
		panic(err)
	}
	return g
}
