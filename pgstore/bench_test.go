package pgstore_test

import (
	"context"
	"slices"
	"testing"

	"github.com/jackc/pgx/v5"

	"github.com/lambdaidem/toolkit/internal/rig"
	"github.com/lambdaidem/toolkit/internal/rig/storebench"
	"github.com/lambdaidem/toolkit/lambdaidem/store"
	"github.com/lambdaidem/toolkit/pgstore"
)

func BenchmarkStore(b *testing.B) {
	storebench.Run(b, func(b *testing.B) (store.Store, storebench.Bare) {
		db := open(b)
		db.exec(b, `CREATE TABLE bare (id text COLLATE "C" PRIMARY KEY, value bytea); ALTER TABLE bare ALTER value SET STORAGE EXTERNAL`)
		return db, storebench.Bare{
			Write: func(ids []string, value []byte) {
				db.exec(b, `INSERT INTO bare SELECT unnest($1::text[]), unnest($2::bytea[]) ON CONFLICT (id) DO UPDATE SET value = excluded.value`,
					ids, slices.Repeat([][]byte{value}, len(ids)))
			},
			Read: func(ids []string) {
				rows, _ := db.admin.Query(b.Context(), `SELECT value FROM bare WHERE id = ANY($1)`, ids)
				_, err := pgx.CollectRows(rows, pgx.RowTo[[]byte])
				rig.Must(b, err)
			},
		}
	})
}

func BenchmarkBulk(b *testing.B) {
	storebench.Bulk(b, func(b *testing.B) (store.Store, func(context.Context, int) error) {
		return open(b).Store, func(ctx context.Context, n int) error {
			tx, err := pgstore.Tx(ctx)
			if err == nil {
				_, err = tx.Exec(ctx, "INSERT INTO ledger SELECT generate_series(1, $1)::text", n)
			}
			return err
		}
	})
}
