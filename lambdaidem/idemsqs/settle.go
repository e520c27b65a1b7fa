package idemsqs

import (
	"cmp"
	"context"
	"fmt"
	"log/slog"
	"slices"
	"strconv"

	"github.com/aws/aws-lambda-go/events"
	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/sqs"
	"github.com/aws/aws-sdk-go-v2/service/sqs/types"
	"golang.org/x/sync/errgroup"
)

const (
	perRequest = 10 // SQS's limit
	// atOnce gets the 1,000 requests of the largest batch into maxReserve, at 75 ms each.
	atOnce = 25
)

// settle deletes a queue's finished messages and hides the rest, as far as it can.
func (w *wrapper) settle(ctx context.Context, queueARN string, messages []*events.SQSMessage, failed map[string]prospect) {
	log := func(msg string, err error) {
		if err != nil {
			cmp.Or(w.logger, slog.Default()).ErrorContext(ctx, "lambdaidem: "+msg, "queue", queueARN, "error", err.Error())
		}
	}
	const unsettled = "SQS request failed; its messages return after the queue's visibility timeout"
	q, err := w.describe(ctx, queueARN)
	if q.url == nil {
		log(unsettled, err)
		return
	}
	log("cannot read the queue's settings; no message is hurried to its dead-letter queue", err)

	p := w.schedule.plan(q, messages, failed)
	var requests errgroup.Group
	requests.SetLimit(atOnce)
	for chunk := range slices.Chunk(p.finished, perRequest) {
		requests.Go(func() error { return w.delete(ctx, q, chunk) })
	}
	for chunk := range slices.Chunk(p.waiting, perRequest) {
		requests.Go(func() error { return w.hide(ctx, q, chunk) })
	}
	log(unsettled, requests.Wait())
}

func (w *wrapper) delete(ctx context.Context, q queue, handles []string) error {
	in := &sqs.DeleteMessageBatchInput{QueueUrl: q.url}
	for i, handle := range handles {
		in.Entries = append(in.Entries, types.DeleteMessageBatchRequestEntry{Id: new(strconv.Itoa(i)), ReceiptHandle: &handle})
	}
	out, err := w.client.DeleteMessageBatch(ctx, in)
	if err != nil {
		return err
	}
	return refusal("DeleteMessageBatch", out.Failed)
}

func (w *wrapper) hide(ctx context.Context, q queue, waits []wait) error {
	in := &sqs.ChangeMessageVisibilityBatchInput{QueueUrl: q.url}
	for i, m := range waits {
		in.Entries = append(in.Entries, types.ChangeMessageVisibilityBatchRequestEntry{Id: new(strconv.Itoa(i)), ReceiptHandle: &m.handle, VisibilityTimeout: m.seconds})
	}
	out, err := w.client.ChangeMessageVisibilityBatch(ctx, in)
	if err != nil {
		return err
	}
	return refusal("ChangeMessageVisibilityBatch", out.Failed)
}

// refusal leaves out SQS's message, which may quote a receipt handle.
func refusal(op string, entries []types.BatchResultErrorEntry) error {
	if len(entries) == 0 {
		return nil
	}
	return fmt.Errorf("%s refused %d messages; the first: %s", op, len(entries), aws.ToString(entries[0].Code))
}
