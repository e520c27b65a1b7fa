package lambdaidem_test

import (
	"bytes"
	"compress/gzip"
	"context"
	"encoding/base64"
	"encoding/json"
	"errors"
	"fmt"
	"io"

	"github.com/aws/aws-lambda-go/events"
	"github.com/aws/aws-lambda-go/lambda"

	"github.com/lambdaidem/toolkit/lambdaidem"
)

// A producer that retries sends one order under two message IDs. A key from the
// body sees through that, and a bad message does not hold up the rest.
func ExampleSQS() {
	guard := sourceGuard(nil) // lambdaidem.New, on memstore
	type order struct{ ID, SKU string }
	ship := func(_ context.Context, o order) error {
		fmt.Println("shipping", o.SKU)
		return nil
	}
	handler := lambdaidem.SQS(guard, lambdaidem.JSONBody(ship), &lambdaidem.SQSOptions{
		KeyFields:               []string{"id"},
		ReportBatchItemFailures: true,
	})

	response, err := handler(context.Background(), events.SQSEvent{Records: []events.SQSMessage{
		{MessageId: "m1", Body: `{"id": "o-1", "sku": "mug"}`},
		{MessageId: "m2", Body: `not an order`},
		{MessageId: "m3", Body: `{"sku": "mug", "id": "o-1"}`},
	}})
	fmt.Println("send again:", response.BatchItemFailures, err)
	// Output:
	// shipping mug
	// send again: [{m2}] <nil>
}

// EventBridge Pipes sends a queue's messages as a bare array.
func ExampleSQS_pipes() {
	guard := sourceGuard(nil) // lambdaidem.New, on memstore
	ship := func(_ context.Context, o struct{ SKU string }) error {
		fmt.Println("shipping", o.SKU)
		return nil
	}
	handler := lambdaidem.SQS(guard, lambdaidem.JSONBody(ship), &lambdaidem.SQSOptions{KeyFields: []string{"id"}})
	target := func(ctx context.Context, messages []events.SQSMessage) (events.SQSEventResponse, error) {
		return handler(ctx, events.SQSEvent{Records: messages})
	}

	event := []byte(`[{"messageId": "m1", "body": "{\"id\": \"o-1\", \"sku\": \"mug\"}"}]`)
	for _, function := range []any{handler, target, target} {
		_, err := lambda.NewHandler(function).Invoke(context.Background(), event)
		fmt.Println(err)
	}
	// Output:
	// json: cannot unmarshal array into Go value of type events.SQSEvent
	// shipping mug
	// <nil>
	// <nil>
}

// The key, the comparison and the typed handler all see what Payload returns.
func ExampleBatchOptions_payload() {
	guard := sourceGuard(nil) // lambdaidem.New, on memstore
	ship := func(_ context.Context, o struct{ SKU string }) error {
		fmt.Println("shipping", o.SKU)
		return nil
	}
	handler := lambdaidem.Kinesis(guard, lambdaidem.KinesisJSON(ship), &lambdaidem.KinesisOptions{
		KeyFields: []string{"id"},
		Payload: func(r events.KinesisEventRecord) ([]byte, error) {
			text, err := gzip.NewReader(bytes.NewReader(r.Kinesis.Data))
			if err != nil {
				return nil, err
			}
			return io.ReadAll(text)
		},
	})

	// One order, in different bytes each time.
	for _, level := range []int{gzip.NoCompression, gzip.BestCompression} {
		var data bytes.Buffer
		w, _ := gzip.NewWriterLevel(&data, level)
		fmt.Fprint(w, `{"id": "o-1", "sku": "mug"}`)
		_ = w.Close()
		_, err := handler(context.Background(), events.KinesisEvent{Records: []events.KinesisEventRecord{{Kinesis: events.KinesisRecord{Data: data.Bytes()}}}})
		fmt.Println(err)
	}
	// Output:
	// shipping mug
	// <nil>
	// <nil>
}

