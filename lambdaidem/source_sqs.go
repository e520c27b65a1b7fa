package lambdaidem

import (
	"cmp"
	"context"
	"fmt"
	"strings"

	"github.com/aws/aws-lambda-go/events"

	"github.com/lambdaidem/toolkit/internal/batch"
	"github.com/lambdaidem/toolkit/internal/label"
)

// SQSOptions sets up [SQS].
type SQSOptions = BatchOptions[events.SQSMessage]

// SQS guards a handler of one message, and returns the Lambda handler for a
// standard or FIFO queue. The payload is the body. The default key is the
// Idempotency-Key message attribute, or else the message ID. The labels are the
// message attributes and "@queue".
//
// A message is acknowledged only when its work is known to be done. On a FIFO
// queue a failure holds back the rest of its message group, and no other.
//
// SQS panics unless the options set ReportBatchItemFailures or a key, and both
// are best. With neither, finished messages would follow a poison one into the
// dead-letter queue, come back from a redrive with new IDs, and run again.
//
// EventBridge Pipes sends a bare array, on which Lambda's runtime fails with
// "cannot unmarshal array into Go value of type events.SQSEvent". See the pipes
// examples here and under [Batch].
func SQS(g *Guard, h func(context.Context, events.SQSMessage) error, o *SQSOptions) func(context.Context, events.SQSEvent) (events.SQSEventResponse, error) {
	return sqsHandler(newAdapter("SQS", g, h, o))
}

func sqsHandler(s adapter[events.SQSMessage]) func(context.Context, events.SQSEvent) (events.SQSEventResponse, error) {
	if !s.ReportBatchItemFailures && s.Key == nil && len(s.KeyFields) == 0 {
		panic("lambdaidem.SQS: set SQSOptions.KeyFields or Key, or set ReportBatchItemFailures here and on the event source mapping; " +
			"otherwise finished messages follow a poison one into the dead-letter queue and run again after a redrive")
	}
	return viaSQS(s, func(in *events.SQSMessage) Message[events.SQSMessage] {
		m := Message[events.SQSMessage]{Record: *in, Payload: []byte(in.Body)}
		m.Key, m.KeyErr = producerKey(in.MessageAttributes, sqsAttributeText, in.MessageId)
		// A message that is read from a dead-letter queue still means what it meant in its own.
		queue := cmp.Or(in.Attributes["DeadLetterQueueSourceArn"], in.EventSourceARN)
		m.Labels = label.OfWith(in.MessageAttributes, sqsAttributeLabel, label.Queue, nameIn(queue))
		return m
	})
}

// viaSQS is the adapter for any record that arrives in an SQS message. open
// gives its record, payload, labels and default key.
func viaSQS[R any](s adapter[R], open func(*events.SQSMessage) Message[R]) func(context.Context, events.SQSEvent) (events.SQSEventResponse, error) {
	return manyViaSQS(s, func(to []Message[R], m *events.SQSMessage) []Message[R] { return append(to, open(m)) })
}

// manyViaSQS is viaSQS for messages with any number of records, which open appends.
func manyViaSQS[R any](s adapter[R], open func([]Message[R], *events.SQSMessage) []Message[R]) func(context.Context, events.SQSEvent) (events.SQSEventResponse, error) {
	return batch.SQSAdapter(func(ctx context.Context, event events.SQSEvent) (events.SQSEventResponse, error) {
		var response events.SQSEventResponse
		if err := checkRecords(ctx, "SQS", "Records", event.Records, fromSQS); err != nil || event.Records == nil {
			return response, err
		}
		messages, someEmpty := make([]Message[R], 0, len(event.Records)), false
		for i := range event.Records {
			in, first := &event.Records[i], len(messages)
			messages = open(messages, in)
			someEmpty = someEmpty || len(messages) == first
			count := in.Attributes["ApproximateReceiveCount"]
			for j := first; j < len(messages); j++ {
				m := &messages[j]
				m.ID, m.Group, m.Redelivered = in.MessageId, fifoGroup(in), count != "" && count != "1"
			}
		}
		failed, err := s.runAll(ctx, messages)
		if someEmpty && s.ReportBatchItemFailures {
			err = nil // that message is done, even if every record failed
		}
		response.BatchItemFailures, err = listFailures[events.SQSBatchItemFailure](failed, err, func(i int) string { return messages[i].ID })
		return response, err
	}).Invoke
}

func fromSQS(m *events.SQSMessage) bool {
	return m.EventSource == "aws:sqs" || m.MessageId != "" || m.Body != ""
}

// fifoGroup is empty for a standard queue, whose groups are for fairness and not
// for order. A message from the SDK has no ARN to say which it is.
func fifoGroup(m *events.SQSMessage) string {
	group := m.Attributes["MessageGroupId"]
	if strings.HasSuffix(m.EventSourceARN, ".fifo") || m.Attributes["SequenceNumber"] != "" || m.EventSourceARN == "" && group != "" {
		return "/" + group
	}
	return ""
}

// wrongBody stands for a message that is not what its adapter opens.
func wrongBody[R any](m *events.SQSMessage, want string, cause error) Message[R] {
	return Message[R]{Err: withEnvelope(fmt.Errorf("lambdaidem: the body is not %s: %w", want, cause), []byte(m.Body)), unopened: true}
}

func sqsAttributeLabel(a events.SQSMessageAttribute) string {
	if kind, _, _ := strings.Cut(a.DataType, "."); kind == "Number" {
		return label.Number(sqsAttributeText(a))
	}
	return sqsAttributeText(a)
}

func sqsAttributeText(a events.SQSMessageAttribute) string {
	if a.StringValue != nil {
		return *a.StringValue
	}
	return string(a.BinaryValue)
}
