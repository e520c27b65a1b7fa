package dynamostore_test

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/aws/aws-sdk-go-v2/service/dynamodb"
	"github.com/aws/aws-sdk-go-v2/service/dynamodb/types"

	"github.com/lambdaidem/toolkit/dynamostore"
	"github.com/lambdaidem/toolkit/internal/rig"
	"github.com/lambdaidem/toolkit/internal/rig/faultproxy"
	"github.com/lambdaidem/toolkit/lambdaidem"
	"github.com/lambdaidem/toolkit/lambdaidem/store"
)

// claims returns the first writes of n records, and their IDs.
func claims(n int) (writes []store.Write, ids []string) {
	now, prefix := time.Now().Truncate(time.Millisecond), rig.Name("id")
	for i := range n {
		ids = append(ids, fmt.Sprint(prefix, i))
		writes = append(writes, store.Write{Record: store.Record{
			ID: ids[i], State: store.Running, Owner: "OWNER", Version: 1, UpdatedAt: now, LeaseUntil: now.Add(time.Minute), ExpiresAt: now.Add(time.Hour),
		}})
	}
	return writes, ids
}

// next returns the write that follows w.
func next(w store.Write) store.Write {
	w.Expect = w.Record.Fence()
	w.Record.Version++
	return w
}

func mustApply(t *testing.T, s store.Store, writes ...store.Write) {
	t.Helper()
	for i, reply := range s.Put(t.Context(), writes) {
		if !reply.Applied {
			t.Fatalf("write %d was not applied: %v", i, reply.Err)
		}
	}
}

func TestAPassingErrorGoesBackToTheGuardAfterOneRequest(t *testing.T) {
	table := rig.Table(t)
	for _, c := range []struct {
		op        string
		fault     faultproxy.Fault
		n, failed int
		throttled bool
	}{
		{"PutItem", faultproxy.Throttle, 1, 1, true},
		{"PutItem", faultproxy.ServerErrorApplied, 1, 1, false},
		{"BatchExecuteStatement", faultproxy.Throttle, 10, 10, true},
		{"BatchExecuteStatement", faultproxy.StatementThrottled, 10, 5, true},
		{"BatchExecuteStatement", faultproxy.StatementConflict, 10, 5, false},
		{"BatchExecuteStatement", faultproxy.StatementErrorApplied, 10, 5, false},
		{"BatchExecuteStatement", faultproxy.ServerError, 10, 10, false},
		{"GetItem", faultproxy.Throttle, 1, 1, true},
		{"BatchGetItem", faultproxy.Throttle, 10, 10, true},
		{"BatchGetItem", faultproxy.SomeUnprocessed, 10, 5, true},
		{"BatchGetItem", faultproxy.AllUnprocessed, 10, 10, true},
	} {
		t.Run(c.op+" "+string(c.fault), func(t *testing.T) {
			proxy := faultproxy.Start(t, func(faultproxy.Request) faultproxy.Fault { return c.fault })
			s := dynamostore.New(rig.DynamoDB(t, proxy.Route), table, nil)
			var replies []store.Reply
			if writes, ids := claims(c.n); strings.Contains(c.op, "Get") {
				replies = s.Get(t.Context(), ids)
			} else {
				replies = s.Put(t.Context(), writes)
			}
			failed := 0
			for _, reply := range replies {
				if reply.Err == nil {
					continue
				}
				if failed++; !reply.Retryable() || errors.Is(reply.Err, store.ErrThrottled) != c.throttled {
					t.Errorf("got %v, want a passing error with throttled = %v", reply.Err, c.throttled)
				}
			}
			if requests := proxy.Requests(); failed != c.failed || len(requests) != 1 || requests[0].Op != c.op {
				t.Errorf("%d failed after %v, want %d after one %s", failed, requests, c.failed, c.op)
			}
		})
	}
}

// failedCommits keeps the errors of the tries at a commit.
type failedCommits struct {
	*dynamostore.Store
	mu  sync.Mutex
	err error
}

func (c *wireCase) watchCommits() (*lambdaidem.Guard, *failedCommits) {
	s := &failedCommits{Store: dynamostore.New(rig.DynamoDB(c, c.proxy.Route), c.table.name, nil)}
	return quietGuard(c.T, s, lambdaidem.Config{Name: c.operation}), s
}

func (s *failedCommits) Commit(ctx context.Context, w store.Write, e store.Effects) store.Reply {
	reply := s.Store.Commit(ctx, w, e)
	s.mu.Lock()
	defer s.mu.Unlock()
	s.err = errors.Join(s.err, reply.Err)
	return reply
}

func TestOnlyAThrottledTransactionCountsAsThrottled(t *testing.T) {
	table := newWireTable(t)
	for fault, throttled := range map[faultproxy.Fault]bool{faultproxy.Throttle: true, faultproxy.CancelledByThrottle: true, faultproxy.CancelledByConflict: false} {
		c := table.newCase(t, func(r faultproxy.Request) faultproxy.Fault { return map[int]faultproxy.Fault{1: fault}[r.N] })
		g, s := c.watchCommits()
		c.wantDo(g, wireAnswer, nil, func(ctx context.Context) ([]byte, error) {
			return wireAnswer, dynamostore.Stage(ctx, c.increment(nil))
		})
		if s.err == nil || errors.Is(s.err, store.ErrThrottled) != throttled {
			t.Errorf("%s: got %v, want throttled = %v", fault, s.err, throttled)
		}
	}
}

