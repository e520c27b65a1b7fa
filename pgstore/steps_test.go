package pgstore_test

import (
	"context"
	"errors"
	"testing"

	"github.com/jackc/pgx/v5"

	"github.com/lambdaidem/toolkit/internal/rig"
	"github.com/lambdaidem/toolkit/lambdaidem"
	"github.com/lambdaidem/toolkit/lambdaidem/store"
)

func TestATransactionFromBeforeAStepTakesNothingInsideIt(t *testing.T) {
	db := open(t)
	err := book(t.Context(), guard(t, db, lambdaidem.Config{}), "k", func(ctx context.Context, tx pgx.Tx) error {
		savepoint, err := tx.Begin(ctx)
		rig.Must(t, err)
		_, err = lambdaidem.Step(ctx, "step", func(ctx context.Context) (int, error) {
			for _, tx := range []pgx.Tx{tx, savepoint} {
				errs := map[string]error{"Exec": run(ctx, tx, "SELECT 1"), "QueryRow": tx.QueryRow(ctx, "SELECT 1").Scan(nil), "SendBatch": tx.SendBatch(ctx, &pgx.Batch{}).Close()}
				rows, _ := tx.Query(ctx, "SELECT 1")
				_, errs["Query"] = pgx.CollectRows(rows, pgx.RowTo[int])
				_, errs["CopyFrom"] = tx.CopyFrom(ctx, pgx.Identifier{"t"}, []string{"c"}, pgx.CopyFromRows(nil))
				_, errs["Begin"] = tx.Begin(ctx)
				for method, err := range errs {
					if !errors.Is(err, store.ErrInStep) {
						t.Errorf("%s: got %v", method, err)
					}
				}
			}
			return 0, nil
		})
		rig.Must(t, errors.Join(err, run(ctx, savepoint, "SELECT 1"), savepoint.Commit(ctx)))
		return nil
	})
	if !errors.Is(err, store.ErrInStep) {
		t.Errorf("a handler that ignored the refusals gave %v", err)
	}
	db.wantLedger(t, "")
}
