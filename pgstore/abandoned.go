package pgstore

import (
	"context"
	"fmt"
	"math"
	"slices"
	"strings"
	"time"

	"github.com/lambdaidem/toolkit/internal/protocol"
	"github.com/lambdaidem/toolkit/lambdaidem/store"
)

// An owner that is frozen or cut off keeps its transaction open, and its row
// locks with it. Two things end it: whoever takes over one of its claims, and
// the server, once it has been idle for longer than its handler may run.

const (
	// tag and the owner are a transaction's application_name.
	tag = "lambdaidem "
	// idleMargin leaves a handler that runs to its deadline the time to commit.
	idleMargin = 5 * time.Second
)

// beginSQL has no query, so the handler may still set the isolation level.
func beginSQL(ctx context.Context) string {
	sql := "BEGIN; SET LOCAL application_name = '" + tag + strings.ReplaceAll(store.Owner(ctx), "'", "''") + "'"
	if deadline, ok := protocol.Deadline(ctx); ok {
		idle := max(time.Until(deadline), 0) + idleMargin
		sql += fmt.Sprintf("; SET LOCAL idle_in_transaction_session_timeout = %d", min(idle.Milliseconds(), math.MaxInt32))
	}
	return sql
}

const evictSQL = `
SELECT pg_terminate_backend(a.pid)
FROM unnest($1::text[], $2::text[], $3::bigint[]) AS w(id, owner, version),
LATERAL (SELECT FROM "inbox" WHERE id = w.id AND owner = w.owner AND version <= w.version AND state = 'running' LIMIT 1) claim,
pg_stat_activity a WHERE a.application_name = '` + tag + `' || w.owner`

// evict ends the transactions of the running owners that writes will replace. It
// goes first, so that a lost reply cannot leave one open. Should the owner renew
// its lease in between, its attempt fails and commits nothing.
func (s *Store) evict(ctx context.Context, writes []store.Write) {
	if !slices.ContainsFunc(writes, mayEvict) {
		return
	}
	writes = slices.DeleteFunc(slices.Clone(writes), func(w store.Write) bool { return !mayEvict(w) })
	conn, err := s.own.acquire(ctx)
	if err != nil {
		return
	}
	defer s.release(conn)
	// A role that may not end them can still take over, and then waits for the locks.
	_, _ = conn.Exec(ctx, s.sql(evictSQL),
		column(writes, func(w *store.Write) string { return w.Record.ID }),
		column(writes, func(w *store.Write) string { return w.Expect.Owner }),
		column(writes, func(w *store.Write) int64 { return w.Expect.Version }))
}

// mayEvict spares a plain retry the statement: a claim that replaces a running
// owner's is in doubt.
func mayEvict(w store.Write) bool {
	return w.Expect.Owner != "" && w.Expect.Owner != w.Record.Owner && (w.Record.InDoubt || w.Record.State != store.Running)
}
