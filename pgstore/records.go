package pgstore

import (
	"context"
	"slices"
	"time"

	"github.com/jackc/pgx/v5"

	"github.com/lambdaidem/toolkit/lambdaidem/store"
)

// Both statements answer with rows of an ID, whether its write was
// applied, and what is stored. Each argument is in a subquery, which hides its
// length: the planner would otherwise plan every call anew.
const getSQL = `
SELECT w.id, false, old.owner, old.version, old.record
FROM unnest((SELECT $1::text[])) AS w(id),
LATERAL (SELECT * FROM "inbox" WHERE id = w.id LIMIT 1) old`

// putSQL judges each fence on the statement's snapshot, so that a duplicate takes
// no lock and writes nothing. A write that passes is judged again by the primary
// key or under the row's lock; if it loses there, it gets no row.
//
// Batches cannot deadlock. Each inserts in the order of the IDs and then locks in
// that order, and an insert holds nothing that a lock would wait for. The update
// is an upsert of a locked row, as a join might be planned as a scan of the table.
const putSQL = `
WITH batch AS (
	SELECT w.*, old.owner AS old_owner, old.version AS old_version, old.record AS old_record,
		coalesce(old.owner = w.fence_owner AND old.version <= w.fence_version, w.fence_owner = '') AS admitted
	FROM unnest((SELECT $1::text[]), (SELECT $2::text[]), (SELECT $3::bigint[]), (SELECT $4::text[]),
		(SELECT $5::timestamptz[]), (SELECT $6::bytea[]), (SELECT $7::text[]), (SELECT $8::bigint[]))
		AS w(id, owner, version, state, expires_at, record, fence_owner, fence_version)
	LEFT JOIN LATERAL (SELECT * FROM "inbox" WHERE id = w.id LIMIT 1) old ON true
	ORDER BY w.id COLLATE "C"
), inserted AS (
	INSERT INTO "inbox" (id, owner, version, state, expires_at, record)
	SELECT id, owner, version, state, expires_at, record FROM batch WHERE admitted AND fence_owner = ''
	ON CONFLICT (id) DO NOTHING
	RETURNING id
), updated AS (
	INSERT INTO "inbox" (id, owner, version, state, expires_at, record)
	SELECT id, owner, version, state, expires_at, record FROM batch w,
	LATERAL (SELECT FROM "inbox" WHERE id = w.id AND owner = w.fence_owner AND version <= w.fence_version FOR UPDATE) locked
	WHERE admitted AND fence_owner <> ''
	ON CONFLICT (id) DO UPDATE SET (owner, version, state, expires_at, record) =
		(excluded.owner, excluded.version, excluded.state, excluded.expires_at, excluded.record)
	RETURNING id
)
SELECT id, true, NULL, NULL::bigint, NULL::bytea FROM inserted
UNION ALL SELECT id, true, NULL, NULL, NULL FROM updated
UNION ALL SELECT id, false, old_owner, old_version, old_record FROM batch WHERE NOT admitted`

// Get implements [store.Store] with one statement.
func (s *Store) Get(ctx context.Context, ids []string) []store.Reply {
	found, err := s.query(ctx, s.getSQL, ids)
	if err != nil {
		return slices.Repeat([]store.Reply{{Err: err}}, len(ids))
	}
	replies := make([]store.Reply, len(ids))
	for i, id := range ids {
		replies[i] = found[id]
	}
	return replies
}

// Put implements [store.Store] with one statement, and one more to read what
// stood in the way of any write that lost a race while the first ran. A takeover
// first ends the transaction of the owner that it replaces.
func (s *Store) Put(ctx context.Context, writes []store.Write) []store.Reply {
	s.evict(ctx, writes)
	found, err := s.query(ctx, s.putSQL, columns(writes)...)
	if err != nil {
		return slices.Repeat([]store.Reply{{Err: err}}, len(writes))
	}
	replies := make([]store.Reply, len(writes))
	var raced []string
	var at []int
	for i := range writes {
		var settled bool
		if replies[i], settled = found[writes[i].Record.ID]; !settled {
			raced, at = append(raced, writes[i].Record.ID), append(at, i)
		}
	}
	if len(raced) > 0 {
		for i, reply := range s.Get(ctx, raced) {
			replies[at[i]] = reply
		}
	}
	return replies
}

// columns returns the arguments of putSQL.
func columns(writes []store.Write) []any {
	return []any{
		column(writes, func(w *store.Write) string { return w.Record.ID }),
		column(writes, func(w *store.Write) string { return w.Record.Owner }),
		column(writes, func(w *store.Write) int64 { return w.Record.Version }),
		column(writes, func(w *store.Write) string { return w.Record.State.String() }),
		column(writes, func(w *store.Write) time.Time { return w.Record.ExpiresAt }),
		column(writes, func(w *store.Write) []byte { return w.Record.Append(nil) }),
		column(writes, func(w *store.Write) string { return w.Expect.Owner }),
		column(writes, func(w *store.Write) int64 { return w.Expect.Version }),
	}
}

func column[T any](writes []store.Write, field func(*store.Write) T) []T {
	values := make([]T, len(writes))
	for i := range writes {
		values[i] = field(&writes[i])
	}
	return values
}

// query returns a statement's replies by ID. They count only if all went well,
// since the rows arrive before the commit.
func (s *Store) query(ctx context.Context, sql string, args ...any) (map[string]store.Reply, error) {
	var (
		id      string
		applied bool
		owner   *string
		version *int64
		stored  []byte
	)
	replies := map[string]store.Reply{}
	conn, err := s.own.acquire(ctx)
	if err != nil {
		return nil, s.explain(err)
	}
	defer s.release(conn)
	rows, _ := conn.Query(ctx, sql, args...) // rows holds the error
	_, err = pgx.ForEachRow(rows, []any{&id, &applied, &owner, &version, &stored}, func() error {
		reply := store.Reply{Applied: applied}
		if owner != nil && version != nil {
			reply.Record, reply.Err = decode(id, store.Fence{Owner: *owner, Version: *version}, stored)
		}
		replies[id] = reply
		return nil
	})
	return replies, s.explain(err)
}

func decode(id string, columns store.Fence, stored []byte) (*store.Record, error) {
	r, err := store.Decode(id, stored)
	if err == nil {
		err = r.Matches(columns)
	}
	if err != nil {
		return nil, err
	}
	return r, nil
}
