package idemgrpc_test

import (
	"bytes"
	"context"
	"crypto/ed25519"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/hex"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"strings"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/dynamodb/types"
	"google.golang.org/genproto/googleapis/rpc/errdetails"
	statuspb "google.golang.org/genproto/googleapis/rpc/status"
	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/credentials"
	"google.golang.org/grpc/health"
	healthpb "google.golang.org/grpc/health/grpc_health_v1"
	pb "google.golang.org/grpc/interop/grpc_testing"
	"google.golang.org/grpc/metadata"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/reflect/protodesc"
	"google.golang.org/protobuf/reflect/protoregistry"
	"google.golang.org/protobuf/types/descriptorpb"
	"google.golang.org/protobuf/types/known/anypb"
	"google.golang.org/protobuf/types/known/structpb"

	"github.com/lambdaidem/toolkit/dynamostore"
	"github.com/lambdaidem/toolkit/internal/rig"
	"github.com/lambdaidem/toolkit/lambdaidem"
	"github.com/lambdaidem/toolkit/lambdaidem/idemgrpc"
	"github.com/lambdaidem/toolkit/lambdaidem/idemtest"
	"github.com/lambdaidem/toolkit/memstore"
)

// service is a real server on loopback, with TLS. Its answer names the run that made it.
type service struct {
	pb.UnimplementedTestServiceServer
	t     *testing.T
	store *idemtest.Store
	guard *lambdaidem.Guard
	addr  string
	roots *x509.CertPool
	certs map[string][]tls.Certificate
	log   bytes.Buffer
	runs  atomic.Int32
	work  atomic.Pointer[func(context.Context) error]
}

func (s *service) UnaryCall(ctx context.Context, _ *pb.SimpleRequest) (*pb.SimpleResponse, error) {
	response := &pb.SimpleResponse{ServerId: fmt.Sprint("run ", s.runs.Add(1))}
	if work := s.work.Load(); work != nil {
		return response, (*work)(ctx)
	}
	return response, nil
}

func (s *service) CacheableUnaryCall(ctx context.Context, r *pb.SimpleRequest) (*pb.SimpleResponse, error) {
	return s.UnaryCall(ctx, r)
}

func (s *service) does(work func(context.Context) error) { s.work.Store(&work) }

func start(t *testing.T, o idemgrpc.Options, outer ...grpc.UnaryServerInterceptor) *service {
	s := &service{t: t, store: idemtest.NewStore(), roots: x509.NewCertPool(), certs: map[string][]tls.Certificate{}}
	for _, name := range []string{"server", "buyer", "seller"} {
		public, private, _ := ed25519.GenerateKey(nil)
		template := &x509.Certificate{Subject: pkix.Name{CommonName: name}, DNSNames: []string{"a.test", "b.test"}, IPAddresses: []net.IP{{127, 0, 0, 1}}, NotAfter: time.Now().Add(time.Hour)}
		der, err := x509.CreateCertificate(rand.Reader, template, template, public, private)
		rig.Must(t, err)
		cert, err := x509.ParseCertificate(der)
		rig.Must(t, err)
		s.roots.AddCert(cert)
		s.certs[name] = []tls.Certificate{{Certificate: [][]byte{der}, PrivateKey: private}}
	}
	o.Logger = slog.New(slog.NewTextHandler(&s.log, nil))
	var err error
	s.guard, err = lambdaidem.New(s.store, lambdaidem.Config{Name: "rpc", HoldInDoubt: true, Logger: slog.New(slog.DiscardHandler)})
	rig.Must(t, err)
	server := grpc.NewServer(grpc.ChainUnaryInterceptor(append(outer, idemgrpc.UnaryServerInterceptor(s.guard, &o))...),
		grpc.Creds(credentials.NewTLS(&tls.Config{Certificates: s.certs["server"], ClientCAs: s.roots, ClientAuth: tls.VerifyClientCertIfGiven})))
	pb.RegisterTestServiceServer(server, s)
	healthpb.RegisterHealthServer(server, health.NewServer())
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	rig.Must(t, err)
	s.addr = listener.Addr().String()
	go func() { _ = server.Serve(listener) }()
	t.Cleanup(server.Stop)
	return s
}

