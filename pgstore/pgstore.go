// Package pgstore keeps a guard's records in PostgreSQL 14 or later, and gives a
// handler the transaction that also completes its record (see [Tx]).
//
// A record is as durable as any commit, so leave synchronous_commit on. The schema turns
// off compression, whose default method is slow.
//
// Make the table with [Store.CreateTable], or put [Store.Schema] in a migration.
// The role needs SELECT, INSERT and UPDATE on it. PostgreSQL expires nothing by
// itself, so call [Store.Purge] on a schedule; that needs DELETE.
package pgstore

import (
	"cmp"
	"context"
	"slices"
	"strings"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgxpool"
)

// Options sets up a Store. Nil means all the defaults.
type Options struct {
	// Schema is the table's schema. The default is to follow the search_path.
	Schema string
	// MaxConns is the most connections that the store opens for itself, besides
	// the pool's. The default is 4; one call at a time needs only one.
	MaxConns int32
}

// Store is a store on one PostgreSQL table. It is safe for concurrent use.
type Store struct {
	pool  livePool // the caller's: for handlers' transactions and for upkeep
	own   livePool // for records
	table string   // quoted

	getSQL, putSQL string
}

// maxName is the length at which PostgreSQL cuts a name short.
const maxName = 63

// New returns a store on table, which is one name, taken letter for letter.
//
// [Tx] draws on pool. Records are read and written on connections of the store's
// own, opened on demand with the pool's settings, so that handlers which hold
// all of the pool cannot hold up a claim, a step or the renewal of a lease.
// [Store.Close] closes those.
//
// New makes no request, so a missing table or permission shows in the first
// call, as an error that names the fix. It panics on a nil pool, a negative
// MaxConns, or a name that PostgreSQL cannot hold.
func New(pool *pgxpool.Pool, table string, o *Options) *Store {
	o = cmp.Or(o, &Options{})
	if pool == nil || table == "" {
		panic("pgstore.New: it needs a pool and a table name")
	}
	name := pgx.Identifier{table}
	if o.Schema != "" {
		name = pgx.Identifier{o.Schema, table}
	}
	if slices.ContainsFunc(name, func(n string) bool { return len(n) > maxName || strings.Contains(n, "\x00") }) {
		panic("pgstore.New: the name of a table or a schema has at most 63 bytes, and no NUL")
	}
	config := pool.Config()
	config.MaxConns, config.MinConns, config.MinIdleConns = cmp.Or(o.MaxConns, 4), 0, 0
	own, err := pgxpool.NewWithConfig(context.Background(), config)
	if err != nil {
		panic("pgstore.New: Options.MaxConns: " + err.Error())
	}
	s := &Store{pool: livePool{Pool: pool}, own: livePool{Pool: own}, table: name.Sanitize()}
	s.getSQL, s.putSQL = s.sql(getSQL), s.sql(putSQL)
	return s
}

// Close closes the store's own connections, and leaves the pool open.
func (s *Store) Close() { s.own.Close() }

// release gives back one of the store's own connections. If it has broken, so may
// all the others have.
func (s *Store) release(conn *pgxpool.Conn) {
	if conn.Conn().IsClosed() {
		s.own.distrust()
		s.pool.distrust()
	}
	s.own.release(conn)
}

// sql puts the store's table in a statement.
func (s *Store) sql(statement string) string {
	return strings.ReplaceAll(statement, `"inbox"`, s.table)
}
