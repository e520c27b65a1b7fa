package lambdaidem

import (
	"bytes"
	"cmp"
	"context"

	"github.com/lambdaidem/toolkit/internal/batch"
	"github.com/lambdaidem/toolkit/internal/protocol"
)

const defaultBulkSize = 1000

// Entry is one record in a call of a bulk handler.
type Entry[R any] struct {
	// Record is as the source sent it.
	Record R
	// Payload is what the guard compared: the record's decoded body, or what
	// BatchOptions.Payload returned. Do not change it.
	Payload []byte
	// Attempt has this record's own key for outside services, and its own doubt.
	Attempt Attempt

	err  error
	late func(id string, err error) // set once its handler has returned
}

// Fail ends this record alone, as if a handler of one record had returned err. The
// entries behind it in its group are released, in doubt. If the call has staged
// anything, none of that commits, and the rest run again without this one. But a
// [*Failure] is never stored before the entries ahead of it in its group have committed:
// to that end the call is split, and this entry runs again too.
//
// Call it before the handler returns. A nil err does nothing. Different entries may
// fail on different goroutines.
func (e *Entry[R]) Fail(err error) {
	if e.late == nil {
		e.err = cmp.Or(e.err, err)
	} else if err != nil {
		e.late(e.Attempt.ID, err)
	}
}

// Bulk is [Batch] for a handler of many records at once. One write completes them all,
// so a record costs one write in place of two. What the handler stages, or does in
// pgstore.Tx, commits with all of its entries or with none.
//
// The handler gets the records that have yet to run, once for each key, in the source's
// order, and none that stands behind a record of its group that cannot run. Calls that
// share a group run in order. [Step], [Undo] and StageAlways are errors in it, and
// [AttemptFrom] reports false: use each entry's Attempt.
//
// If it returns nil, each entry that it did not [Entry.Fail] is done. An error releases
// them all, in doubt if there are several; to say that none was begun, fail each. But a
// call is split in two and run again, in doubt, until the cause is alone, if it stages
// too much or one item twice, has its writes refused, returns a [*Failure], or fails on
// records that have come before. Under Config.HoldInDoubt nothing runs again: entries
// in doubt are held.
func Bulk[R any](g *Guard, h func(context.Context, []*Entry[R]) error, o *BatchOptions[R]) func(context.Context, []Message[R]) []error {
	options := *cmp.Or(o, new(BatchOptions[R]))
	options.ReportBatchItemFailures = true
	return newBulk("Bulk", g, h, options)
}

func newBulk[R any](name string, g *Guard, h func(context.Context, []*Entry[R]) error, o BatchOptions[R]) func(context.Context, []Message[R]) []error {
	mustHave(name, g, h != nil)
	o.mustBeSound(name)
	d, memory := newDescriber(name, &o), new(batch.Memory)
	return func(ctx context.Context, messages []Message[R]) []error {
		b, payloads := o.batchOf(messages), make([][]byte, len(messages))
		b.Describe = func(i int) (e protocol.Event, err error) {
			if e, payloads[i], err = d.describe(&messages[i]); o.Payload != nil {
				payloads[i] = bytes.Clone(payloads[i]) // it may use its buffer again
			}
			return e, err
		}
		return b.RunBulk(ctx, g.engine(), batch.Bulk{
			Size: cmp.Or(o.BulkSize, defaultBulkSize), Memory: memory,
			Handle: func(ctx context.Context, running []batch.Entry) error {
				entries, given := make([]Entry[R], len(running)), make([]*Entry[R], len(running))
				for i, e := range running {
					attempt := Attempt{Key: protocol.AttemptKey(e.ID, ""), InDoubt: e.InDoubt, ID: e.ID}
					entries[i], given[i] = Entry[R]{Record: messages[e.Index].Record, Payload: payloads[e.Index], Attempt: attempt}, &entries[i]
				}
				err := h(ctx, given) // which may reorder given
				late := b.FailedLate
				for i := range running {
					running[i].Err, entries[i].late = entries[i].err, late
				}
				return err
			},
		})
	}
}