type client struct {
	t      *testing.T
	conn   *grpc.ClientConn
	method string
	md     []string
}

// as connects with that caller's certificate, or with none.
func (s *service) as(name string, options ...grpc.DialOption) client {
	conn, err := grpc.NewClient("passthrough:///"+s.addr, append(options, grpc.WithNoProxy(),
		grpc.WithTransportCredentials(credentials.NewTLS(&tls.Config{RootCAs: s.roots, Certificates: s.certs[name]})))...)
	rig.Must(s.t, err)
	s.t.Cleanup(func() { conn.Close() })
	return client{t: s.t, conn: conn, method: pb.TestService_UnaryCall_FullMethodName}
}

// want makes a call and compares the run that answered, or the code and reason,
// and whether it is marked as a replay.
func (c client) want(key string, size int32, want string) *status.Status {
	c.t.Helper()
	ctx := metadata.AppendToOutgoingContext(c.t.Context(), c.md...)
	if key != "" {
		ctx = metadata.AppendToOutgoingContext(ctx, idemgrpc.KeyMetadata, key)
	}
	var response pb.SimpleResponse
	var header metadata.MD
	s := status.Convert(c.conn.Invoke(ctx, c.method, &pb.SimpleRequest{ResponseSize: size}, &response, grpc.Header(&header)))
	got := response.ServerId
	if s.Code() != codes.OK {
		got = s.Code().String()
	}
	for _, detail := range s.Details() {
		got += " " + detail.(*errdetails.ErrorInfo).Reason
	}
	if fmt.Sprint(header.Get(idemgrpc.ReplayedMetadata)) == "[true]" {
		got += " replayed"
	}
	if got != want || strings.Contains(s.Message(), "secret") {
		c.t.Errorf("key %q: got %q (%s), want %q", key, got, s.Message(), want)
	}
	return s
}

func TestEachVerifiedCallerGetsTheirOwnFirstAnswer(t *testing.T) {
	s := start(t, idemgrpc.Options{})
	s.as("buyer").want("k", 1, "run 1")
	s.as("seller").want("k", 1, "run 2")
	s.as("buyer").want(`"k"`, 1, "run 1 replayed")
	s.as("seller").want("k", 1, "run 2 replayed")
	s.as("").want("k", 1, "Internal")
	if !strings.Contains(s.log.String(), "Options.Scope") {
		t.Errorf("logged %q", &s.log)
	}
}

func TestScopeThatFailsOrIsEmptyIsUnauthenticated(t *testing.T) {
	c := start(t, idemgrpc.Options{Scope: func(ctx context.Context) (string, error) {
		user := strings.Join(metadata.ValueFromIncomingContext(ctx, "user"), "")
		if user == "expired" {
			return user, errors.New("secret")
		}
		return user, nil
	}}).as("buyer")
	for _, step := range [][2]string{{"a", "run 1"}, {"b", "run 2"}, {"a", "run 1 replayed"}, {"", "Unauthenticated UNAUTHENTICATED"}, {"expired", "Unauthenticated UNAUTHENTICATED"}} {
		c.md = []string{"user", step[0]}
		c.want("k", 1, step[1])
	}
}

func TestBadOrReusedKeyIsInvalidArgument(t *testing.T) {
	c := start(t, idemgrpc.Options{}).as("buyer")
	c.want("", 1, "InvalidArgument IDEMPOTENCY_KEY_MISSING")
	c.want("a,b", 1, "InvalidArgument IDEMPOTENCY_KEY_INVALID")
	c.want("k", 1, "run 1")
	c.want("k", 2, "InvalidArgument IDEMPOTENCY_KEY_REUSED")
	c.method = pb.TestService_CacheableUnaryCall_FullMethodName
	c.want("k", 1, "InvalidArgument IDEMPOTENCY_KEY_REUSED")
}

