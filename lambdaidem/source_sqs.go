package lambdaidem

import (
	"bytes"
	"context"
	"errors"
	"strings"

	"github.com/aws/aws-lambda-go/events"

	"github.com/lambdaidem/toolkit/internal/payload"
)

// SQSOptions sets up [SQS].
type SQSOptions = BatchOptions[events.SQSMessage]

// SQS guards a handler of one message, and returns the Lambda handler for a
// standard or FIFO queue. The payload is the body. The default key is the
// Idempotency-Key message attribute, or else the message ID.
//
// A message is acknowledged only when its work is known to be done. On a FIFO
// queue a failure holds back the rest of its message group, and no other.
//
// SQS panics unless the options set ReportBatchItemFailures or a key, and both
// are best. With neither, finished messages would follow a poison one into the
// dead-letter queue, come back from a redrive with new IDs, and run again.
func SQS(g *Guard, h func(context.Context, events.SQSMessage) error, o *SQSOptions) func(context.Context, events.SQSEvent) (events.SQSEventResponse, error) {
	s := newAdapter("SQS", g, h, o)
	if !s.ReportBatchItemFailures && s.Key == nil && len(s.KeyFields) == 0 {
		panic("lambdaidem.SQS: set SQSOptions.KeyFields or Key, or set ReportBatchItemFailures here and on the event source mapping; " +
			"otherwise finished messages follow a poison one into the dead-letter queue and run again after a redrive")
	}
	return viaSQS(s, func(m *events.SQSMessage) Message[events.SQSMessage] {
		key, err := producerKey(m.MessageAttributes, sqsAttributeText, m.MessageId)
		return Message[events.SQSMessage]{Record: *m, Payload: []byte(m.Body), Key: key, KeyErr: err}
	})
}

// viaSQS is the adapter for any record that arrives in an SQS message. open
// gives its record, payload and default key.
func viaSQS[R any](s adapter[R], open func(*events.SQSMessage) Message[R]) func(context.Context, events.SQSEvent) (events.SQSEventResponse, error) {
	return func(ctx context.Context, event events.SQSEvent) (events.SQSEventResponse, error) {
		var response events.SQSEventResponse
		if event.Records == nil {
			return response, errNotFrom(ctx, "SQS", "Records")
		}
		failed, err := s.run(ctx, len(event.Records), func(i int) Message[R] {
			in := &event.Records[i]
			m := open(in)
			m.ID = in.MessageId
			count := in.Attributes["ApproximateReceiveCount"]
			m.Redelivered = count != "" && count != "1"
			// A standard queue may carry a group too, for fairness and not for order.
			if strings.HasSuffix(in.EventSourceARN, ".fifo") {
				m.Group = "/" + in.Attributes["MessageGroupId"]
			}
			return m
		})
		response.BatchItemFailures, err = listFailures[events.SQSBatchItemFailure](failed, err, func(i int) string {
			return event.Records[i].MessageId
		})
		return response, err
	}
}

func sqsAttributeText(a events.SQSMessageAttribute) string {
	if a.StringValue != nil {
		return *a.StringValue
	}
	return string(a.BinaryValue)
}

// JSONBody turns a handler of T into a handler of SQS messages whose body is a T
// in JSON. A body that is not, or is null, fails that message with an error that
// is not stored, so it can be redriven once the code is fixed. JSONBody panics
// if h is nil.
func JSONBody[T any](h func(context.Context, T) error) func(context.Context, events.SQSMessage) error {
	if h == nil {
		panic("lambdaidem.JSONBody: the handler is nil")
	}
	return func(ctx context.Context, m events.SQSMessage) error {
		body := []byte(m.Body)
		if string(bytes.TrimSpace(payload.TrimBOM(body))) == "null" {
			return errors.New("lambdaidem: the message body is null")
		}
		value, err := payload.Unmarshal[T](body)
		if err != nil {
			return err
		}
		return h(ctx, value)
	}
}