// showsBlockers adds what DynamoDB Local leaves out: the item that refused an UPDATE, if it was asked for.
type showsBlockers struct {
	*dynamodb.Client
	direct *dynamodb.Client
	table  string
}

func (c showsBlockers) BatchExecuteStatement(ctx context.Context, in *dynamodb.BatchExecuteStatementInput, o ...func(*dynamodb.Options)) (*dynamodb.BatchExecuteStatementOutput, error) {
	out, err := c.Client.BatchExecuteStatement(ctx, in, o...)
	for i := 0; err == nil && i < len(in.Statements); i++ {
		if s, e := in.Statements[i], out.Responses[i].Error; e != nil && s.ReturnValuesOnConditionCheckFailure == types.ReturnValuesOnConditionCheckFailureAllOld {
			var found *dynamodb.GetItemOutput
			if found, err = c.direct.GetItem(ctx, &dynamodb.GetItemInput{TableName: &c.table, Key: attributes{"id": s.Parameters[len(s.Parameters)-3]}}); err == nil {
				e.Item = found.Item
			}
		}
	}
	return out, err
}

func TestARefusedUpdateIsNotWrittenAgain(t *testing.T) {
	table := rig.Table(t)
	client, requests := metered(t, nil)
	for reads, client := range []dynamostore.Client{showsBlockers{client, rig.DynamoDB(t), table}, client} {
		s := dynamostore.New(client, table, nil)
		writes, _ := claims(10)
		mustApply(t, s, writes...)
		for i := range writes {
			writes[i].Expect = store.Fence{Owner: "STRANGER", Version: 1}
		}
		requests.take()
		for _, reply := range s.Put(t.Context(), writes) {
			if reply.Applied || reply.Record.Fence().Owner != "OWNER" {
				t.Errorf("got %+v, want the record in the way", reply)
			}
		}
		if counts, sum := requests.take(); counts["BatchGetItem"] != reads || sum != 1+reads {
			t.Errorf("requests: %v, want one batch and %d reads", counts, reads)
		}
	}
}

func TestOnlyTheMissingPartsOfAResultAreSentAgain(t *testing.T) {
	var parts atomic.Int64
	proxy := faultproxy.Start(t, func(r faultproxy.Request) faultproxy.Fault {
		if r.Op == "PutItem" && strings.Contains(r.ID, "#") && parts.Add(1)%7 == 0 {
			return faultproxy.Throttle
		}
		return faultproxy.None
	})
	table := rig.Table(t)
	s := dynamostore.New(rig.DynamoDB(t, proxy.Route), table, nil)
	writes, ids := claims(1)
	mustApply(t, s, writes...)
	writes[0] = next(writes[0])
	writes[0].Record.State, writes[0].Record.Answer.Data = store.Completed, incompressible(store.MaxData)
	tries := 1
	for reply := s.Put(t.Context(), writes)[0]; !reply.Applied; reply = s.Put(t.Context(), writes)[0] {
		if tries++; !errors.Is(reply.Err, store.ErrThrottled) || tries > 10 {
			t.Fatalf("try %d: %v", tries, reply.Err)
		}
	}
	// Its 22 parts, and the three that were throttled.
	if tries == 1 || parts.Load() != 25 {
		t.Errorf("%d tries sent %d parts, want 25", tries, parts.Load())
	}
	if got := s.Get(t.Context(), ids)[0]; got.Err != nil || !bytes.Equal(got.Record.Answer.Data, writes[0].Record.Answer.Data) {
		t.Errorf("the result does not read back: %v", got.Err)
	}
}

func TestAnUnusableKMSKeyIsNamedAndLeavesBatchingOn(t *testing.T) {
	table := rig.Table(t)
	for code, message := range map[string]string{
		"AccessDeniedException": "KMS key access denied error: com.amazonaws.services.kms.model.AWSKMSException",
		"ValidationException":   "KMS key disabled error: com.amazonaws.services.kms.model.DisabledException",
	} {
		unusable := true
		client, requests := metered(t, func(string) bool { return unusable })
		requests.denial = fmt.Sprintf(`{"__type":"com.amazon.coral.service#%s","Message":%q}`, code, message)
		s := dynamostore.New(client, table, nil)
		writes, ids := claims(5)
		for _, reply := range []store.Reply{s.Put(t.Context(), writes)[4], s.Put(t.Context(), writes[:1])[0], s.Get(t.Context(), ids)[4]} {
			if !reply.Retryable() || !strings.Contains(reply.Err.Error(), "KMS key cannot be used") {
				t.Errorf("%s: got %v, want a passing error that names KMS", code, reply.Err)
			}
		}
		unusable = false
		mustApply(t, s, writes...)
		requests.want(t, map[string]int{"BatchExecuteStatement": 2, "PutItem": 1, "BatchGetItem": 1})
	}
}

func TestBatchingComesBackOnceThePolicyIsFixed(t *testing.T) {
	fixed := false
	client, requests := metered(t, func(op string) bool { return op == "BatchExecuteStatement" && !fixed })
	requests.denial = `{"__type":"#AccessDeniedException","Message":"User: role/uses-KMS is not authorized to perform: dynamodb:PartiQLInsert"}`
	s := dynamostore.New(client, rig.Table(t), &dynamostore.Options{Logger: slog.New(slog.DiscardHandler)})
	for range 22 {
		requests.take()
		writes, _ := claims(2)
		mustApply(t, s, writes...)
		fixed = true
	}
	requests.want(t, map[string]int{"BatchExecuteStatement": 1})
}