func TestOverlappingDuplicateIsAborted(t *testing.T) {
	s := start(t, idemgrpc.Options{})
	c := s.as("buyer")
	s.does(func(context.Context) error {
		c.want("k", 1, "Aborted REQUEST_IN_PROGRESS")
		return nil
	})
	c.want("k", 1, "run 1")
}

func TestCodeDecidesWhetherARetryRuns(t *testing.T) {
	s := start(t, idemgrpc.Options{})
	c := s.as("buyer")
	for code := codes.Canceled; code <= codes.Unauthenticated; code++ {
		own, _ := status.New(code, "own").WithDetails(&errdetails.ErrorInfo{Reason: "WHY"})
		s.does(func(context.Context) error { return own.Err() })
		want := code.String() + " WHY"
		if got := c.want(code.String(), 1, want); !proto.Equal(got.Proto(), own.Proto()) {
			t.Errorf("got %v, want %v", got, own)
		}
		if strings.Contains(" InvalidArgument NotFound AlreadyExists FailedPrecondition OutOfRange ", " "+code.String()+" ") {
			want += " replayed"
		}
		if strings.Contains(" Unknown Internal DataLoss DeadlineExceeded Canceled ", " "+code.String()+" ") {
			c.want(code.String(), 1, "FailedPrecondition REQUEST_IN_DOUBT")
		} else if got := c.want(code.String(), 1, want); !proto.Equal(got.Proto(), own.Proto()) {
			t.Errorf("got %v, want %v", got, own)
		}
	}
	if n := s.runs.Load(); n != 16+6 {
		t.Errorf("%d runs, want one for each of 16 codes, and a second for the 6 that are neither stored nor in doubt", n)
	}
}

func TestHandlerErrors(t *testing.T) {
	s := start(t, idemgrpc.Options{})
	c := s.as("buyer")
	_, inner := lambdaidem.Do[int](t.Context(), s.guard, "", nil, nil)
	for key, e := range map[string]struct {
		err          error
		first, retry string
	}{
		"failure":         {&lambdaidem.Failure{Status: 402, Code: "funds"}, "FailedPrecondition funds", "FailedPrecondition funds replayed"},
		"no status":       {lambdaidem.Final(errors.New("secret")), "Internal", "Internal replayed"},
		"another guard's": {inner, "Unknown", "Unknown"},
		"in doubt":        {lambdaidem.InDoubt(status.Error(codes.NotFound, "")), "NotFound", "FailedPrecondition REQUEST_IN_DOUBT"},
	} {
		s.does(func(context.Context) error { return e.err })
		c.want(key, 1, e.first)
		c.want(key, 1, e.retry)
	}
}

func TestStagedWritesCommitOnlyWithAResponse(t *testing.T) {
	s := start(t, idemgrpc.Options{})
	c := s.as("buyer")
	write := types.TransactWriteItem{Put: &types.Put{
		TableName: aws.String("t"), Item: map[string]types.AttributeValue{"id": &types.AttributeValueMemberS{Value: "1"}}, ConditionExpression: aws.String("attribute_not_exists(id)"),
	}}
	s.does(func(ctx context.Context) error { return dynamostore.Stage(ctx, write) })
	c.want("ok", 1, "run 1")
	s.store.FailConditions(idemtest.OnTable("t"))
	c.want("conflict", 1, "Aborted WRITE_CONFLICT")
	s.does(func(ctx context.Context) error {
		return dynamostore.StageOr(ctx, &lambdaidem.Failure{Status: 404, Code: "gone"}, write)
	})
	c.want("or", 1, "NotFound gone")
	s.does(func(ctx context.Context) error {
		return errors.Join(dynamostore.Stage(ctx, write), status.Error(codes.OutOfRange, ""))
	})
	c.want("failed", 1, "OutOfRange")
	if n := len(s.store.Committed()); n != 1 {
		t.Errorf("%d writes committed", n)
	}
}

