package protocol

import (
	"context"
	"errors"
	"io"
	"net/url"
	"reflect"
	"slices"
	"strings"
	"syscall"

	verdict "github.com/lambdaidem/toolkit/internal/verdict"
)

// leavesDoubt reports whether an effect may have happened although it ended in err:
// the error says so, or it is that of a request which got no answer.
func leavesDoubt(err error) bool {
	switch e := err.(type) { //nolint:errorlint // this is the walk of the tree
	case nil:
		return false
	case *verdict.UncertainError:
		return true
	case *url.Error:
		if e != nil && (errors.Is(e.Err, io.EOF) || errors.Is(e.Err, io.ErrUnexpectedEOF)) {
			return true
		}
	}
	// A nil pointer in an error is a bug of the handler's, and its methods would panic.
	if v := reflect.ValueOf(err); v.Kind() == reflect.Pointer && v.IsNil() {
		return false
	}
	if t, ok := err.(interface{ Timeout() bool }); ok && t.Timeout() {
		return true
	}
	switch e := err.(type) { //nolint:errorlint // as above
	case interface{ Unwrap() error }:
		return leavesDoubt(e.Unwrap())
	case interface{ Unwrap() []error }:
		return slices.ContainsFunc(e.Unwrap(), leavesDoubt)
	}
	// A gRPC client's timeout wraps nothing, and the core does not import gRPC.
	return errors.Is(err, context.Canceled) || errors.Is(err, context.DeadlineExceeded) || errors.Is(err, syscall.ECONNRESET) ||
		strings.HasPrefix(err.Error(), "rpc error: code = DeadlineExceeded")
}

// doubt marks the record, with its next write. An operator's consent to an earlier
// doubt does not cover this one.
func (cl *Claim) doubt() { cl.record.InDoubt, cl.record.Reopened = true, false }
