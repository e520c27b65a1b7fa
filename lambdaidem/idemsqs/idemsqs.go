// Package idemsqs uses the SQS client to look after the messages that a guarded
// handler could not finish. [Wrap] decides when each comes back, and [DeadLetter]
// keeps any source's hopeless records in a queue.
package idemsqs

import (
	"cmp"
	"context"
	"log/slog"
	"sync"
	"time"

	"github.com/aws/aws-lambda-go/events"
	"github.com/aws/aws-sdk-go-v2/service/sqs"

	"github.com/lambdaidem/toolkit/internal/batch"
)

// Handler is what lambdaidem.SQS, SQSBulk and the adapters named ViaSQS return.
type Handler = func(context.Context, events.SQSEvent) (events.SQSEventResponse, error)

// Client is the part of [sqs.Client] that [Wrap] uses. On the function's queue its role
// needs sqs:ChangeMessageVisibility, DeleteMessage, GetQueueAttributes and GetQueueUrl.
type Client interface {
	GetQueueUrl(context.Context, *sqs.GetQueueUrlInput, ...func(*sqs.Options)) (*sqs.GetQueueUrlOutput, error)
	GetQueueAttributes(context.Context, *sqs.GetQueueAttributesInput, ...func(*sqs.Options)) (*sqs.GetQueueAttributesOutput, error)
	DeleteMessageBatch(context.Context, *sqs.DeleteMessageBatchInput, ...func(*sqs.Options)) (*sqs.DeleteMessageBatchOutput, error)
	ChangeMessageVisibilityBatch(context.Context, *sqs.ChangeMessageVisibilityBatchInput, ...func(*sqs.Options)) (*sqs.ChangeMessageVisibilityBatchOutput, error)
}

// Options sets up [Wrap]. Nil means all the defaults.
type Options struct {
	// Outage is the least time from a message's first receive to its fifth, if it keeps
	// failing. The default is an hour, and the most is 12. Every wait grows with it.
	Outage time.Duration
	// Logger gets the failures of Wrap's own requests. The default is [slog.Default].
	Logger *slog.Logger
}

const (
	// SQS hides a message for 12 hours at most.
	maxOutage = 12 * time.Hour
	// maxReserve is the most of an invocation's time that is kept for our requests.
	maxReserve = 3 * time.Second
	// patience is the longest that they may take, however much time is left.
	patience = 30 * time.Second
)

// Wrap returns h with its failed messages looked after. A batch that succeeds costs no
// request. If any message fails, Wrap deletes the finished ones itself and fails the
// invocation, so Lambda keeps the rest. All this works alike with ReportBatchItemFailures
// on or off, in h's options or on the mapping. Still set it on the mapping, or Lambda
// slows its polling when invocations fail.
//
// Wrap also sets when each failed message comes back:
//
//   - A copy of work that is in progress returns once its owner's lease has ended. If
//     the owner keeps renewing it, the copy waits longer each time.
//   - A message that no retry can help (BatchOptions.DeadLetter lists them) returns at
//     once, which soon uses up its receives. SQS then moves it to the dead-letter queue,
//     from where it can be redriven. This is done only if the queue has one, and also for
//     any message that has had its last receive.
//   - Any other waits longer each time: by default 1.5, 4.5, 13.5 and from then on 40.5
//     minutes, plus up to a quarter at random. No wait is more than a quarter of the time
//     that the queue will still keep the message.
//
// On a FIFO queue the messages behind a failed one wait as long as it does, and so it is not
// hurried. SQS counts their receives too, and in the end they follow it into the dead-letter
// queue. To let a group go on past a hopeless message, use [DeadLetter].
//
// If one of Wrap's requests fails, it logs that, and the messages come back after the
// queue's visibility timeout. Finished ones are then replayed. To leave time for the
// requests, h's deadline is earlier by a tenth of the time left, or 3 seconds at most.
//
// Put code of your own around Wrap, not inside it. If h is anything but the adapter itself,
// Wrap cannot know which messages need more work, or why. It then deletes only those that h
// leaves off a list of failures, none if h returns an error, and backs off all the rest alike.
//
// Wrap panics on a nil client or handler, or an Outage that is out of range.
func Wrap(client Client, h Handler, o *Options) Handler {
	options := *cmp.Or(o, &Options{})
	if client == nil || h == nil {
		panic("idemsqs.Wrap: the client or the handler is nil")
	}
	if options.Outage < 0 || options.Outage > maxOutage {
		panic("idemsqs.Wrap: Outage must be from 0, for the default, to 12 hours")
	}
	w := &wrapper{client: client, handler: h, schedule: schedule{cmp.Or(options.Outage, time.Hour)}, logger: options.Logger}
	return w.invoke
}

type wrapper struct {
	client   Client
	handler  Handler
	schedule schedule
	logger   *slog.Logger
	queues   sync.Map // of queue, by ARN
}

func (w *wrapper) invoke(ctx context.Context, event events.SQSEvent) (events.SQSEventResponse, error) {
	inner, tally := ctx, new(batch.Tally)
	if batch.IsSQSAdapter(w.handler) {
		inner = tally.In(ctx)
	}
	deadline, limited := ctx.Deadline()
	reserve := min(time.Until(deadline)/10, maxReserve)
	if limited {
		var cancel context.CancelFunc
		inner, cancel = context.WithDeadline(inner, deadline.Add(-reserve))
		defer cancel()
	}
	response, err := w.handler(inner, event)
	if err == nil && len(response.BatchItemFailures) == 0 {
		return response, nil
	}

	limit := patience
	if limited { // stop short of it, as a timeout would hide the causes and restart the process
		limit = min(limit, time.Until(deadline)-reserve/10)
	}
	ctx, cancel := context.WithTimeout(ctx, limit)
	defer cancel()
	failed := failures(event.Records, response, err, tally)
	for arn, messages := range byQueue(event.Records) {
		w.settle(ctx, arn, messages, failed)
	}
	return response, cmp.Or(err, batchError(response, tally, len(event.Records)))
}

// byQueue splits a batch, though Lambda sends each from one queue.
func byQueue(all []events.SQSMessage) map[string][]*events.SQSMessage {
	split := map[string][]*events.SQSMessage{}
	for i := range all {
		split[all[i].EventSourceARN] = append(split[all[i].EventSourceARN], &all[i])
	}
	return split
}
