package idemgrpc

import (
	"encoding/base64"
	"errors"
	"net/http"
	"slices"
	"strings"

	"google.golang.org/genproto/googleapis/rpc/errdetails"
	statuspb "google.golang.org/genproto/googleapis/rpc/status"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/proto"

	"github.com/lambdaidem/toolkit/internal/httpx"
	verdict "github.com/lambdaidem/toolkit/internal/verdict"
	"github.com/lambdaidem/toolkit/lambdaidem"
)

// The codes that the same request would meet again.
var storedCodes = []codes.Code{codes.InvalidArgument, codes.NotFound, codes.AlreadyExists, codes.FailedPrecondition, codes.OutOfRange}

// The codes that do not say that nothing was done, like HTTP's 500, 502 and 504.
var doubtfulCodes = []codes.Code{codes.Unknown, codes.Internal, codes.DataLoss, codes.DeadlineExceeded, codes.Canceled}

// A status is stored as a Failure with this before the name of its code, and as
// its message the google.rpc.Status in base64, so that details survive.
const statusPrefix = "grpc-status:"

// judge turns a status that is an answer into a Failure, and marks one that leaves
// doubt. cutOff says that the handler's context had ended, which a refusal is then
// likely to be about.
func judge(err error, cutOff bool) error {
	s, isStatus := status.FromError(err)
	switch {
	case !isStatus, verdict.IsUncertain(err):
		return err
	case slices.Contains(doubtfulCodes, s.Code()) && verdict.FailureIn(err) == nil:
		return verdict.Uncertain(err)
	case cutOff || !slices.Contains(storedCodes, s.Code()):
		return err
	}
	p := s.Proto()
	p.Message = strings.ToValidUTF8(p.Message, "\ufffd")
	data, marshalErr := proto.Marshal(p)
	if marshalErr != nil {
		return err
	}
	f := &lambdaidem.Failure{Code: statusPrefix + s.Code().String(), Message: base64.StdEncoding.EncodeToString(data)}
	if errors.As(err, new(interface{ Unwrap() []error })) { // one of them may be an unfinished step's
		return verdict.FailureWith(f, err)
	}
	return f
}

func failure(f *lambdaidem.Failure) error {
	if strings.HasPrefix(f.Code, statusPrefix) {
		var p statuspb.Status
		if data, err := base64.StdEncoding.DecodeString(f.Message); err == nil && proto.Unmarshal(data, &p) == nil && p.Code != 0 {
			return status.ErrorProto(&p)
		}
	}
	code := codes.FailedPrecondition
	switch {
	case f.Status == 0: // its message was not written for the client
		return problem(httpx.Internal)
	case f.Status == http.StatusBadRequest || f.Status == http.StatusUnprocessableEntity:
		code = codes.InvalidArgument
	case f.Status == http.StatusForbidden:
		code = codes.PermissionDenied
	case f.Status == http.StatusNotFound:
		code = codes.NotFound
	case f.Status == http.StatusConflict:
		code = codes.AlreadyExists
	case f.Status >= http.StatusInternalServerError:
		code = codes.Internal
	}
	return withReason(code, f.Message, f.Code, "")
}

// problem spells one of the guard's own answers.
func problem(p *httpx.Problem) error {
	code := codes.InvalidArgument
	switch p {
	case httpx.NoScope:
		code = codes.Unauthenticated
	case httpx.InProgress, httpx.Conflict:
		code = codes.Aborted
	case httpx.InDoubt, httpx.OtherCaller:
		code = codes.FailedPrecondition
	case httpx.Omitted:
		code = codes.AlreadyExists
	case httpx.Internal:
		code = codes.Internal
	case httpx.Unavailable:
		code = codes.Unavailable
	}
	return withReason(code, p.Error(), strings.ToUpper(p.Code), "lambdaidem")
}

func withReason(code codes.Code, message, reason, domain string) error {
	s := status.New(code, message)
	if detailed, err := s.WithDetails(&errdetails.ErrorInfo{Reason: reason, Domain: domain}); err == nil && reason != "" {
		s = detailed
	}
	return s.Err()
}
