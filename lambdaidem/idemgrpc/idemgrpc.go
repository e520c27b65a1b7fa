// Package idemgrpc guards the unary methods of a gRPC server by their
// idempotency-key metadata, under the rules of the HTTP adapters.
package idemgrpc

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"regexp"
	"slices"
	"strings"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/credentials"
	"google.golang.org/grpc/metadata"
	"google.golang.org/grpc/peer"
	"google.golang.org/protobuf/reflect/protoreflect"
	"google.golang.org/protobuf/reflect/protoregistry"
	"google.golang.org/protobuf/types/descriptorpb"

	"github.com/lambdaidem/toolkit/internal/httpx"
	"github.com/lambdaidem/toolkit/internal/payload"
	"github.com/lambdaidem/toolkit/internal/protocol"
	verdict "github.com/lambdaidem/toolkit/internal/verdict"
	"github.com/lambdaidem/toolkit/lambdaidem"
	"github.com/lambdaidem/toolkit/lambdaidem/store"
)

const (
	// KeyMetadata carries the client's key.
	KeyMetadata = "idempotency-key"
	// ReplayedMetadata is "true" in the header of a replayed answer.
	ReplayedMetadata = "idempotent-replayed"
)

// Options adjusts [UnaryServerInterceptor]. Nil means all defaults.
type Options struct {
	// Scope says whose key this is. A replay skips the handler and its login
	// check, so Scope must verify what it returns. An error or an empty string is
	// Unauthenticated, but a timeout or a network error is Unavailable. Errors are
	// logged.
	//
	// The default is the client certificate that the server verified; without one the
	// answer is Internal, and the fix is logged. A key that comes again for another
	// authority, or with other metadata that names a tenant or a user, is neither run nor
	// replayed.
	Scope func(context.Context) (string, error)

	// Methods are the only ones to guard, each as "/package.Service/Method". The
	// default is all but health checks and those whose idempotency_level is
	// NO_SIDE_EFFECTS; one whose level is IDEMPOTENT is guarded if it has a key.
	Methods []string

	// KeyOnly takes any call of the same caller with a known key for a duplicate,
	// whatever its method and message.
	KeyOnly bool

	// OptionalKey lets a call with no key through, unguarded. The default is
	// InvalidArgument.
	OptionalKey bool

	// Logger gets the faults of the interceptor itself. The default is
	// [slog.Default].
	Logger *slog.Logger
}

// Public is a Scope for services whose callers are anonymous. Whoever repeats a
// request and its key gets its response.
func Public(context.Context) (string, error) { return httpx.Public, nil }

// UnaryServerInterceptor runs a method once for each key, and gives duplicates
// the first answer. Chain it after the interceptor that checks the login.
//
// A response is stored, as are a [*lambdaidem.Failure] and the codes
// InvalidArgument, NotFound, AlreadyExists, FailedPrecondition and OutOfRange
// while the handler's context is live. Any other error is passed on and releases
// the key; after a status of Unknown, Internal, DataLoss, DeadlineExceeded or Canceled
// the work is in doubt. Metadata that the handler sets is not stored. A duplicate gets
// Aborted while the first call is running, and InvalidArgument if its method or
// message differs.
//
// If the caller cancels or its deadline passes, the handler's context lasts 45 seconds
// more, so that the work can finish and the retry be a replay. An earlier deadline
// that the server has set stands. Go hides a later one, so to cap a handler's time, chain
// that interceptor after this one.
//
// A Failure gets its code by its Status: InvalidArgument for 400 and 422, PermissionDenied
// for 403, NotFound for 404, AlreadyExists for 409, Internal for 5xx, and otherwise
// FailedPrecondition. Its Code is the reason of an ErrorInfo detail. One with no Status is a
// bare Internal. Give StageOr a Failure, not a gRPC status. A refusal that is joined with
// the error of an unfinished step is not stored: the client gets Unavailable.
//
// The order of a map's entries is not compared, even inside an Any of a known type, up to
// four levels deep. Unknown fields count by their bytes, so a retry may be refused as reused
// if a deploy between its tries adds a field that the client was already sending.
//
// It panics if the options cannot work.
func UnaryServerInterceptor(g *lambdaidem.Guard, o *Options) grpc.UnaryServerInterceptor {
	if g == nil {
		panic("idemgrpc.UnaryServerInterceptor: the guard is nil; make one with lambdaidem.New")
	}
	i := &interceptor{guard: (*protocol.Guard)(g), Options: *cmp.Or(o, &Options{})}
	i.Methods = slices.Clone(i.Methods)
	for _, method := range i.Methods {
		// A misspelt name would quietly guard nothing.
		if service, m := describe(method); !regexp.MustCompile(`^/[^/]+/[^/]+$`).MatchString(method) ||
			service != nil && (m == nil || m.IsStreamingClient() || m.IsStreamingServer()) {
			panic(fmt.Sprintf("idemgrpc.UnaryServerInterceptor: Methods: %q is no unary method; use the generated constant, Service_Method_FullMethodName", method))
		}
	}
	return i.intercept
}

type interceptor struct {
	guard *protocol.Guard
	Options
}

