package lambdaidem

// This file turns handlers of the user's own types into handlers of records.

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"sync"

	"github.com/aws/aws-lambda-go/events"

	"github.com/lambdaidem/toolkit/internal/envelope"
	"github.com/lambdaidem/toolkit/internal/payload"
	verdict "github.com/lambdaidem/toolkit/internal/verdict"
)

// JSONBody turns a handler of T into a handler of SQS messages whose body is a T
// in JSON. If the adapter's options have a Payload, it calls that for a message
// that is to run, and decodes what it returns.
//
// A body that is no T, or is null, fails that message with an error that is not
// stored, so it can be redriven once the code is fixed. So does an envelope, such
// as EventBridge, SNS or S3 puts around a message, unless T has a field for its
// content: h would get an empty T. JSONBody panics if h is nil.
func JSONBody[T any](h func(context.Context, T) error) func(context.Context, events.SQSMessage) error {
	return jsonHandler("JSONBody", h, func(m events.SQSMessage) ([]byte, error) { return []byte(m.Body), nil })
}

// SNSJSON is [JSONBody] for a notification's message, under [SNS] or [SNSViaSQS].
func SNSJSON[T any](h func(context.Context, T) error) func(context.Context, events.SNSEntity) error {
	return jsonHandler("SNSJSON", h, func(n events.SNSEntity) ([]byte, error) { return []byte(n.Message), nil })
}

// EventBridgeJSON is [JSONBody] for an event's detail, under [EventBridge] or
// [EventBridgeViaSQS].
func EventBridgeJSON[T any](h func(context.Context, T) error) func(context.Context, events.EventBridgeEvent) error {
	return jsonHandler("EventBridgeJSON", h, func(e events.EventBridgeEvent) ([]byte, error) { return e.Detail, nil })
}

// KinesisJSON is [JSONBody] for a record's data, under [Kinesis].
func KinesisJSON[T any](h func(context.Context, T) error) func(context.Context, events.KinesisEventRecord) error {
	return jsonHandler("KinesisJSON", h, func(r events.KinesisEventRecord) ([]byte, error) { return r.Kinesis.Data, nil })
}

// KafkaJSON is [JSONBody] for a record's value, under [Kafka]. A tombstone has
// none, and fails.
func KafkaJSON[T any](h func(context.Context, T) error) func(context.Context, events.KafkaRecord) error {
	return jsonHandler("KafkaJSON", h, func(r events.KafkaRecord) ([]byte, error) { return decodeBase64("value", r.Value) })
}

// RabbitMQJSON is [JSONBody] for a message's data, under [RabbitMQ].
func RabbitMQJSON[T any](h func(context.Context, T) error) func(context.Context, events.RabbitMQMessage) error {
	return jsonHandler("RabbitMQJSON", h, func(m events.RabbitMQMessage) ([]byte, error) { return decodeBase64("data", m.Data) })
}

// ActiveMQJSON is [JSONBody] for a message's data, under [ActiveMQ].
func ActiveMQJSON[T any](h func(context.Context, T) error) func(context.Context, events.ActiveMQMessage) error {
	return jsonHandler("ActiveMQJSON", h, func(m events.ActiveMQMessage) ([]byte, error) { return decodeBase64("data", m.Data) })
}

func jsonHandler[R, T any](name string, h func(context.Context, T) error, body func(R) ([]byte, error)) func(context.Context, R) error {
	if h == nil {
		panic("lambdaidem." + name + ": the handler is nil")
	}
	return func(ctx context.Context, record R) error {
		var doc []byte
		var err error
		if read, _ := ctx.Value(payloadKey[R]{}).(func(R) ([]byte, error)); read != nil {
			if doc, err = read(record); err != nil {
				return payloadFailed(err)
			}
		} else if doc, err = body(record); err != nil {
			return verdict.Unreadable(err)
		}
		value, err := decodeBody[T](doc)
		if err != nil {
			return verdict.Unreadable(err)
		}
		return h(ctx, value)
	}
}

func decodeBody[T any](doc []byte) (value T, err error) {
	if text := bytes.TrimSpace(payload.TrimBOM(doc)); len(text) == 0 || string(text) == "null" {
		return value, errors.New("lambdaidem: the message body is null or empty")
	}
	value, err = payload.Unmarshal[T](doc)
	if kind := envelope.Of(doc); kind != nil {
		err = cmp.Or(kind.Check(value), err)
	}
	return value, err
}

type payloadKey[R any] struct{}

// withPayload tells the handlers above of the options' Payload. They call it again,
// so that a batch does not hold every record's result, which may be large. It is set
// even if nil, to hide that of an outer adapter.
func withPayload[R any](ctx context.Context, read func(R) ([]byte, error)) context.Context {
	if read == nil {
		return context.WithValue(ctx, payloadKey[R]{}, nil)
	}
	var turn sync.Mutex // Payload is promised one record at a time, so it may reuse its buffer
	return context.WithValue(ctx, payloadKey[R]{}, func(record R) ([]byte, error) {
		turn.Lock()
		defer turn.Unlock()
		doc, err := read(record)
		return bytes.Clone(doc), err
	})
}