// OnFinal takes a record that can never succeed out of the queue.
func ExampleBatchOptions_onFinal() {
	guard := sourceGuard(nil) // lambdaidem.New, on memstore
	charge := func(context.Context, events.SQSMessage) error {
		return lambdaidem.Final(errors.New("card declined"))
	}
	handler := lambdaidem.SQS(guard, charge, &lambdaidem.SQSOptions{
		ReportBatchItemFailures: true,
		OnFinal: func(_ context.Context, m events.SQSMessage, failure error) error {
			fmt.Printf("giving up on %s: %v\n", m.MessageId, failure)
			return nil
		},
	})

	response, err := handler(context.Background(), events.SQSEvent{Records: []events.SQSMessage{{MessageId: "m1", Body: "{}"}}})
	fmt.Println("send again:", response.BatchItemFailures, err)
	// Output:
	// giving up on m1: card declined
	// send again: [] <nil>
}

func ExampleSNS() {
	guard := sourceGuard(nil) // lambdaidem.New, on memstore
	handler := lambdaidem.SNS(guard, func(_ context.Context, n events.SNSEntity) error {
		fmt.Println("paging:", n.Message)
		return nil
	}, nil)

	event := events.SNSEvent{Records: []events.SNSEventRecord{{SNS: events.SNSEntity{MessageID: "n1", Message: "disk full"}}}}
	fmt.Println(handler(context.Background(), event))
	fmt.Println(handler(context.Background(), event))
	// Output:
	// paging: disk full
	// <nil>
	// <nil>
}

// SNS delivered one notification to the queue twice.
func ExampleSNSViaSQS() {
	guard := sourceGuard(nil) // lambdaidem.New, on memstore
	handler := lambdaidem.SNSViaSQS(guard, func(_ context.Context, n events.SNSEntity) error {
		fmt.Println("paging:", n.Message)
		return nil
	}, &lambdaidem.SNSOptions{ReportBatchItemFailures: true})

	body := `{"Type": "Notification", "MessageId": "n1", "TopicArn": "arn:aws:sns:eu-west-1:111122223333:alerts", "Message": "disk full"}`
	response, err := handler(context.Background(), events.SQSEvent{Records: []events.SQSMessage{
		{MessageId: "m1", Body: body},
		{MessageId: "m2", Body: body},
	}})
	fmt.Println("send again:", response.BatchItemFailures, err)
	// Output:
	// paging: disk full
	// send again: [] <nil>
}

// The key is the event's type and its order, so an event that comes back under
// another ID is still a duplicate.
func ExampleEventBridge() {
	guard := sourceGuard(nil) // lambdaidem.New, on memstore
	notify := func(_ context.Context, e events.EventBridgeEvent) error {
		fmt.Println("emailing about", e.DetailType)
		return nil
	}
	handler := lambdaidem.EventBridge(guard, notify, &lambdaidem.EventBridgeOptions{
		KeyFields: []string{"detail-type", "detail.orderId"},
	})

	for i, kind := range []string{"OrderPlaced", "OrderPlaced", "OrderCancelled"} {
		event := events.EventBridgeEvent{ID: fmt.Sprint("e", i), Source: "shop", DetailType: kind, Detail: json.RawMessage(`{"orderId": "o-1"}`)}
		if err := handler(context.Background(), event); err != nil {
			fmt.Println(err)
		}
	}
	// Output:
	// emailing about OrderPlaced
	// emailing about OrderCancelled
}

func ExampleEventBridgeViaSQS() {
	guard := sourceGuard(nil) // lambdaidem.New, on memstore
	handler := lambdaidem.EventBridgeViaSQS(guard, func(_ context.Context, e events.EventBridgeEvent) error {
		fmt.Println(e.DetailType, string(e.Detail))
		return nil
	}, &lambdaidem.EventBridgeOptions{ReportBatchItemFailures: true})

	body := `{"id": "e1", "source": "shop", "detail-type": "OrderPlaced", "detail": {"orderId": "o-1"}}`
	response, err := handler(context.Background(), events.SQSEvent{Records: []events.SQSMessage{
		{MessageId: "m1", Body: body},
		{MessageId: "m2", Body: body},
	}})
	fmt.Println("send again:", response.BatchItemFailures, err)
	// Output:
	// OrderPlaced {"orderId": "o-1"}
	// send again: [] <nil>
}

