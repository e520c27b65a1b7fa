package lambdaidem

import (
	"cmp"
	"context"

	"github.com/aws/aws-lambda-go/events"
)

// SQSBulk is [SQS] for a handler of many messages at once; see [Bulk].
func SQSBulk(g *Guard, h func(context.Context, []*Entry[events.SQSMessage]) error, o *SQSOptions) func(context.Context, events.SQSEvent) (events.SQSEventResponse, error) {
	return sqsHandler(newBulkAdapter("SQSBulk", g, h, o))
}

// KinesisBulk is [Kinesis] for a handler of many records at once; see [Bulk].
func KinesisBulk(g *Guard, h func(context.Context, []*Entry[events.KinesisEventRecord]) error, o *KinesisOptions) func(context.Context, events.KinesisEvent) (events.KinesisEventResponse, error) {
	return kinesisHandler(newBulkAdapter("KinesisBulk", g, h, o))
}

// DynamoDBStreamsBulk is [DynamoDBStreams] for a handler of many changes at once; see [Bulk].
func DynamoDBStreamsBulk(g *Guard, h func(context.Context, []*Entry[events.DynamoDBEventRecord]) error, o *DynamoDBStreamsOptions) func(context.Context, events.DynamoDBEvent) (events.DynamoDBEventResponse, error) {
	return dynamoDBStreamsHandler(g, newBulkAdapter("DynamoDBStreamsBulk", g, h, o))
}

// KafkaBulk is [Kafka] for a handler of many records at once; see [Bulk].
func KafkaBulk(g *Guard, h func(context.Context, []*Entry[events.KafkaRecord]) error, o *KafkaOptions) func(context.Context, events.KafkaEvent) (KafkaEventResponse, error) {
	return kafkaHandler(newBulkAdapter("KafkaBulk", g, h, o))
}

func newBulkAdapter[R any](name string, g *Guard, h func(context.Context, []*Entry[R]) error, o *BatchOptions[R]) adapter[R] {
	options := *cmp.Or(o, new(BatchOptions[R]))
	return adapter[R]{options, newBulk(name, g, h, options)}
}
