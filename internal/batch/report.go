package batch

import (
	"errors"
	"fmt"
	"log/slog"
	"runtime/debug"

	verdict "github.com/lambdaidem/toolkit/internal/verdict"
)

// What comes before and after the schedule: the user's payloads, and the log.

func (b *Batch) identify() {
	for i := range b.Items {
		it := &b.Items[i]
		if err := b.contain(it, func() (err error) {
			it.who, err = b.call.Identify(b.Describe(i))
			return err
		}); err != nil {
			it.who, it.result = nil, verdict.Refused(err)
		}
	}
}

// contain turns a panic in the user's code into one record's error.
func (b *Batch) contain(it *Item, fn func() error) (err error) {
	defer func() {
		if p := recover(); p != nil {
			err = verdict.Uncertain(fmt.Errorf("lambdaidem: panic: %v", p))
			b.call.Log(slog.LevelError, "recovered from a panic", "", err,
				slog.String("messageId", it.Name), slog.String("stack", string(debug.Stack())))
		}
	}()
	return fn()
}

func (b *Batch) report() []error {
	b.call.Report(len(b.Items), func(i int) (string, verdict.Result) { return b.Items[i].id(), b.Items[i].result })
	errs := make([]error, len(b.Items))
	for i := range b.Items {
		it := &b.Items[i]
		if errs[i] = it.err; it.err == nil {
			continue
		}
		level := slog.LevelError
		if o := it.result.Outcome; o == verdict.OutcomeInProgress || o == verdict.OutcomeNotStarted && !errors.Is(it.err, errKiller) {
			level = slog.LevelWarn
		}
		b.log(level, "record not acknowledged", it, it.err)
	}
	return errs
}

func (b *Batch) log(level slog.Level, msg string, it *Item, err error) {
	b.call.Log(level, msg, it.id(), err, slog.String("messageId", it.Name), slog.String("outcome", string(it.result.Outcome)))
}