func (i *interceptor) intercept(ctx context.Context, req any, info *grpc.UnaryServerInfo, handler grpc.UnaryHandler) (any, error) {
	level := i.level(info.FullMethod)
	key, err := httpx.ParseKey(metadata.ValueFromIncomingContext(ctx, KeyMetadata))
	keyless := key == "" && err == nil
	if level == descriptorpb.MethodOptions_NO_SIDE_EFFECTS || keyless && (i.OptionalKey || level == descriptorpb.MethodOptions_IDEMPOTENT) {
		return handler(ctx, req)
	}
	if keyless {
		err = httpx.KeyMissing
	}
	var first any
	var own, judged error // as the handler returned it, and as the guard is to take it
	lingering, stop := httpx.Linger(ctx, serverDeadline(ctx))
	defer stop()
	_, r := i.guard.One(lingering, func() (protocol.Event, error) {
		if err != nil {
			return protocol.Event{}, httpx.NoKey(err)
		}
		return i.describe(ctx, info.FullMethod, key, req)
	}, func(ctx context.Context, _ *protocol.Attempt) (store.Answer, error) {
		if first, own = handler(ctx, req); own == nil {
			return store.Answer{Encoding: store.Bytes, Data: encode(first)}, nil
		}
		judged = judge(own, ctx.Err() != nil)
		return store.Answer{}, judged
	})

	if p := httpx.Verdict(r); p != nil {
		if level, ok := httpx.Fault(r, p); ok {
			i.log(ctx, level, "call refused", info.FullMethod, r.Err)
		}
		return nil, problem(p)
	}
	if r.Outcome == lambdaidem.OutcomeReplayed {
		var readable bool
		if first, readable = decode(r.Answer.Data); r.Err == nil && !readable {
			return nil, problem(httpx.Omitted)
		}
		markReplayed(ctx)
	}
	switch f := verdict.FailureIn(r.Err); {
	case r.Err == nil:
		return first, nil
	case f != nil:
		return nil, failure(f)
	case verdict.FailureIn(judged) != nil:
		// The handler's refusal was not stored. Only a retry can finish what it left.
		i.log(ctx, slog.LevelError, "call unfinished", info.FullMethod, r.Err)
		return nil, problem(httpx.Unavailable)
	case errors.Is(r.Err, judged):
		return nil, own
	}
	return nil, r.Err
}

func (i *interceptor) log(ctx context.Context, level slog.Level, msg, method string, err error) {
	cmp.Or(i.Logger, slog.Default()).Log(ctx, level, "lambdaidem: "+msg, "method", method, "error", err)
}

// serverDeadline returns ctx's deadline, or zero. If that is only the caller's own, as
// it came with the stream, it is put off by the grace.
func serverDeadline(ctx context.Context) time.Time {
	deadline, _ := ctx.Deadline()
	if stream, ok := grpc.ServerTransportStreamFromContext(ctx).(interface{ Context() context.Context }); ok {
		if callers, ok := stream.Context().Deadline(); ok && callers.Equal(deadline) {
			return deadline.Add(httpx.Grace)
		}
	}
	return deadline
}

func (i *interceptor) describe(ctx context.Context, method, key string, req any) (protocol.Event, error) {
	scope, setting, err := i.scope(ctx)
	if err != nil {
		return protocol.Event{}, err
	}
	request, err := requestPayload(method, req)
	if err != nil {
		return protocol.Event{}, err
	}
	digests, err := payload.Of(request)
	return protocol.Event{Key: lambdaidem.JoinKey(scope, key), Print: digests, KeyOnly: i.KeyOnly, Setting: setting}, err
}

// level says what the method promises of itself.
func (i *interceptor) level(method string) descriptorpb.MethodOptions_IdempotencyLevel {
	switch {
	case slices.Contains(i.Methods, method):
		return descriptorpb.MethodOptions_IDEMPOTENCY_UNKNOWN
	case len(i.Methods) > 0 || strings.HasPrefix(method, "/grpc.health.v1.Health/"):
		return descriptorpb.MethodOptions_NO_SIDE_EFFECTS
	}
	var options *descriptorpb.MethodOptions
	if _, m := describe(method); m != nil {
		options, _ = m.Options().(*descriptorpb.MethodOptions)
	}
	return options.GetIdempotencyLevel()
}

// describe finds as much of a method as the program's generated code declares.
func describe(method string) (protoreflect.ServiceDescriptor, protoreflect.MethodDescriptor) {
	serviceName, name, _ := strings.Cut(strings.TrimPrefix(method, "/"), "/")
	found, _ := protoregistry.GlobalFiles.FindDescriptorByName(protoreflect.FullName(serviceName))
	service, ok := found.(protoreflect.ServiceDescriptor)
	if !ok {
		return nil, nil
	}
	return service, service.Methods().ByName(protoreflect.Name(name))
}

func (i *interceptor) scope(ctx context.Context) (scope string, setting map[string]string, err error) {
	if i.Scope != nil {
		scope, err = i.Scope(ctx)
	} else {
		md, _ := metadata.FromIncomingContext(ctx)
		caller := httpx.Caller{Host: strings.Join(md[":authority"], ",")}
		if p, ok := peer.FromContext(ctx); ok {
			info, _ := p.AuthInfo.(credentials.TLSInfo)
			caller.Certificate = httpx.PeerCertificate(&info.State)
		}
		scope, err = caller.Scope()
		setting = caller.Setting(httpx.Header(nil, md))
	}
	scope, err = httpx.Scope(scope, err, "require and verify client certificates, or set idemgrpc.Options.Scope (to idemgrpc.Public if callers are anonymous)")
	return scope, setting, err
}

func markReplayed(ctx context.Context) {
	// It fails only if an outer interceptor has sent the header already.
	_ = grpc.SetHeader(ctx, metadata.Pairs(ReplayedMetadata, "true"))
}
