package idemsqs_test

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"log/slog"
	"maps"
	"slices"
	"strconv"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/aws/aws-lambda-go/events"
	"github.com/aws/aws-sdk-go-v2/service/sqs"
	"github.com/aws/aws-sdk-go-v2/service/sqs/types"

	"github.com/lambdaidem/toolkit/internal/rig"
	"github.com/lambdaidem/toolkit/internal/rig/poller"
	"github.com/lambdaidem/toolkit/internal/rig/rie"
	"github.com/lambdaidem/toolkit/internal/rig/sqstap"
	"github.com/lambdaidem/toolkit/lambdaidem"
	"github.com/lambdaidem/toolkit/lambdaidem/idemsqs"
	"github.com/lambdaidem/toolkit/lambdaidem/idemtest"
)

// world is a queue on the local stack, and a guard. Wrap reaches the queue through a tap.
type world struct {
	*testing.T
	direct, tapped *sqs.Client
	tap            *sqstap.Tap
	mapping        *poller.Mapping
	deadLetters    string // a URL
	store          *idemtest.Store
	guard          *lambdaidem.Guard
	log            bytes.Buffer
}

type setup struct {
	fifo, noDeadLetters bool
	retention           int
	config              lambdaidem.Config
}

func newWorld(t *testing.T, s setup) *world {
	t.Parallel()
	w := &world{T: t, direct: sqs.NewFromConfig(rig.AWS(t)), tap: sqstap.Start(t, new(atomic.Int64)), store: idemtest.NewStore()}
	w.tapped = sqs.NewFromConfig(rig.AWS(t), func(o *sqs.Options) { o.BaseEndpoint, o.RetryMaxAttempts = &w.tap.URL, 1 })
	attributes := map[string]string{"VisibilityTimeout": "600"}
	if !s.noDeadLetters {
		var arn string
		w.deadLetters, arn = w.createQueue(s.fifo, nil)
		attributes["RedrivePolicy"] = fmt.Sprintf(`{"deadLetterTargetArn":%q,"maxReceiveCount":5}`, arn)
	}
	if s.retention > 0 {
		attributes["MessageRetentionPeriod"] = strconv.Itoa(s.retention)
	}
	w.mapping = &poller.Mapping{SQS: w.direct, BatchSize: 10}
	w.mapping.QueueURL, w.mapping.QueueARN = w.createQueue(s.fifo, attributes)

	var err error
	s.config.Name, s.config.Logger = "test", slog.New(slog.DiscardHandler)
	w.guard, err = lambdaidem.New(w.store, s.config)
	rig.Must(t, err)
	return w
}

func (w *world) createQueue(fifo bool, attributes map[string]string) (url, arn string) {
	in := &sqs.CreateQueueInput{QueueName: new(rig.Name("idemsqs")), Attributes: map[string]string{}}
	if maps.Copy(in.Attributes, attributes); fifo {
		*in.QueueName += ".fifo"
		in.Attributes["FifoQueue"] = "true"
	}
	queue, err := w.direct.CreateQueue(w.Context(), in)
	rig.Must(w, err)
	w.Cleanup(func() {
		_, _ = w.direct.DeleteQueue(context.Background(), &sqs.DeleteQueueInput{QueueUrl: queue.QueueUrl})
	})
	out, err := w.direct.GetQueueAttributes(w.Context(), &sqs.GetQueueAttributesInput{QueueUrl: queue.QueueUrl, AttributeNames: []types.QueueAttributeName{"QueueArn"}})
	rig.Must(w, err)
	return *queue.QueueUrl, out.Attributes["QueueArn"]
}

// send puts each body in the group that its first letter names, if the queue is FIFO.
func (w *world) send(bodies ...string) {
	for chunk := range slices.Chunk(bodies, 10) {
		in := &sqs.SendMessageBatchInput{QueueUrl: &w.mapping.QueueURL}
		for i, body := range chunk {
			e := types.SendMessageBatchRequestEntry{Id: new(strconv.Itoa(i)), MessageBody: &body}
			if strings.HasSuffix(w.mapping.QueueURL, ".fifo") {
				e.MessageGroupId, e.MessageDeduplicationId = new(body[:1]), new(rig.Name("id"))
			}
			in.Entries = append(in.Entries, e)
		}
		_, err := w.direct.SendMessageBatch(w.Context(), in)
		rig.Must(w, err)
	}
}

// function lets the mapping feed a handler.
type function idemsqs.Handler

func (f function) Invoke(ctx context.Context, event, out any) (err error) {
	if *out.(*events.SQSEventResponse), err = f(ctx, event.(events.SQSEvent)); err != nil {
		return &rie.Error{Type: fmt.Sprintf("%T", err), Message: err.Error()}
	}
	return nil
}

