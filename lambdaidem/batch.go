package lambdaidem

import (
	"cmp"
	"context"

	"github.com/lambdaidem/toolkit/internal/batch"
	"github.com/lambdaidem/toolkit/internal/protocol"
)

// BatchOptions sets up the adapter for a source that delivers records of type R.
// Nil means all the defaults, which [SQS] alone refuses. An adapter panics, when
// it is built, on a nil guard or handler, a malformed path, a negative
// Concurrency, both KeyFields and Key, or both FingerprintFields and KeyOnly.
type BatchOptions[R any] struct {
	// KeyFields are paths into a record's JSON payload, as in [WrapOptions]. The
	// default key is the producer's Idempotency-Key attribute, where the source
	// has attributes, or else its own ID for the record. Each adapter says what
	// its payload and its ID are.
	KeyFields []string
	// Key is any rule of your own, in place of KeyFields. Its error, or an empty
	// key, fails that record with [ErrNoKey].
	Key func(R) (string, error)
	// FingerprintFields are the only paths to compare between duplicates. The
	// default is the whole payload, which is also compared if it has none of them.
	FingerprintFields []string
	// Payload returns what the fields look into and what is compared, for a record
	// that is compressed, in Avro, or points to S3. Its error fails that record. It is
	// called for one record at a time, before any runs, and again by a typed handler
	// such as [JSONBody]. The default is the adapter's.
	Payload func(R) ([]byte, error)
	// IgnoreLabels names the labels that may differ between duplicates, in any letter
	// case. Those of tracing and delivery are always ignored.
	IgnoreLabels []string
	// KeyOnly takes any record with a known key for a duplicate, whatever its payload
	// and labels.
	KeyOnly bool
	// Concurrency is how many records may run at once. The default is 1, since
	// handlers need not be goroutine-safe.
	Concurrency int
	// BulkSize is the most entries in one call of a bulk handler, where Concurrency counts
	// calls. The default is 1,000. A call gets fewer if the pace seen so far would not fit
	// the time left, or if that many were too much for one transaction.
	BulkSize int
	// ReportBatchItemFailures answers with the records that failed, where the
	// default is to fail the invocation. Set it only together with the same
	// setting on the event source mapping: without that, Lambda ignores the list
	// and deletes the failed messages. It changes nothing for a source that has
	// no such list, whose adapter returns only an error.
	ReportBatchItemFailures bool
	// OnFinal is called for a record that ended in a [*Failure], at first and for
	// each duplicate. Returning nil acknowledges the record. By default it fails,
	// without running again, until the source gives up on it.
	OnFinal func(context.Context, R, error) error
	// DeadLetter is called, with the cause, for a record that no retry can help: it has
	// no key, cannot be read, is a mismatch, is held in doubt, has killed the process
	// three times, or ended in a Failure that OnFinal did not take. Keep the record
	// somewhere and return nil, which acknowledges it and lets its group go on. By
	// default, or on an error, the record fails. Like OnFinal it is not guarded, and may
	// see a record twice. An error from Key or Payload counts, unless it comes from
	// the network or an AWS service (other than a 404), is io.ErrUnexpectedEOF, as from a
	// download that was cut off, or is marked by [InDoubt].
	//
	// Under the adapters named ViaSQS, a body that is not the adapter's envelope holds no record
	// to keep: its message fails, and is left to the queue's own dead-letter queue.
	DeadLetter func(context.Context, R, error) error
}

// Message is what a source says about one of its records, for [Batch].
type Message[R any] struct {
	// Record is what the handler gets.
	Record R
	// ID is the source's name for the record, for logs.
	ID string
	// Key is the default key, which KeyFields or Key in the options replace. It must
	// be the same for every delivery of the record.
	Key string
	// KeyErr may say why there is no default key.
	KeyErr error
	// Payload is what the options' fields look into, and what is compared between
	// duplicates.
	Payload []byte
	// Labels are what besides the payload says what the message means, such as its
	// attributes and its topic. Two messages with one key are a mismatch if both have a
	// label and its values differ. Names match in any letter case. There may be 1,000.
	Labels map[string]string
	// Group puts messages in order: those of one group run in turn, and a failure
	// holds back the rest. Empty means no group.
	Group string
	// Redelivered says that the source has sent the record before. That makes the
	// guard read its key before claiming it, which is cheaper for a duplicate.
	Redelivered bool
	// Err says that the record could not be read. It fails with that error, in its
	// place in its group, and does not run.
	Err error

	unopened bool // Record is empty: it is still inside an SQS message
}

// Batch guards a handler of one record, for a source of your own. Every adapter of
// this package is built on it.
//
// The function that it returns gives one error for each message, in order. Nil means
// that the message's work is known to be done, so acknowledge it. Have the source
// send any other again; its cause has been logged. A panic fails only its own message.
//
// In a Lambda function of under 256 MB, the first batch of 2,000 messages or more gives
// the process a soft memory limit ([runtime/debug.SetMemoryLimit]), so that the largest
// batches fit. It does not if the program has one, or GOGC or GOMEMLIMIT is set.
//
// Batch panics if the options cannot work. It ignores ReportBatchItemFailures.
func Batch[R any](g *Guard, h func(context.Context, R) error, o *BatchOptions[R]) func(context.Context, []Message[R]) []error {
	options := *cmp.Or(o, new(BatchOptions[R]))
	options.ReportBatchItemFailures = true
	return newBatch("Batch", g, h, options)
}

func newBatch[R any](name string, g *Guard, h func(context.Context, R) error, o BatchOptions[R]) func(context.Context, []Message[R]) []error {
	mustHave(name, g, h != nil)
	o.mustBeSound(name)
	d := newDescriber(name, &o)
	return func(ctx context.Context, messages []Message[R]) []error {
		b := o.batchOf(messages)
		b.Describe = func(i int) (protocol.Event, error) {
			e, _, err := d.describe(&messages[i])
			return e, err
		}
		b.Handle = func(ctx context.Context, i int) error { return h(ctx, messages[i].Record) }
		return b.Run(withPayload(ctx, o.Payload), g.engine())
	}
}

func (o *BatchOptions[R]) batchOf(messages []Message[R]) *batch.Batch {
	hook := func(fn func(context.Context, R, error) error) func(context.Context, int, error) error {
		if fn == nil {
			return nil
		}
		return func(ctx context.Context, i int, cause error) error { return fn(ctx, messages[i].Record, cause) }
	}
	b := &batch.Batch{
		Items: make([]batch.Item, len(messages)), Concurrency: max(o.Concurrency, 1), Partial: o.ReportBatchItemFailures,
		OnFinal: hook(o.OnFinal), DeadLetter: hook(o.DeadLetter),
	}
	for i := range messages {
		m := &messages[i]
		b.Items[i] = batch.Item{Name: m.ID, Group: m.Group, Redelivered: m.Redelivered, Unopened: m.unopened}
	}
	return b
}

func (o *BatchOptions[R]) mustBeSound(name string) {
	if o.Concurrency < 0 || o.BulkSize < 0 {
		panic("lambdaidem." + name + ": Concurrency and BulkSize must not be negative; leave them 0 for the defaults")
	}
}
