package pgstore

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/jackc/pgx/v5"

	"github.com/lambdaidem/toolkit/lambdaidem/store"
)

// Tx returns the transaction that will complete the running handler's record, so
// that its writes and the record commit together or not at all. The first call of
// an attempt takes a connection from the pool, waiting for as long as ctx allows,
// and later calls return the same transaction. It is for one goroutine at a time.
//
// The guard ends it: with a commit if the handler succeeds, and otherwise, for a
// stored failure too, with a rollback. So the transaction's own Commit only
// returns an error, and after its Rollback, even a deferred one, the handler's
// success becomes an error. Code that wants to commit or roll back takes a
// savepoint from Begin.
//
// Never send COMMIT as SQL text, nor a step's statements through Conn: the store cannot
// stop either. Above READ COMMITTED, a step or a lease renewal after the first statement
// makes the commit fail, so run steps first and return within half a lease. A query on
// the pool, or Tx under a nested guard, needs a second connection, and waits on a full pool.
//
// Run all instances as one role. The transaction's application_name names the attempt's owner; leave it so. If
// the process freezes, whoever takes over the claim ends the transaction, and with
// it its locks. So does the server, once the transaction has been idle for 5
// seconds more than the handler had left when it began.
//
// If the commit fails or cannot be confirmed, the guarded call returns an error.
// A retry cannot repeat the writes, but after lambdaidem.ErrStore it is in
// doubt. Tx itself fails outside a guarded handler and on another kind of store.
// While a step runs, it fails and so does every statement: a retry would skip
// the step, and its writes would be lost.
func Tx(ctx context.Context) (pgx.Tx, error) {
	var t *transaction
	err := store.Stage(ctx, func(c store.Committer, effects store.Effects) (store.Effects, error) {
		if t, _ = effects.(*transaction); t != nil {
			return t, nil
		}
		s, ok := c.(interface { // a Store, or a type that embeds one
			begin(context.Context) (pgx.Tx, error)
		})
		if !ok {
			return nil, fmt.Errorf("this guard's store, a %T, has no PostgreSQL transaction", c)
		}
		tx, err := s.begin(ctx)
		if err != nil {
			return nil, fmt.Errorf("cannot begin a transaction: %w", err)
		}
		t = &transaction{Tx: outsideSteps{tx, ctx}}
		return t, nil
	})
	if err != nil {
		return nil, fmt.Errorf("pgstore: %w", err)
	}
	return t, nil
}

func (s *Store) begin(ctx context.Context) (pgx.Tx, error) { return s.pool.begin(ctx, beginSQL(ctx)) }

var (
	errCommit = errors.New("pgstore: the guard commits this transaction once the handler returns: " +
		"remove the call of Commit, or call it on a savepoint from Begin")
	errRolledBack = errors.New("pgstore: the handler rolled back its transaction, yet returned no error: " +
		"remove the call of Rollback, deferred or not, or call it on a savepoint from Begin")
	errAborted = errors.New("pgstore: a statement failed and aborted the transaction, yet the handler returned no error: " +
		"return that error, or run the statement in a savepoint from Begin")
	errBusy  = errors.New("pgstore: the handler returned while a query of its transaction was open: close its Rows or BatchResults")
	errEnded = errors.New("pgstore: the handler's own SQL ended the transaction, so its writes may have committed without the record: " +
		"remove COMMIT and ROLLBACK from it")
)

// transaction is both what the handler holds and the attempt's effects.
type transaction struct {
	pgx.Tx
	spent error // why it can no longer commit; nil until then
}

func (*transaction) Commit(context.Context) error { return errCommit }

// Rollback cannot tell a deferred call from one that is meant. Ignoring it would
// commit writes that the handler may have wanted undone.
func (t *transaction) Rollback(ctx context.Context) error {
	if t.spent == nil {
		t.spent = &store.RejectedError{Err: errRolledBack}
	}
	return t.Tx.Rollback(ctx)
}

// CommitsWithFailure serves [store.CommitsWithFailure]: a failure rolls back.
func (*transaction) CommitsWithFailure() bool { return false }

// Close implements [store.Effects]. If the rollback fails or takes too long, pgx
// drops the connection, which rolls back too.
func (t *transaction) Close(ctx context.Context) {
	ctx, cancel := context.WithTimeout(ctx, 250*time.Millisecond)
	defer cancel()
	_ = t.Rollback(ctx)
}

// Commit implements [store.Committer] for the transaction from [Tx]. Any other
// effects are a permanent error.
func (s *Store) Commit(ctx context.Context, w store.Write, e store.Effects) store.Reply {
	t, ok := e.(*transaction)
	if !ok {
		return store.Reply{Err: store.Permanent(fmt.Errorf("pgstore: cannot commit a %T", e))}
	}
	if w.Record.Answer.Failed {
		t.Close(ctx)
		return s.Put(ctx, []store.Write{w})[0]
	}
	if t.spent == nil {
		err := s.commit(ctx, w, t.Tx)
		if err == nil {
			t.spent = store.Permanent(pgx.ErrTxClosed)
			return store.Reply{Applied: true}
		}
		// The transaction cannot be sent again. If its COMMIT is still on the
		// way, the guard's release waits for it on the row's lock.
		t.spent = store.Permanent(err)
		t.Close(ctx)
	}
	// The fence comes first: after a lost reply, the record is our own completion.
	if reply := s.Get(ctx, []string{w.Record.ID})[0]; reply.Err != nil || !w.Expect.Admits(reply.Record) {
		return reply
	}
	return store.Reply{Err: t.spent}
}

// commit locks the record's row last, so that nothing holds it while waiting for
// the handler or for a deferred constraint. Should we vanish before the COMMIT,
// the timeout frees the row for the next owner.
func (s *Store) commit(ctx context.Context, w store.Write, tx pgx.Tx) error {
	switch conn := tx.Conn().PgConn(); {
	case conn.IsClosed():
		return errors.New("pgstore: the transaction's connection was lost before the commit")
	case conn.IsBusy():
		return &store.RejectedError{Err: errBusy}
	case conn.TxStatus() == 'E':
		return &store.RejectedError{Err: errAborted}
	case conn.TxStatus() == 'I':
		return errEnded
	}
	var batch pgx.Batch
	batch.Queue(`SET CONSTRAINTS ALL IMMEDIATE`)
	batch.Queue(`SET LOCAL idle_in_transaction_session_timeout = '3s'`)
	batch.Queue(s.putSQL, columns([]store.Write{w})...).QueryRow(func(row pgx.Row) error {
		var applied bool
		if err := row.Scan(nil, &applied, nil, nil, nil); err != nil || applied {
			return err
		}
		return pgx.ErrNoRows
	})
	err := tx.SendBatch(ctx, &batch).Close()
	if err == nil {
		err = tx.Commit(ctx)
	}
	switch code := errorCode(err); {
	case strings.HasPrefix(code, "23"):
		return &store.RejectedError{Err: fmt.Errorf("pgstore: %w: %w", store.ErrCondition, err)}
	case code == "40001" || code == "40P01":
		return &store.RejectedError{Err: fmt.Errorf("pgstore: the transaction conflicted with another "+
			"(above READ COMMITTED, its own steps and lease renewals count): %w", err)}
	case errors.Is(err, pgx.ErrNoRows):
		return errors.New("pgstore: the transaction does not see the record: if the handler changes search_path, set Options.Schema")
	}
	return s.explain(err)
}