// The buyer's failure holds back only the buyer's later record. Lambda sends all three
// again, and the seller's does not run twice.
func ExampleKinesis() {
	guard := sourceGuard(nil) // lambdaidem.New, on memstore
	locked := "buyer"
	handler := lambdaidem.Kinesis(guard, func(_ context.Context, r events.KinesisEventRecord) error {
		if r.Kinesis.PartitionKey == locked {
			return errors.New("the account is locked")
		}
		fmt.Println(r.Kinesis.PartitionKey, string(r.Kinesis.Data))
		return nil
	}, &lambdaidem.KinesisOptions{ReportBatchItemFailures: true})

	record := func(sequence, account, data string) events.KinesisEventRecord {
		return events.KinesisEventRecord{
			EventSourceArn: "arn:aws:kinesis:eu-west-1:111122223333:stream/ledger",
			EventID:        "shardId-000000000000:" + sequence,
			Kinesis:        events.KinesisRecord{SequenceNumber: sequence, PartitionKey: account, Data: []byte(data)},
		}
	}
	event := events.KinesisEvent{Records: []events.KinesisEventRecord{record("1", "buyer", "+10"), record("2", "seller", "+5"), record("3", "buyer", "-10")}}
	for range 2 {
		response, err := handler(context.Background(), event)
		fmt.Println("send again:", response.BatchItemFailures, err)
		locked = ""
	}
	// Output:
	// seller +5
	// send again: [{1} {3}] <nil>
	// buyer +10
	// buyer -10
	// send again: [] <nil>
}

// An item that is deleted and made again gets no second welcome. The mapping's
// filter passes only INSERT records.
func ExampleDynamoDBStreams() {
	guard := sourceGuard(nil) // lambdaidem.New, on memstore
	welcome := func(_ context.Context, r events.DynamoDBEventRecord) error {
		fmt.Println("welcoming", r.Change.NewImage["email"].String())
		return nil
	}
	handler := lambdaidem.DynamoDBStreams(guard, welcome, &lambdaidem.DynamoDBStreamsOptions{
		KeyFields:               []string{"dynamodb.NewImage.email.S"},
		FingerprintFields:       []string{"dynamodb.Keys"},
		ReportBatchItemFailures: true,
	})

	item := map[string]events.DynamoDBAttributeValue{"email": events.NewStringAttribute("buyer@example.com")}
	response, err := handler(context.Background(), events.DynamoDBEvent{Records: []events.DynamoDBEventRecord{
		{EventID: "c1", EventName: "INSERT", Change: events.DynamoDBStreamRecord{SequenceNumber: "100", Keys: item, NewImage: item}},
		{EventID: "c3", EventName: "INSERT", Change: events.DynamoDBStreamRecord{SequenceNumber: "300", Keys: item, NewImage: item}},
	}})
	fmt.Println("send again:", response.BatchItemFailures, err)
	// Output:
	// welcoming buyer@example.com
	// send again: [] <nil>
}

// Two records carry one Idempotency-Key header, and a third fails.
func ExampleKafka() {
	guard := sourceGuard(nil) // lambdaidem.New, on memstore
	handler := lambdaidem.Kafka(guard, func(_ context.Context, r events.KafkaRecord) error {
		value, err := base64.StdEncoding.DecodeString(r.Value)
		if err != nil || string(value) != "mug" {
			return errors.New("no such product")
		}
		fmt.Println("shipping", string(value))
		return nil
	}, &lambdaidem.KafkaOptions{ReportBatchItemFailures: true})

	record := func(offset int64, key, value string) events.KafkaRecord {
		return events.KafkaRecord{
			Topic: "orders", Offset: offset, Value: base64.StdEncoding.EncodeToString([]byte(value)),
			Headers: []map[string]events.JSONNumberBytes{{"Idempotency-Key": []byte(key)}},
		}
	}
	response, err := handler(context.Background(), events.KafkaEvent{Records: map[string][]events.KafkaRecord{
		"orders-0": {record(7, "o-1", "mug"), record(8, "o-1", "mug"), record(9, "o-2", "moon")},
	}})
	fmt.Println("send again:", response.BatchItemFailures, err)
	// Output:
	// shipping mug
	// send again: [{{orders-0 9}}] <nil>
}