// batchOf sends the bodies and receives them as one event.
func (w *world) batchOf(bodies ...string) (batch events.SQSEvent) {
	w.send(bodies...)
	for len(batch.Records) < len(bodies) {
		n, _ := w.mapping.Poll(w.Context(), function(func(_ context.Context, e events.SQSEvent) (events.SQSEventResponse, error) {
			batch.Records = append(batch.Records, e.Records...)
			return events.SQSEventResponse{}, errors.New("keep them")
		}))
		if n == 0 {
			w.Fatalf("received %d of %d messages", len(batch.Records), len(bodies))
		}
	}
	return batch
}

func (w *world) wrap(h idemsqs.Handler) idemsqs.Handler {
	return idemsqs.Wrap(w.tapped, h, &idemsqs.Options{Logger: slog.New(slog.NewTextHandler(&w.log, nil))})
}

// fail invokes h, which must fail, and returns the wait of each hidden message by its body.
func (w *world) fail(h idemsqs.Handler, batch events.SQSEvent) map[string]int {
	w.Helper()
	if _, err := h(w.Context(), batch); err == nil {
		w.Fatal("the invocation succeeded, so Lambda may delete the failed messages")
	}
	asked, waits := sqstap.Waits(w.tap.Take()), map[string]int{}
	for _, m := range batch.Records {
		if seconds, ok := asked[m.ReceiptHandle]; ok {
			waits[m.Body] = seconds
		}
	}
	return waits
}

// wantLeft compares the bodies that are still in the queue, once the batch is visible again.
func (w *world) wantLeft(batch events.SQSEvent, want ...string) {
	w.Helper()
	for _, m := range batch.Records { // which fails for one that was deleted
		_, _ = w.direct.ChangeMessageVisibility(w.Context(), &sqs.ChangeMessageVisibilityInput{QueueUrl: &w.mapping.QueueURL, ReceiptHandle: &m.ReceiptHandle})
	}
	if got := w.take(w.mapping.QueueURL); !slices.Equal(slices.Sorted(slices.Values(got)), slices.Sorted(slices.Values(want))) {
		w.Errorf("the queue holds %q, want %q", got, want)
	}
}

// take removes a queue's visible messages, and returns their bodies.
func (w *world) take(url string) (bodies []string) {
	time.Sleep(poller.Tick)
	for {
		out, err := w.direct.ReceiveMessage(w.Context(), &sqs.ReceiveMessageInput{QueueUrl: &url, MaxNumberOfMessages: 10})
		rig.Must(w, err)
		if len(out.Messages) == 0 {
			return bodies
		}
		for _, m := range out.Messages {
			bodies = append(bodies, *m.Body)
			_, err := w.direct.DeleteMessage(w.Context(), &sqs.DeleteMessageInput{QueueUrl: &url, ReceiptHandle: m.ReceiptHandle})
			rig.Must(w, err)
		}
	}
}

func (w *world) wantWait(waits map[string]int, body string, least, most int) {
	w.Helper()
	if got, ok := waits[body]; !ok || got < least || got > most {
		w.Errorf("%q should wait %d to %d s; the waits are %v", body, least, most, waits)
	}
}

// The first wait of a message that may work later.
const firstLeast, firstMost = 90, 113

var errPassing = errors.New("try later")

// act does what a text says.
func act(text string) error {
	switch {
	case strings.Contains(text, "passing"):
		return errPassing
	case strings.Contains(text, "final"):
		return &lambdaidem.Failure{Code: "Final"}
	}
	return nil
}

func byBody(_ context.Context, m events.SQSMessage) error { return act(m.Body) }

func bodyKey(m events.SQSMessage) (string, error) { return m.Body, nil }

// plain is a wrapped handler that does what each body says.
func (w *world) plain() idemsqs.Handler {
	return w.wrap(lambdaidem.SQS(w.guard, byBody, &lambdaidem.SQSOptions{Key: bodyKey}))
}

func encode(v any) string {
	text, _ := json.Marshal(v) // only AWS's event types come here
	return string(text)
}

// notification is an S3 notification of objects with those names.
func notification(names ...string) string {
	var e events.S3Event
	for _, name := range names {
		r := events.S3EventRecord{EventSource: "aws:s3", EventName: "ObjectCreated:Put"}
		r.S3.Bucket.Name, r.S3.Object.Key, r.S3.Object.Sequencer = "bucket", name, "1"
		e.Records = append(e.Records, r)
	}
	return encode(e)
}

func byObject(_ context.Context, r events.S3EventRecord) error { return act(r.S3.Object.Key) }
