package pgstore

import (
	"context"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgconn"

	"github.com/lambdaidem/toolkit/lambdaidem/store"
)

// outsideSteps is a transaction, or a savepoint, that takes no statement while a
// step runs. A handler may have obtained it before the step began.
type outsideSteps struct {
	pgx.Tx
	attempt context.Context
}

// refuses passes a refusal through [store.Stage], so that it fails the attempt
// even if the handler ignores it.
func (t outsideSteps) refuses() bool {
	return store.InStep(t.attempt) &&
		store.Stage(t.attempt, func(store.Committer, store.Effects) (store.Effects, error) { return nil, store.ErrInStep }) != nil
}

func (t outsideSteps) Begin(ctx context.Context) (pgx.Tx, error) {
	if t.refuses() {
		return nil, store.ErrInStep
	}
	savepoint, err := t.Tx.Begin(ctx)
	if err != nil {
		return nil, err
	}
	return outsideSteps{savepoint, t.attempt}, nil
}

func (t outsideSteps) Exec(ctx context.Context, sql string, args ...any) (pgconn.CommandTag, error) {
	if t.refuses() {
		return pgconn.CommandTag{}, store.ErrInStep
	}
	return t.Tx.Exec(ctx, sql, args...)
}

func (t outsideSteps) CopyFrom(ctx context.Context, table pgx.Identifier, columns []string, rows pgx.CopyFromSource) (int64, error) {
	if t.refuses() {
		return 0, store.ErrInStep
	}
	return t.Tx.CopyFrom(ctx, table, columns, rows)
}

func (t outsideSteps) Query(ctx context.Context, sql string, args ...any) (pgx.Rows, error) {
	if t.refuses() {
		return refusedBatch{}.Query()
	}
	return t.Tx.Query(ctx, sql, args...)
}

func (t outsideSteps) QueryRow(ctx context.Context, sql string, args ...any) pgx.Row {
	if t.refuses() {
		return refusedRows{}
	}
	return t.Tx.QueryRow(ctx, sql, args...)
}

func (t outsideSteps) SendBatch(ctx context.Context, batch *pgx.Batch) pgx.BatchResults {
	if t.refuses() {
		return refusedBatch{}
	}
	return t.Tx.SendBatch(ctx, batch)
}

// pgx's callers may look for an error only in the rows or results that they get.
type (
	refusedBatch struct{}
	refusedRows  struct{ pgx.Rows } // the other methods are for after Next
)

func (refusedBatch) Exec() (pgconn.CommandTag, error) { return pgconn.CommandTag{}, store.ErrInStep }
func (refusedBatch) Query() (pgx.Rows, error)         { return refusedRows{}, store.ErrInStep }
func (refusedBatch) QueryRow() pgx.Row                { return refusedRows{} }
func (refusedBatch) Tx() pgx.Tx                       { return nil }
func (refusedBatch) Close() error                     { return store.ErrInStep }

func (refusedRows) Next() bool                                   { return false }
func (refusedRows) Scan(...any) error                            { return store.ErrInStep }
func (refusedRows) Err() error                                   { return store.ErrInStep }
func (refusedRows) Close()                                       {}
func (refusedRows) CommandTag() pgconn.CommandTag                { return pgconn.CommandTag{} }
func (refusedRows) FieldDescriptions() []pgconn.FieldDescription { return nil }