func TestRefusalAfterTheGraceIsNotStored(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		g, retry := direct(t)
		ctx, leave := context.WithCancel(metadata.NewIncomingContext(t.Context(), metadata.Pairs(idemgrpc.KeyMetadata, "k")))
		defer leave()
		left := time.Now()
		_, first := idemgrpc.UnaryServerInterceptor(g, &idemgrpc.Options{Scope: idemgrpc.Public})(ctx, &pb.Empty{}, &grpc.UnaryServerInfo{FullMethod: "/s/m"},
			func(ctx context.Context, _ any) (any, error) {
				leave()
				<-ctx.Done()
				return nil, status.Error(codes.NotFound, "cancelled")
			})
		if _, second := retry("/s/m", "k", &pb.Empty{}, &pb.Empty{}); status.Code(first) != codes.NotFound || second != nil || time.Since(left) != 45*time.Second {
			t.Errorf("got %v after %v, then %v", first, time.Since(left), second)
		}
	})
}

type streamKey struct{}

func TestCallerThatGivesUpInMidChargeIsChargedOnceAndReplayed(t *testing.T) {
	for want, patience := range map[codes.Code]time.Duration{codes.Canceled: time.Hour, codes.DeadlineExceeded: time.Second} {
		done := make(chan struct{}, 2)
		s := start(t, idemgrpc.Options{}, func(ctx context.Context, req any, _ *grpc.UnaryServerInfo, next grpc.UnaryHandler) (any, error) {
			defer func() { done <- struct{}{} }()
			return next(context.WithValue(ctx, streamKey{}, ctx), req)
		})
		ctx, cancel := context.WithTimeout(metadata.AppendToOutgoingContext(t.Context(), idemgrpc.KeyMetadata, "k"), patience)
		left := make(chan struct{})
		s.does(func(ctx context.Context) error {
			if want == codes.Canceled {
				cancel()
			}
			<-ctx.Value(streamKey{}).(context.Context).Done()
			<-left // or the answer may reach the caller before its own timer fires
			return ctx.Err()
		})
		c := s.as("buyer")
		if err := c.conn.Invoke(ctx, c.method, &pb.SimpleRequest{}, &pb.SimpleResponse{}); status.Code(err) != want {
			t.Errorf("the first try ended with %v, want %v", err, want)
		}
		close(left)
		<-done
		c.want("k", 0, "run 1 replayed")
		cancel()
	}
}

func TestServersOwnDeadlineIsNotPutOff(t *testing.T) {
	s := start(t, idemgrpc.Options{}, func(ctx context.Context, req any, _ *grpc.UnaryServerInfo, next grpc.UnaryHandler) (any, error) {
		ctx, cancel := context.WithTimeout(ctx, time.Minute)
		defer cancel()
		return next(ctx, req)
	})
	s.does(func(ctx context.Context) error {
		if deadline, ok := ctx.Deadline(); !ok || time.Until(deadline) > time.Minute {
			t.Errorf("the handler has until %v", deadline)
		}
		return nil
	})
	ctx, cancel := context.WithTimeout(metadata.AppendToOutgoingContext(t.Context(), idemgrpc.KeyMetadata, "k"), time.Hour)
	defer cancel()
	c := s.as("buyer")
	rig.Must(t, c.conn.Invoke(ctx, c.method, &pb.SimpleRequest{}, &pb.SimpleResponse{}))
}

func TestStatusJoinedWithAnUnfinishedStepIsRetriedUntilTheStepIsDone(t *testing.T) {
	s := start(t, idemgrpc.Options{})
	s.does(func(ctx context.Context) error {
		_, refundErr := lambdaidem.Step(ctx, "refund", func(context.Context) (string, error) {
			if s.runs.Load() == 1 {
				return "", status.Error(codes.NotFound, "secret")
			}
			return "refunded", nil
		})
		return errors.Join(status.Error(codes.FailedPrecondition, "sold out"), refundErr)
	})
	c := s.as("buyer")
	c.want("k", 1, "Unavailable UNAVAILABLE")
	c.want("k", 1, "FailedPrecondition")
	c.want("k", 1, "FailedPrecondition replayed")
}

