package dynamostore_test

import (
	"context"
	"errors"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/aws/aws-lambda-go/events"

	"github.com/lambdaidem/toolkit/dynamostore"
	"github.com/lambdaidem/toolkit/internal/rig/faultproxy"
	"github.com/lambdaidem/toolkit/lambdaidem"
)

func TestClaimThatMeetsACommitGetsItsAnswer(t *testing.T) {
	committing := make(chan struct{})
	announce := sync.OnceFunc(func() { close(committing) })
	c := newWireTable(t).newCase(t, func(r faultproxy.Request) faultproxy.Fault {
		if r.Op == "TransactWriteItems" {
			announce()
		}
		return faultproxy.None
	})
	c.proxy.HoldTransactions(time.Second)
	handler := func(ctx context.Context) ([]byte, error) {
		c.ran("handler")
		return wireAnswer, dynamostore.Stage(ctx, c.increment(nil))
	}
	var first sync.WaitGroup
	first.Go(func() {
		defer announce()
		c.wantDo(c.faulty, wireAnswer, nil, handler)
	})

	<-committing
	duplicate := c.instance()
	answer, err := lambdaidem.Do(t.Context(), duplicate, "k", nil, handler)
	for until := time.Now().Add(time.Minute); errors.Is(err, lambdaidem.ErrInProgress) && time.Now().Before(until); { // it overtook the transaction inside the proxy
		answer, err = lambdaidem.Do(t.Context(), duplicate, "k", nil, handler)
	}
	first.Wait()
	if err != nil || string(answer) != string(wireAnswer) {
		t.Errorf("the duplicate got %q, %v", answer, err)
	}
	if c.count(faultproxy.WriteConflict) == 0 {
		t.Error("the claim never met the transaction")
	}
	c.wantRuns(map[string]int{"handler": 1})
	c.wantCounter(1)
}

// stageToOneItem has each of some instances work through a batch that all adds to one counter, and
// returns how many transactions met another.
func stageToOneItem(t *testing.T, instances, workers, each int) (conflicts int) {
	c := newWireTable(t).newCase(t, nil)
	c.proxy.HoldTransactions(5 * time.Millisecond)
	var all sync.WaitGroup
	for n := range instances {
		g := c.instance()
		all.Go(func() {
			c.wantFailed(g, workers, wireBatch(n*each, each), func(ctx context.Context, _ events.SQSMessage) error {
				return dynamostore.Stage(ctx, c.increment(nil))
			})
		})
	}
	all.Wait()
	c.wantCounter(instances * each)
	conflicts = c.count(faultproxy.CancelledByConflict)
	t.Logf("%d commits, %d conflicts", instances*each, conflicts)
	return conflicts
}

func TestWorkersStagingToOneItemTakeTurns(t *testing.T) {
	if conflicts := stageToOneItem(t, 1, 10, 50); conflicts > 0 {
		t.Errorf("%d transactions of one store cancelled each other", conflicts)
	}
}

func TestInstancesStagingToOneItemAllGetThrough(t *testing.T) {
	if stageToOneItem(t, 2, 10, 50) == 0 {
		t.Error("no two transactions met")
	}
}

// A first try has a second. Here the last worker's turn comes after more than that.
func TestTheWaitForATurnDoesNotCountAgainstATry(t *testing.T) {
	c := newWireTable(t).newCase(t, nil)
	c.proxy.HoldTransactions(12 * time.Millisecond)
	// Outside Lambda a commit may outlast the deadline, so a busy machine changes nothing.
	ctx, cancel := context.WithTimeout(t.Context(), 3*time.Second)
	defer cancel()
	var started atomic.Int64
	g, commits := c.watchCommits()
	_, err := lambdaidem.SQS(g, func(ctx context.Context, _ events.SQSMessage) error {
		started.Add(1)
		return dynamostore.Stage(ctx, c.increment(nil))
	}, &lambdaidem.SQSOptions{Concurrency: 100, ReportBatchItemFailures: true})(ctx, events.SQSEvent{Records: wireBatch(0, 100)})
	if err := errors.Join(err, commits.err); err != nil || started.Load() == 0 {
		t.Errorf("want each of %d workers to commit at its first try, got %.300v", started.Load(), err)
	}
	c.wantCounter(int(started.Load()))
}
