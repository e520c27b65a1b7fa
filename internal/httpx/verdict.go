package httpx

import (
	"context"
	"errors"
	"log/slog"
	"net"
	"net/http"
	"strings"

	verdict "github.com/lambdaidem/toolkit/internal/verdict"
	"github.com/lambdaidem/toolkit/lambdaidem/store"
)

// Verdict returns the guard's own answer for a result, in HTTP and in gRPC. It is
// nil where the handler's answer or error stands, be it fresh or replayed. [Internal]
// means a fault of the server's, which the caller should log.
func Verdict(r verdict.Result) *Problem {
	switch r.Outcome {
	case verdict.OutcomeRan, verdict.OutcomeNotRecorded:
		return nil
	case verdict.OutcomeReplayed:
		if errors.Is(r.Err, verdict.ErrResultOmitted) {
			return Omitted
		}
		return nil
	case verdict.OutcomeReleased:
		if errors.Is(r.Err, store.ErrCondition) {
			return Conflict
		}
		return nil
	case verdict.OutcomeRefused:
		if p, ok := errors.AsType[*Problem](r.Err); ok {
			return p
		}
		if errors.Is(r.Err, verdict.ErrNoKey) { // with its scope, it is too long
			return KeyRefused
		}
		return Internal
	case verdict.OutcomeInProgress, verdict.OutcomeLeaseLost:
		return InProgress
	case verdict.OutcomeMismatch:
		if errors.Is(r.Err, verdict.ErrOtherCaller) {
			return OtherCaller
		}
		return Mismatch
	case verdict.OutcomeInDoubt:
		return InDoubt
	}
	return Unavailable
}

// Refusal is the error of a user's function that is asked before the handler. The
// client sees only its Problem, so the guard logs it.
type Refusal struct {
	Func    string
	Problem *Problem
	Err     error
}

// Refuse blames the client with p, unless err shows that the function could not reach
// what it had to ask.
func Refuse(function string, p *Problem, err error) error {
	var timed interface{ Timeout() bool }
	text := err.Error() // the core does not import gRPC
	if errors.As(err, &timed) && timed.Timeout() || errors.Is(err, context.Canceled) || errors.As(err, new(*net.OpError)) ||
		strings.Contains(text, "rpc error: code = DeadlineExceeded") || strings.Contains(text, "rpc error: code = Unavailable") {
		p = Unavailable
	}
	return &Refusal{function, p, err}
}

func (r *Refusal) Error() string   { return r.Func + " failed: " + r.Err.Error() }
func (r *Refusal) Unwrap() []error { return []error{r.Problem, r.Err} }

// Fault reports whether a result with the guard's own answer p should be logged, and at
// which level. The protocol logs what concerns the store.
func Fault(r verdict.Result, p *Problem) (slog.Level, bool) {
	level := slog.LevelWarn
	if p.Status >= http.StatusInternalServerError {
		level = slog.LevelError
	}
	return level, p == Internal || errors.As(r.Err, new(*Refusal))
}

// NoKey returns the guard's error for a key that could not be taken. That is an
// ErrNoKey if the client is at fault.
func NoKey(err error) error {
	if p, ok := errors.AsType[*Problem](err); ok && p != Unavailable {
		return verdict.NoKey(err)
	}
	return err
}

// OfFailure spells a stored failure. It hides one that has no status, whose message
// was not written for the client.
func OfFailure(f *verdict.Failure) *Problem {
	if f.Status < http.StatusOK || f.Status > 599 {
		return Internal
	}
	return &Problem{Status: f.Status, Code: f.Code, Detail: f.Message}
}