func TestRefusalIsWithheldUntilItsUndoIsDoneAndThenStands(t *testing.T) {
	s := start(t, idemgrpc.Options{})
	s.does(func(ctx context.Context) error {
		if s.runs.Load() > 1 {
			lambdaidem.Undo(ctx, "refund", func(context.Context) error { return nil })
			return nil
		}
		lambdaidem.Undo(ctx, "refund", func(context.Context) error { return status.Error(codes.NotFound, "secret") })
		return status.Error(codes.FailedPrecondition, "sold out")
	})
	c := s.as("buyer")
	c.want("k", 1, "Unavailable UNAVAILABLE")
	c.want("k", 1, "FailedPrecondition replayed")
}

func TestOneCallerOnTwoAuthoritiesNeverGetsTheOthersAnswer(t *testing.T) {
	s := start(t, idemgrpc.Options{})
	s.as("buyer", grpc.WithAuthority("a.test")).want("k", 1, "run 1")
	s.as("buyer", grpc.WithAuthority("b.test")).want("k", 1, "FailedPrecondition IDEMPOTENCY_KEY_IN_USE")
	s.as("buyer", grpc.WithAuthority("a.test:443")).want("k", 1, "run 1 replayed")
}

func TestOneCallerWhoseMetadataNamesAnotherTenantNeverGetsTheFirstAnswer(t *testing.T) {
	s := start(t, idemgrpc.Options{})
	of := func(tenant string) grpc.DialOption {
		return grpc.WithUnaryInterceptor(func(ctx context.Context, method string, req, reply any, cc *grpc.ClientConn, invoke grpc.UnaryInvoker, o ...grpc.CallOption) error {
			return invoke(metadata.AppendToOutgoingContext(ctx, "x-tenant-id", tenant), method, req, reply, cc, o...)
		})
	}
	s.as("buyer", of("a")).want("k", 1, "run 1")
	s.as("buyer", of("b")).want("k", 1, "FailedPrecondition IDEMPOTENCY_KEY_IN_USE")
	s.as("buyer", of("a")).want("k", 1, "run 1 replayed")
}

func TestKeyOnlyComparesNeitherMethodNorMessage(t *testing.T) {
	c := start(t, idemgrpc.Options{KeyOnly: true}).as("buyer")
	c.want("k", 1, "run 1")
	c.method = pb.TestService_CacheableUnaryCall_FullMethodName
	c.want("k", 2, "run 1 replayed")
}

func TestScopeThatTimesOutIsUnavailableAndLogged(t *testing.T) {
	s := start(t, idemgrpc.Options{Scope: func(context.Context) (string, error) { return "", status.Error(codes.DeadlineExceeded, "secret") }})
	s.as("buyer").want("k", 1, "Unavailable UNAVAILABLE")
	if !strings.Contains(s.log.String(), "Scope failed") {
		t.Errorf("logged %q", &s.log)
	}
}

func TestStoreOutageIsUnavailable(t *testing.T) {
	t.Parallel()
	s := start(t, idemgrpc.Options{})
	s.store.Fail(errors.New("secret"))
	s.as("buyer").want("k", 1, "Unavailable UNAVAILABLE")
}

func TestCallsThatPassUnguarded(t *testing.T) {
	_, err := healthpb.NewHealthClient(start(t, idemgrpc.Options{}).as("").conn).Check(t.Context(), &healthpb.HealthCheckRequest{})
	rig.Must(t, err)

	c := start(t, idemgrpc.Options{OptionalKey: true}).as("")
	c.want("", 1, "run 1")
	c.want("", 1, "run 2")

	c = start(t, idemgrpc.Options{Methods: []string{pb.TestService_CacheableUnaryCall_FullMethodName}}).as("buyer")
	c.want("k", 1, "run 1")
	c.want("k", 1, "run 2")
	c.method = pb.TestService_CacheableUnaryCall_FullMethodName
	c.want("", 1, "InvalidArgument IDEMPOTENCY_KEY_MISSING")
}

