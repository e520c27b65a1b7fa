package pgstore

import (
	"context"
	"sync"
	"sync/atomic"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgxpool"
)

const (
	// trustFor is also how long pgxpool goes without a ping of its own.
	trustFor = time.Second
	// pingWait is how long an idle connection has to prove that it is alive.
	pingWait = 300 * time.Millisecond
)

// livePool hands out no connection that died silently while it was idle, as all
// may have after a thaw. pgxpool would try them one at a time, each for as long as
// the caller can wait, and then keep its place for 15 seconds.
type livePool struct {
	*pgxpool.Pool
	pinging sync.Mutex
	trusted atomic.Pointer[time.Time] // until when; nil if not at all
}

func (p *livePool) acquire(ctx context.Context) (*pgxpool.Conn, error) {
	p.pinging.Lock()
	if until := p.trusted.Load(); until == nil || time.Now().After(*until) {
		p.pingIdle(ctx)
	}
	p.pinging.Unlock()
	return p.Acquire(ctx)
}

func (p *livePool) pingIdle(ctx context.Context) {
	until := time.Now().Add(trustFor)
	limited, cancel := context.WithTimeout(ctx, pingWait)
	defer cancel()
	var pings sync.WaitGroup
	for _, conn := range p.AcquireAllIdle(ctx) {
		pings.Go(func() {
			_ = conn.Ping(limited) // a failure closes it
			p.release(conn)
		})
	}
	if pings.Wait(); ctx.Err() == nil {
		p.trusted.Store(&until)
	}
}

func (p *livePool) distrust() { p.trusted.Store(nil) }

// release frees a broken connection's place at once, while pgx winds it up.
func (p *livePool) release(conn *pgxpool.Conn) {
	if !conn.Conn().IsClosed() {
		conn.Release()
	} else if broken, hook := conn.Hijack(), p.Config().BeforeClose; hook != nil {
		hook(broken)
	}
}

func (p *livePool) begin(ctx context.Context, sql string) (pgx.Tx, error) {
	conn, err := p.acquire(ctx)
	if err != nil {
		return nil, err
	}
	tx, err := conn.BeginTx(ctx, pgx.TxOptions{BeginQuery: sql})
	if err != nil {
		p.release(conn)
		return nil, err
	}
	return pooledTx{tx, sync.OnceFunc(func() { p.release(conn) })}, nil
}

// pooledTx gives its connection back when it ends.
type pooledTx struct {
	pgx.Tx
	release func()
}

func (t pooledTx) Commit(ctx context.Context) error {
	defer t.release()
	return t.Tx.Commit(ctx)
}

func (t pooledTx) Rollback(ctx context.Context) error {
	defer t.release()
	return t.Tx.Rollback(ctx)
}
