package protocol

import (
	"context"
	"errors"
	"io"
	"net/url"
	"os"
	"reflect"
	"slices"
	"strings"
	"syscall"

	verdict "github.com/lambdaidem/toolkit/internal/verdict"
)

// LeavesDoubt reports whether an effect may have happened although it ended in err:
// the error says so, or it is that of a request which got no answer.
func LeavesDoubt(err error) bool {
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
		return LeavesDoubt(e.Unwrap())
	case interface{ Unwrap() []error }:
		return slices.ContainsFunc(e.Unwrap(), LeavesDoubt)
	}
	// A gRPC client's timeout wraps nothing, and the core does not import gRPC.
	return isTimeout(err) || errors.Is(err, syscall.ECONNRESET) ||
		strings.HasPrefix(err.Error(), "rpc error: code = DeadlineExceeded")
}

// isTimeout reports whether a request ended because its time or its caller did.
func isTimeout(err error) bool {
	return errors.Is(err, context.Canceled) || errors.Is(err, context.DeadlineExceeded) || errors.Is(err, os.ErrDeadlineExceeded)
}

// doubt marks the record, with its next write. An operator's consent to an earlier
// doubt does not cover this one.
func (cl *Claim) doubt() { cl.record.InDoubt, cl.record.Reopened = true, false }
