package pgstore_test

import (
	"context"
	"errors"
	"fmt"
	"runtime"
	"testing"
	"time"

	"github.com/aws/aws-lambda-go/events"
	"github.com/jackc/pgx/v5"

	"github.com/lambdaidem/toolkit/internal/rig"
	"github.com/lambdaidem/toolkit/lambdaidem"
	"github.com/lambdaidem/toolkit/lambdaidem/idemtest"
	"github.com/lambdaidem/toolkit/pgstore"
)

// bookAll guards a bulk handler that enters its keys in the ledger, and then runs some SQL and the rest.
func bookAll(ctx context.Context, g *lambdaidem.Guard, keys []string, sql string, rest func() error) []error {
	var messages []lambdaidem.Message[string]
	for _, key := range keys {
		messages = append(messages, lambdaidem.Message[string]{Record: key, Key: key})
	}
	return lambdaidem.Bulk(g, func(ctx context.Context, entries []*lambdaidem.Entry[string]) error {
		var keys []string
		for _, e := range entries {
			keys = append(keys, e.Record)
		}
		tx, err := pgstore.Tx(ctx)
		if err == nil {
			_, err = tx.Exec(ctx, "INSERT INTO ledger SELECT unnest($1::text[])", keys)
		}
		if err == nil && rest != nil {
			err = errors.Join(run(ctx, tx, sql), rest())
		}
		return err
	}, nil)(ctx, messages)
}

// bookOne is book as a handler of one record, on the same keys as bookAll.
func bookOne(ctx context.Context, g *lambdaidem.Guard, key string) error {
	return lambdaidem.Batch(g, func(ctx context.Context, key string) error {
		_, err := enter(ctx, key)
		return err
	}, nil)(ctx, []lambdaidem.Message[string]{{Record: key, Key: key}})[0]
}

func wantAll(t *testing.T, errs []error, want error) {
	t.Helper()
	for i, err := range errs {
		if !errors.Is(err, want) {
			t.Errorf("message %d got %v, want %v", i, err, want)
			return
		}
	}
}

// A row's xmin names the transaction that wrote it.
func TestEachBulkCallIsOneTransaction(t *testing.T) {
	db := open(t)
	keys := make([]string, 10_000)
	for i := range keys {
		keys[i] = fmt.Sprint(i)
	}
	for range 2 {
		wantAll(t, bookAll(t.Context(), guard(t, db, lambdaidem.Config{}), keys, "", nil), nil)
		db.want(t, `SELECT count(DISTINCT entry) || ' of ' || count(*) || ' rows in ' || count(DISTINCT xmin::text) FROM ledger`, "10000 of 10000 rows in 10")
		db.want(t, `SELECT count(*) || ' receipts commit with the rows' FROM inbox WHERE state = 'receipt' AND xmin::text IN (SELECT xmin::text FROM ledger)`,
			"10 receipts commit with the rows")
		db.want(t, `SELECT count(*) || ' claims in ' || count(DISTINCT xmin::text) FROM inbox WHERE state <> 'receipt'`, "10000 claims in 10")
	}
}

func TestTheLocksOfAFrozenBulkCallEndWithAnyOfItsClaims(t *testing.T) {
	keys := []string{"a", "b", "c"}
	for name, replace := range map[string]func(context.Context, *lambdaidem.Guard) error{
		"taken over in bulk": func(context.Context, *lambdaidem.Guard) error { return nil },
		"one taken over":     func(ctx context.Context, g *lambdaidem.Guard) error { return bookOne(ctx, g, "b") },
		"one forgotten": func(ctx context.Context, g *lambdaidem.Guard) error {
			return errors.Join(g.Forget(ctx, "b"), bookOne(ctx, g, "b"))
		},
	} {
		for _, history := range []string{"new", "released before"} {
			t.Run(name+", "+history, func(t *testing.T) {
				db := open(t)
				g := guard(t, db, lambdaidem.Config{})
				if boom := errors.New("boom"); history != "new" {
					wantAll(t, bookAll(t.Context(), g, keys, "SELECT", func() error { return boom }), boom)
				}
				later := guard(t, db, lambdaidem.Config{Now: func() time.Time { return time.Now().Add(time.Hour) }})
				thawed := bookAll(t.Context(), g, keys, lockLedger, func() error {
					other := invocation(t, 10*time.Second)
					rig.Must(t, replace(other, later))
					wantAll(t, bookAll(other, later, keys, "", nil), nil)
					return nil
				})
				wantAll(t, thawed, lambdaidem.ErrLeaseLost)
				db.wantLedger(t, "a b c")
			})
		}
	}
}

func TestTheLocksOfAFrozenBulkCallEndSoonAfterItsDeadlineWithoutATakeover(t *testing.T) {
	t.Parallel()
	db := open(t)
	g := guard(t, db, lambdaidem.Config{})
	thawed := bookAll(invocation(t, time.Second), g, []string{"a", "b"}, lockLedger, func() error {
		rig.Must(t, book(invocation(t, 30*time.Second), g, "other", nil))
		return nil
	})
	for i, err := range thawed {
		if err == nil {
			t.Errorf("message %d is acknowledged, though its transaction was ended", i)
		}
	}
	db.wantLedger(t, "other")
}

func TestABulkHandlerWhoseGoroutineExitsLeavesNoTransaction(t *testing.T) {
	db, done := open(t), make(chan struct{})
	g := guard(t, db, lambdaidem.Config{})
	go func() {
		defer close(done)
		bookAll(t.Context(), g, []string{"a", "b"}, "SELECT 1", func() error { runtime.Goexit(); return nil })
	}()
	<-done
	if n := db.pool.Stat().AcquiredConns(); n > 0 {
		t.Fatalf("%d connection is still in its transaction", n)
	}
	db.wantLedger(t, "")
}

func loadRows(ctx context.Context, entries []*lambdaidem.Entry[events.SQSMessage]) error {
	tx, err := pgstore.Tx(ctx)
	if err != nil {
		return err
	}
	rows := make([][]any, len(entries))
	for i, e := range entries {
		rows[i] = []any{string(e.Payload)}
	}
	_, err = tx.CopyFrom(ctx, pgx.Identifier{"ledger"}, []string{"entry"}, pgx.CopyFromRows(rows))
	return err
}

func TestABulkLoadCopiesEachRowOnceAndFindsTheOneThatIsRefused(t *testing.T) {
	db := open(t)
	db.exec(t, `ALTER TABLE ledger ADD CHECK (entry <> '{"id": 77}')`)
	var bodies []string
	for id := range 500 {
		bodies = append(bodies, fmt.Sprintf(`{"id": %d}`, id))
	}
	guard := guard(t, db, lambdaidem.Config{})
	handler := lambdaidem.SQSBulk(guard, loadRows, &lambdaidem.SQSOptions{KeyFields: []string{"id"}})
	for range 3 {
		if _, err := handler(t.Context(), idemtest.SQSEvent(bodies...)); err == nil {
			t.Error("the batch was acknowledged with its bad row")
		}
	}
	db.want(t, "SELECT count(DISTINCT entry) || ' of ' || count(*) FROM ledger", "499 of 499")
}
