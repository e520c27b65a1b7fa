package idemsqs_test

import (
	"context"
	"errors"
	"fmt"
	"log"
	"log/slog"
	"sync"

	"github.com/aws/aws-lambda-go/events"
	"github.com/aws/aws-sdk-go-v2/service/sqs"

	"github.com/lambdaidem/toolkit/lambdaidem"
	"github.com/lambdaidem/toolkit/lambdaidem/idemsqs"
	"github.com/lambdaidem/toolkit/lambdaidem/idemtest"
	"github.com/lambdaidem/toolkit/memstore"
)

func ExampleWrap() {
	guard, client := newGuard(), printer{fates: new(sync.Map)} // in your function, sqs.NewFromConfig(cfg)
	ship := func(_ context.Context, order struct{ ID string }) error {
		if order.ID == "order-2" {
			return errors.New("the warehouse is busy")
		}
		return nil
	}

	handler := idemsqs.Wrap(client, lambdaidem.SQS(guard, lambdaidem.JSONBody(ship),
		&lambdaidem.SQSOptions{KeyFields: []string{"id"}}), nil)

	event := idemtest.SQSEvent(`{"id": "order-1"}`, `{"id": "order-2"}`, `{"name": "no key"}`)
	_, err := handler(context.Background(), event)
	fmt.Println(err)
	for _, m := range event.Records {
		fmt.Println(m.Body, client.fateOf(m))
	}
	// Output:
	// 2 of 3 records failed; the first: the warehouse is busy
	// {"id": "order-1"} is deleted
	// {"id": "order-2"} returns within 2 minutes
	// {"name": "no key"} returns at once, on its way to the dead-letter queue
}

func ExampleDeadLetter() {
	guard, client := newGuard(), printer{} // in your function, sqs.NewFromConfig(cfg)
	const queueURL = "https://sqs.us-east-1.amazonaws.com/123456789012/set-aside"
	count := func(_ context.Context, r events.KafkaRecord) error {
		if r.Offset == 7 {
			return &lambdaidem.Failure{Code: "UnknownProduct"}
		}
		fmt.Println("counted offset", r.Offset)
		return nil
	}

	handler := lambdaidem.Kafka(guard, count, &lambdaidem.KafkaOptions{
		DeadLetter: idemsqs.DeadLetter[events.KafkaRecord](client, queueURL),
	})

	_, err := handler(context.Background(), events.KafkaEvent{BootstrapServers: "broker", Records: map[string][]events.KafkaRecord{
		"sales-0": {{Topic: "sales", Offset: 7}, {Topic: "sales", Offset: 8}},
	}})
	fmt.Println(err)
	// Output:
	// sent {"cause":"UnknownProduct","record":{"topic":"sales","partition":0,"offset":7,…
	// counted offset 8
	// <nil>
}

func newGuard() *lambdaidem.Guard {
	guard, err := lambdaidem.New(memstore.New(), lambdaidem.Config{Name: "orders", Logger: slog.New(slog.DiscardHandler)})
	if err != nil {
		log.Fatal(err)
	}
	return guard
}

// printer stands in for the SQS client, on a queue that has a dead-letter queue.
type printer struct{ fates *sync.Map }

func (p printer) fateOf(m events.SQSMessage) any {
	fate, _ := p.fates.Load(m.ReceiptHandle)
	return fate
}

func (printer) GetQueueUrl(_ context.Context, in *sqs.GetQueueUrlInput, _ ...func(*sqs.Options)) (*sqs.GetQueueUrlOutput, error) {
	return &sqs.GetQueueUrlOutput{QueueUrl: in.QueueName}, nil
}

func (printer) GetQueueAttributes(context.Context, *sqs.GetQueueAttributesInput, ...func(*sqs.Options)) (*sqs.GetQueueAttributesOutput, error) {
	return &sqs.GetQueueAttributesOutput{Attributes: map[string]string{
		"MessageRetentionPeriod": "345600", "RedrivePolicy": `{"deadLetterTargetArn": "dead", "maxReceiveCount": "5"}`,
	}}, nil
}

func (p printer) DeleteMessageBatch(_ context.Context, in *sqs.DeleteMessageBatchInput, _ ...func(*sqs.Options)) (*sqs.DeleteMessageBatchOutput, error) {
	for _, e := range in.Entries {
		p.fates.Store(*e.ReceiptHandle, "is deleted")
	}
	return &sqs.DeleteMessageBatchOutput{}, nil
}

func (p printer) ChangeMessageVisibilityBatch(_ context.Context, in *sqs.ChangeMessageVisibilityBatchInput, _ ...func(*sqs.Options)) (*sqs.ChangeMessageVisibilityBatchOutput, error) {
	for _, e := range in.Entries {
		fate := "returns at once, on its way to the dead-letter queue"
		if e.VisibilityTimeout > 0 {
			fate = fmt.Sprintf("returns within %d minutes", e.VisibilityTimeout/60+1)
		}
		p.fates.Store(*e.ReceiptHandle, fate)
	}
	return &sqs.ChangeMessageVisibilityBatchOutput{}, nil
}

func (printer) SendMessage(_ context.Context, in *sqs.SendMessageInput, _ ...func(*sqs.Options)) (*sqs.SendMessageOutput, error) {
	fmt.Printf("sent %.77s…\n", *in.MessageBody)
	return &sqs.SendMessageOutput{}, nil
}