// RabbitMQ gives a message no ID, so the producer must.
func ExampleRabbitMQ() {
	guard := sourceGuard(nil) // lambdaidem.New, on memstore
	handler := lambdaidem.RabbitMQ(guard, func(_ context.Context, m events.RabbitMQMessage) error {
		fmt.Println("handling", *m.BasicProperties.MessageID)
		return nil
	}, nil)

	deliver := func(id *string) error {
		return handler(context.Background(), events.RabbitMQEvent{
			EventSourceARN: "arn:aws:mq:eu-west-1:111122223333:broker:shop:b-1",
			MessagesByQueue: map[string][]events.RabbitMQMessage{
				"orders::/": {{Data: "bXVn", BasicProperties: events.RabbitMQBasicProperties{MessageID: id}}},
			},
		})
	}
	fmt.Println(deliver(new("o-1")), deliver(new("o-1")))
	fmt.Println("refused:", errors.Is(deliver(nil), lambdaidem.ErrNoKey))
	// Output:
	// handling o-1
	// <nil> <nil>
	// refused: true
}

// One failure brings the whole batch back, and only the failed message runs again.
func ExampleActiveMQ() {
	guard := sourceGuard(nil) // lambdaidem.New, on memstore
	handler := lambdaidem.ActiveMQ(guard, func(_ context.Context, m events.ActiveMQMessage) error {
		if m.MessageID == "ID:2" && !m.Redelivered {
			return errors.New("the printer is busy")
		}
		fmt.Println("printing", m.MessageID)
		return nil
	}, nil)

	for _, again := range []bool{false, true} {
		fmt.Println(handler(context.Background(), events.ActiveMQEvent{Messages: []events.ActiveMQMessage{
			{MessageID: "ID:1", Data: "bXVn", Redelivered: again},
			{MessageID: "ID:2", Data: "cGVu", Redelivered: again},
		}}))
	}
	// Output:
	// printing ID:1
	// 1 of 2 records failed; the first: the printer is busy
	// printing ID:2
	// <nil>
}

// The second notification repeats the first. The third is a new upload.
func ExampleS3() {
	guard := sourceGuard(nil) // lambdaidem.New, on memstore
	handler := lambdaidem.S3(guard, func(_ context.Context, r events.S3EventRecord) error {
		fmt.Println("importing", r.S3.Object.Key, "as of", r.S3.Object.Sequencer)
		return nil
	}, nil)

	for _, sequencer := range []string{"0A01", "0A01", "0A02"} {
		if err := handler(context.Background(), events.S3Event{Records: []events.S3EventRecord{{
			EventName: "ObjectCreated:Put",
			S3:        events.S3Entity{Bucket: events.S3Bucket{Name: "uploads"}, Object: events.S3Object{Key: "prices.csv", Sequencer: sequencer}},
		}}}); err != nil {
			fmt.Println(err)
		}
	}
	// Output:
	// importing prices.csv as of 0A01
	// importing prices.csv as of 0A02
}

// S3 sent its test event, and then one notification twice.
func ExampleS3ViaSQS() {
	guard := sourceGuard(nil) // lambdaidem.New, on memstore
	handler := lambdaidem.S3ViaSQS(guard, func(_ context.Context, r events.S3EventRecord) error {
		fmt.Println("importing", r.S3.Object.URLDecodedKey)
		return nil
	}, &lambdaidem.S3Options{ReportBatchItemFailures: true})

	body := `{"Records": [{"eventName": "ObjectCreated:Put", "s3": {"bucket": {"name": "uploads"}, "object": {"key": "new+prices.csv", "sequencer": "0A01"}}}]}`
	response, err := handler(context.Background(), events.SQSEvent{Records: []events.SQSMessage{
		{MessageId: "m1", Body: `{"Service": "Amazon S3", "Event": "s3:TestEvent", "Bucket": "uploads"}`},
		{MessageId: "m2", Body: body},
		{MessageId: "m3", Body: body},
	}})
	fmt.Println("send again:", response.BatchItemFailures, err)
	// Output:
	// importing new prices.csv
	// send again: [] <nil>
}
