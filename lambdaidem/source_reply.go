package lambdaidem

import (
	"cmp"
	"context"
	"errors"
)

// How the adapters answer Lambda.

// adapter is what every source's adapter is built on: a [Batch], and the way that
// its source is told of failures.
type adapter[R any] struct {
	BatchOptions[R]
	batch func(context.Context, []Message[R]) []error
}

// newAdapter is for a source that takes a list of failures, if its mapping is set to.
func newAdapter[R any](name string, g *Guard, h func(context.Context, R) error, o *BatchOptions[R]) adapter[R] {
	options := *cmp.Or(o, new(BatchOptions[R]))
	return adapter[R]{options, newBatch(name, g, h, options)}
}

// newWholeAdapter is for a source that takes none, where any failure must fail the
// invocation whatever the options say.
func newWholeAdapter[R any](name string, g *Guard, h func(context.Context, R) error, o *BatchOptions[R]) adapter[R] {
	options := *cmp.Or(o, new(BatchOptions[R]))
	options.ReportBatchItemFailures = false
	return newAdapter(name, g, h, &options)
}

// run takes n records through the batch, and returns the indexes of those that must
// not be acknowledged. If the invocation must fail, it returns that error too.
func (a adapter[R]) run(ctx context.Context, n int, describe func(int) Message[R]) (failed []int, err error) {
	messages := make([]Message[R], n)
	for i := range messages {
		messages[i] = describe(i)
	}
	return a.runAll(ctx, messages)
}

// runAll is run for records that have been described.
func (a adapter[R]) runAll(ctx context.Context, messages []Message[R]) (failed []int, err error) {
	var errs []error
	for i, err := range a.batch(ctx, messages) {
		if err != nil {
			failed, errs = append(failed, i), append(errs, err)
		}
	}
	// If nothing was done, the function's own error count should show it.
	if len(failed) > 0 && (!a.ReportBatchItemFailures || len(failed) == len(messages)) {
		err = &BatchError{Errors: errs, Total: len(messages)}
	}
	return failed, err
}

// runWhole is run for a source that takes no list.
func (a adapter[R]) runWhole(ctx context.Context, n int, describe func(int) Message[R]) error {
	_, err := a.run(ctx, n, describe)
	return err
}

// listFailures names each record that run failed, once. A record with no name
// fails the invocation, since the list cannot keep it.
func listFailures[F ~struct {
	ItemIdentifier string `json:"itemIdentifier"`
}](failed []int, err error, name func(int) string) ([]F, error) {
	var list []F
	seen := make(map[string]bool, len(failed))
	for _, i := range failed {
		id := name(i)
		if id == "" && err == nil {
			err = errors.New("lambdaidem: a failed record has no message ID or sequence number to report it by")
		}
		if !seen[id] {
			seen[id], list = true, append(list, F{ItemIdentifier: id})
		}
	}
	return list, err
}
