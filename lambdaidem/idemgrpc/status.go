package idemgrpc

import (
	"encoding/base64"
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

// A status is stored as a Failure with this before the name of its code, and as
// its message the google.rpc.Status in base64, so that details survive.
const statusPrefix = "grpc-status:"

// storable turns a status that is an answer into a Failure.
func storable(err error) error {
	s := status.Convert(err)
	if !slices.Contains(storedCodes, s.Code()) || verdict.IsUncertain(err) {
		return err
	}
	p := s.Proto()
	p.Message = strings.ToValidUTF8(p.Message, "\ufffd")
	data, marshalErr := proto.Marshal(p)
	if marshalErr != nil {
		return err
	}
	return &lambdaidem.Failure{Code: statusPrefix + s.Code().String(), Message: base64.StdEncoding.EncodeToString(data)}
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
	case httpx.InDoubt:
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