func TestMethodThatCannotBeGuardedPanicsAtConstruction(t *testing.T) {
	g, _ := direct(t)
	for _, method := range []string{"UnaryCall", "/grpc.testing.TestService/Typo", pb.TestService_FullDuplexCall_FullMethodName} {
		t.Run(method, func(t *testing.T) {
			defer func() {
				if p := fmt.Sprint(recover()); !strings.Contains(p, method) {
					t.Errorf("recovered %s", p)
				}
			}()
			idemgrpc.UnaryServerInterceptor(g, &idemgrpc.Options{Methods: []string{method}})
		})
	}
}

// direct calls the interceptor with no server, for messages that the test service
// lacks. The handler answers with the response it is given.
func direct(t testing.TB) (*lambdaidem.Guard, func(method, key string, request, response any) (any, error)) {
	g, err := lambdaidem.New(memstore.New(), lambdaidem.Config{Name: "rpc"})
	rig.Must(t, err)
	intercept := idemgrpc.UnaryServerInterceptor(g, &idemgrpc.Options{Scope: idemgrpc.Public, Logger: slog.New(slog.DiscardHandler)})
	return g, func(method, key string, request, response any) (any, error) {
		ctx := t.Context()
		if key != "" {
			ctx = metadata.NewIncomingContext(ctx, metadata.Pairs(idemgrpc.KeyMetadata, key))
		}
		return intercept(ctx, request, &grpc.UnaryServerInfo{FullMethod: method}, func(context.Context, any) (any, error) { return response, nil })
	}
}

func init() {
	method := func(name string, level descriptorpb.MethodOptions_IdempotencyLevel) *descriptorpb.MethodDescriptorProto {
		return &descriptorpb.MethodDescriptorProto{Name: &name, InputType: new(".levels.M"), OutputType: new(".levels.M"), Options: &descriptorpb.MethodOptions{IdempotencyLevel: &level}}
	}
	file, err := protodesc.NewFile(&descriptorpb.FileDescriptorProto{
		Name: new("levels.proto"), Package: new("levels"), MessageType: []*descriptorpb.DescriptorProto{{Name: new("M")}},
		Service: []*descriptorpb.ServiceDescriptorProto{{Name: new("S"), Method: []*descriptorpb.MethodDescriptorProto{
			method("Get", descriptorpb.MethodOptions_NO_SIDE_EFFECTS), method("Put", descriptorpb.MethodOptions_IDEMPOTENT),
		}}},
	}, nil)
	if err != nil || protoregistry.GlobalFiles.RegisterFile(file) != nil {
		panic(err)
	}
}

func TestIdempotencyLevelDecidesWhetherAKeyIsNeeded(t *testing.T) {
	_, call := direct(t)
	got := ""
	for i, c := range [][2]string{{"Get", ""}, {"Get", "k"}, {"Get", "k"}, {"Put", ""}, {"Put", "k"}, {"Put", "k"}} {
		response, err := call("/levels.S/"+c[0], c[1], &pb.Empty{}, &pb.SimpleResponse{ServerId: fmt.Sprint(i)})
		rig.Must(t, err)
		got += response.(*pb.SimpleResponse).ServerId
	}
	if got != "012344" {
		t.Errorf("answered by the runs %s", got)
	}
}

