// Package poller stands in for Lambda's SQS event source mapping.
package poller

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"sync/atomic"
	"time"

	"github.com/aws/aws-lambda-go/events"
	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/sqs"
	"github.com/aws/aws-sdk-go-v2/service/sqs/types"
	"golang.org/x/sync/errgroup"

	"github.com/lambdaidem/toolkit/internal/rig"
	"github.com/lambdaidem/toolkit/internal/rig/rie"
)

// Invoker is a function to feed, such as a *rie.Function. A *rie.Error from it fails the batch;
// any other error stops the polling.
type Invoker interface {
	Invoke(ctx context.Context, event, out any) error
}

// Mapping moves batches from a queue to a function and deletes the messages that Lambda would.
type Mapping struct {
	SQS                     *sqs.Client
	QueueURL, QueueARN      string
	BatchSize               int // 1 to 10
	ReportBatchItemFailures bool

	// Totals so far.
	Invocations, Deliveries, Deleted atomic.Int64
}

// Drain feeds the functions, each one batch at a time, until the queue is empty.
func (m *Mapping) Drain(ctx context.Context, functions ...Invoker) error {
	group, ctx := errgroup.WithContext(ctx)
	for _, f := range functions {
		group.Go(func() error {
			for {
				n, err := m.Poll(ctx, f)
				if _, failed := errors.AsType[*rie.Error](err); err != nil && !failed {
					return err
				}
				if n > 0 {
					continue
				}
				if left, err := Depth(ctx, m.SQS, m.QueueURL); left == 0 || err != nil {
					return err
				}
			}
		})
	}
	return group.Wait()
}

// Tick is how long to wait before a receive. moto shows a message only once the millisecond
// in which it became visible is over.
const Tick = 2 * time.Millisecond

// Poll delivers one batch, if a message shows within a second, and returns its size and the invocation's error.
func (m *Mapping) Poll(ctx context.Context, f Invoker) (int, error) {
	time.Sleep(Tick)
	received, err := m.SQS.ReceiveMessage(ctx, &sqs.ReceiveMessageInput{
		QueueUrl:                    &m.QueueURL,
		MaxNumberOfMessages:         int32(m.BatchSize),
		WaitTimeSeconds:             1,
		MessageAttributeNames:       []string{"All"},
		MessageSystemAttributeNames: []types.MessageSystemAttributeName{types.MessageSystemAttributeNameAll},
	})
	if err != nil || len(received.Messages) == 0 {
		return 0, err
	}
	var event events.SQSEvent
	for _, message := range received.Messages {
		event.Records = append(event.Records, m.record(message))
	}
	n := len(event.Records)
	m.Invocations.Add(1)
	m.Deliveries.Add(int64(n))

	var response events.SQSEventResponse
	if err := f.Invoke(ctx, event, &response); err != nil {
		return n, err
	}
	return n, m.delete(ctx, m.acknowledged(event.Records, response))
}

func (m *Mapping) record(message types.Message) events.SQSMessage {
	attributes := map[string]events.SQSMessageAttribute{}
	for name, a := range message.MessageAttributes {
		attributes[name] = events.SQSMessageAttribute{DataType: aws.ToString(a.DataType), StringValue: a.StringValue, BinaryValue: a.BinaryValue}
	}
	return events.SQSMessage{
		MessageId:         aws.ToString(message.MessageId),
		ReceiptHandle:     aws.ToString(message.ReceiptHandle),
		Body:              aws.ToString(message.Body),
		Md5OfBody:         aws.ToString(message.MD5OfBody),
		Attributes:        message.Attributes,
		MessageAttributes: attributes,
		EventSource:       "aws:sqs",
		EventSourceARN:    m.QueueARN,
		AWSRegion:         rig.Region,
	}
}

// acknowledged reads a response as Lambda does. The failure list counts only if the mapping has
// the setting, and then an ID that is not in the batch fails all of it.
func (m *Mapping) acknowledged(batch []events.SQSMessage, response events.SQSEventResponse) []events.SQSMessage {
	if !m.ReportBatchItemFailures {
		return batch
	}
	done := slices.Clone(batch)
	for _, failure := range response.BatchItemFailures {
		named := func(r events.SQSMessage) bool { return r.MessageId == failure.ItemIdentifier }
		if !slices.ContainsFunc(batch, named) {
			return nil
		}
		done = slices.DeleteFunc(done, named)
	}
	return done
}

func (m *Mapping) delete(ctx context.Context, records []events.SQSMessage) error {
	if len(records) == 0 {
		return nil
	}
	in := &sqs.DeleteMessageBatchInput{QueueUrl: &m.QueueURL}
	for i, r := range records {
		in.Entries = append(in.Entries, types.DeleteMessageBatchRequestEntry{Id: aws.String(strconv.Itoa(i)), ReceiptHandle: &r.ReceiptHandle})
	}
	out, err := m.SQS.DeleteMessageBatch(ctx, in)
	if err != nil {
		return err
	}
	// A message whose delete failed comes again, as it would on Lambda.
	m.Deleted.Add(int64(len(out.Successful)))
	return nil
}

// Depth returns the number of messages in a queue, whether visible, in flight or delayed.
func Depth(ctx context.Context, client *sqs.Client, queueURL string) (int, error) {
	if n, err := count(ctx, client, queueURL); n > 0 || err != nil {
		return n, err
	}
	// Each kind is counted at its own moment, so a message that just then became visible was missed.
	return count(ctx, client, queueURL)
}

func count(ctx context.Context, client *sqs.Client, queueURL string) (int, error) {
	names := []types.QueueAttributeName{
		types.QueueAttributeNameApproximateNumberOfMessages,
		types.QueueAttributeNameApproximateNumberOfMessagesNotVisible,
		types.QueueAttributeNameApproximateNumberOfMessagesDelayed,
	}
	out, err := client.GetQueueAttributes(ctx, &sqs.GetQueueAttributesInput{QueueUrl: &queueURL, AttributeNames: names})
	if err != nil {
		return 0, err
	}
	total := 0
	for _, name := range names {
		n, err := strconv.Atoi(out.Attributes[string(name)])
		if err != nil {
			return 0, fmt.Errorf("%s: %w", name, err)
		}
		total += n
	}
	return total, nil
}
