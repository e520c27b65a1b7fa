package lambdaidem

import (
	"cmp"
	"context"
	"math"
	"strconv"

	"github.com/aws/aws-lambda-go/events"

	"github.com/lambdaidem/toolkit/internal/label"
	"github.com/lambdaidem/toolkit/internal/payload"
)

// RabbitMQOptions sets up [RabbitMQ].
type RabbitMQOptions = BatchOptions[events.RabbitMQMessage]

// RabbitMQ guards a handler of one message from Amazon MQ for RabbitMQ. The
// handler gets the message as Lambda sent it, in base64; the payload is the
// decoded data. The default key is the Idempotency-Key header, or else the broker,
// the queue and the messageId property. The broker gives a message no ID of its
// own, so one with neither is [ErrNoKey]. The labels are the headers, "@queue" and
// the type property, "@type".
//
// A queue's messages run in order, and a failure holds back the rest, unless
// Concurrency is above 1. Any failure fails the invocation; Lambda sends the whole
// batch again, and what had finished does not run again.
func RabbitMQ(g *Guard, h func(context.Context, events.RabbitMQMessage) error, o *RabbitMQOptions) func(context.Context, events.RabbitMQEvent) error {
	s := newWholeAdapter("RabbitMQ", g, h, o)
	return func(ctx context.Context, event events.RabbitMQEvent) error {
		if event.MessagesByQueue == nil {
			return errNotFrom(ctx, "RabbitMQ", "rmqMessagesByQueue")
		}
		records := flatten(event.MessagesByQueue)
		return s.runWhole(ctx, len(records), func(i int) Message[events.RabbitMQMessage] {
			queue, r := records[i].list, records[i].record
			m := Message[events.RabbitMQMessage]{Record: *r, Redelivered: r.Redelivered}
			if id := r.BasicProperties.MessageID; id != nil {
				m.ID = *id
			}
			kind := *cmp.Or(r.BasicProperties.Type, new(string))
			m.Labels = label.Of(r.BasicProperties.Headers, amqpLabel).With(label.Queue, queue).With(label.Type, kind)
			m.Payload, m.Err = decodeBase64("data", r.Data)
			if m.Key, m.KeyErr = producerKey(r.BasicProperties.Headers, amqpText, ""); m.Key == "" && m.KeyErr == nil {
				m.Key, m.KeyErr = ownKey("Idempotency-Key header, or its messageId and the event's eventSourceArn", event.EventSourceARN, queue, m.ID)
			}
			if s.Concurrency <= 1 {
				m.Group = "/" + queue
			}
			return m
		})
	}
}

// amqpLabel spells a header as its text, or else as JSON.
func amqpLabel(header any) string {
	if text := amqpText(header); text != "" || header == "" {
		return text
	}
	doc, _ := payload.Marshal(header) // it was decoded from JSON
	if string(doc) == `{"bytes":[]}` {
		return ""
	}
	return string(doc)
}

// amqpText reads a header. Lambda spells a string {"bytes": [...]}, in Java's
// signed bytes. Anything but that or an exact integer reads as empty.
func amqpText(header any) string {
	var text []byte
	switch header := header.(type) {
	case string:
		return header
	case float64:
		if header == math.Trunc(header) && math.Abs(header) < 1<<53 {
			return strconv.FormatInt(int64(header), 10)
		}
	case map[string]any:
		numbers, _ := header["bytes"].([]any)
		for _, number := range numbers {
			n, ok := number.(float64)
			if !ok {
				return ""
			}
			text = append(text, byte(int(n)))
		}
	}
	return string(text)
}