func TestMapOrderDoesNotCountEvenInsideAny(t *testing.T) {
	entry := func(name string) []byte {
		data, _ := proto.Marshal(&structpb.Struct{Fields: map[string]*structpb.Value{name: structpb.NewBoolValue(true)}})
		return data
	}
	packed := func(first, second string) *anypb.Any {
		outer, _ := anypb.New(&anypb.Any{TypeUrl: "type.googleapis.com/google.protobuf.Struct", Value: append(entry(first), entry(second)...)})
		return outer
	}
	g, call := direct(t)
	for _, c := range []struct {
		request *anypb.Any
		want    codes.Code
	}{{packed("a", "b"), codes.OK}, {packed("b", "a"), codes.OK}, {packed("a", "c"), codes.InvalidArgument}} {
		sent := proto.Clone(c.request)
		if _, err := call("/s/M", "k", c.request, &pb.SimpleResponse{ServerId: "x"}); status.Code(err) != c.want || !proto.Equal(sent, c.request) {
			t.Errorf("got %v, want %v and the request unchanged", err, c.want)
		}
	}

	for _, order := range []*anypb.Any{packed("a", "b"), packed("b", "a")} {
		_, err := call("/s/M", "in a field", &statuspb.Status{Details: []*anypb.Any{order}}, &pb.Empty{})
		rig.Must(t, err)
	}

	// If either changes, retries fail across that deploy. The fingerprint is format 1's,
	// 981aadb691161228f8ff046f6265fff6780f8b86ea858de68896e2b84e193178, mixed with the key.
	record, err := g.Lookup(t.Context(), lambdaidem.JoinKey("(public)", "k"))
	if got := hex.EncodeToString(record.Fingerprint[:]); err != nil || got != "f9e9cdc432865658f49a7c6b81867c2688cc41f26fb55f714e0932ec652bc573" {
		t.Errorf("the fingerprint is %s (%v)", got, err)
	}
	if got := string(record.Answer.Data); got != "\n/type.googleapis.com/grpc.testing.SimpleResponse\x12\x03\"\x01x" {
		t.Errorf("the stored response is %q", got)
	}
}

func TestMessagesThatAreNotProtocolBuffers(t *testing.T) {
	_, call := direct(t)
	if _, err := call("/s/M", "a", "text", &pb.Empty{}); status.Code(err) != codes.Internal {
		t.Errorf("a request gave %v", err)
	}
	first, _ := call("/s/M", "b", &pb.Empty{}, "text")
	if _, err := call("/s/M", "b", &pb.Empty{}, "text"); first != "text" || status.Code(err) != codes.AlreadyExists {
		t.Errorf("a response gave %v, then %v", first, err)
	}
}

func TestResponseOfATypeThatADeployRenamedIsReplayedByteForByte(t *testing.T) {
	g, call := direct(t)
	data, _ := proto.Marshal(&anypb.Any{TypeUrl: "type.googleapis.com/old.Name", Value: []byte("\x08\x01")})
	_, err := lambdaidem.Do(t.Context(), g, lambdaidem.JoinKey("(public)", "k"), []byte("grpc /s/M\x00"), func(context.Context) ([]byte, error) { return data, nil })
	rig.Must(t, err)
	response, err := call("/s/M", "k", &pb.Empty{}, nil)
	rig.Must(t, err)
	if got, _ := proto.Marshal(response.(proto.Message)); string(got) != "\x08\x01" {
		t.Errorf("replayed %q", got)
	}
}

func BenchmarkInterceptor(b *testing.B) {
	for _, size := range []int{200, 20_000, 1_000_000} {
		body := &pb.Payload{Body: bytes.Repeat([]byte("a/"), size/2)}
		for _, mode := range []string{"first", "replay"} {
			b.Run(fmt.Sprintf("%d/%s", size, mode), func(b *testing.B) {
				b.ReportAllocs()
				_, call := direct(b)
				for i, key := 1, "k"; b.Loop(); i++ {
					if mode == "first" {
						if key = fmt.Sprint(i); i%(16<<20/(size+1000)) == 0 { // a new store bounds the heap
							_, call = direct(b)
						}
					}
					if _, err := call("/s/M", key, &pb.SimpleRequest{Payload: body}, &pb.SimpleResponse{Payload: body}); err != nil {
						b.Fatal(err)
					}
				}
			})
		}
	}
}
