package pgstore_test

import (
	"context"
	"errors"
	"fmt"
	"net/url"
	"sync"
	"testing"
	"time"

	"github.com/aws/aws-lambda-go/lambdacontext"
	"github.com/jackc/pgx/v5"

	"github.com/lambdaidem/toolkit/internal/rig"
	"github.com/lambdaidem/toolkit/internal/rig/faultproxy"
	"github.com/lambdaidem/toolkit/lambdaidem"
	"github.com/lambdaidem/toolkit/pgstore"
)

// overLink returns a store on db's table, whose connections the link can silence.
func (db *database) overLink(t *testing.T, conns int32) (*pgstore.Store, *faultproxy.Link) {
	address, err := url.Parse(rig.Need(t, "DATABASE_URL"))
	rig.Must(t, err)
	link := faultproxy.StartLink(t, address.Host)
	address.Host = link.Addr
	pool := connect(t, address.String(), poolOf(conns), setting("search_path", db.schema))
	return newStore(t, pool, "inbox", nil), link
}

func invocation(t *testing.T, timeout time.Duration) context.Context {
	ctx, cancel := context.WithTimeout(lambdacontext.NewContext(t.Context(), &lambdacontext.LambdaContext{}), timeout)
	t.Cleanup(cancel)
	return ctx
}

func TestTheFirstInvocationSucceedsWithEveryPooledConnectionDead(t *testing.T) {
	const workers = 10
	for name, frozenFor := range map[string]time.Duration{"at once": 0, "after a while": 1100 * time.Millisecond} {
		t.Run(name, func(t *testing.T) {
			db := open(t)
			s, link := db.overLink(t, workers)
			g := guard(t, s, lambdaidem.Config{})
			// Each worker keeps its connection until all have one.
			invoke := func(ctx context.Context, prefix string) {
				var all, holding sync.WaitGroup
				holding.Add(workers)
				for i := range workers {
					all.Go(func() {
						arrive := sync.OnceFunc(holding.Done)
						defer arrive()
						if err := book(ctx, g, fmt.Sprint(prefix, i), func(context.Context, pgx.Tx) error { arrive(); holding.Wait(); return nil }); err != nil {
							t.Error(err)
						}
					})
				}
				all.Wait()
			}
			invoke(t.Context(), "warm")
			link.Silence()
			time.Sleep(frozenFor)
			invoke(invocation(t, 3*time.Second), "thawed")
			db.want(t, "SELECT count(*)::text FROM ledger", fmt.Sprint(2*workers))
		})
	}
}

const lockLedger = "LOCK TABLE ledger"

func TestTheLocksOfAFrozenOwnerEndWithItsClaim(t *testing.T) {
	for name, replace := range map[string]func(context.Context, *lambdaidem.Guard) error{
		"taken over": func(context.Context, *lambdaidem.Guard) error { return nil },
		"forgotten":  func(ctx context.Context, g *lambdaidem.Guard) error { return g.Forget(ctx, "k") },
	} {
		t.Run(name, func(t *testing.T) {
			db := open(t)
			later := guard(t, db, lambdaidem.Config{Now: func() time.Time { return time.Now().Add(time.Hour) }})
			err := book(t.Context(), guard(t, db, lambdaidem.Config{}), "k", func(ctx context.Context, tx pgx.Tx) error {
				rig.Must(t, run(ctx, tx, lockLedger))
				other := invocation(t, 10*time.Second)
				rig.Must(t, errors.Join(replace(other, later), book(other, later, "k", nil)))
				return nil
			})
			if !errors.Is(err, lambdaidem.ErrLeaseLost) {
				t.Errorf("once it thaws, the owner gets %v, want ErrLeaseLost", err)
			}
			db.wantLedger(t, "k")
		})
	}
}

func TestTheLocksOfAFrozenOwnerEndSoonAfterItsDeadlineWithoutATakeover(t *testing.T) {
	t.Parallel()
	db := open(t)
	g := guard(t, db, lambdaidem.Config{})
	err := book(invocation(t, time.Second), g, "frozen", func(ctx context.Context, tx pgx.Tx) error {
		rig.Must(t, run(ctx, tx, lockLedger))
		rig.Must(t, book(invocation(t, 30*time.Second), g, "other", nil))
		return nil
	})
	if !errors.Is(err, lambdaidem.ErrStore) {
		t.Errorf("once it thaws, the owner gets %v, want ErrStore", err)
	}
	db.wantLedger(t, "other")
}

func TestALiveHandlerMayIdleInItsTransactionForManyLeases(t *testing.T) {
	t.Parallel()
	db := open(t)
	g := guard(t, db, lambdaidem.Config{Lease: 2 * time.Second})
	_, err := lambdaidem.Do(invocation(t, time.Minute), g, "k", nil, func(ctx context.Context) (int, error) {
		brief, cancel := context.WithTimeout(ctx, time.Second) // which is not the handler's deadline
		defer cancel()
		_, err := enter(brief, "k")
		time.Sleep(6500 * time.Millisecond)
		if err := book(t.Context(), g, "k", nil); !errors.Is(err, lambdaidem.ErrInProgress) {
			t.Errorf("a duplicate got %v", err)
		}
		return 0, err
	})
	rig.Must(t, err)
	db.wantLedger(t, "k")
}

func TestAHandlerMaySetItsIsolationLevelAndLeavesTheSessionAsItWas(t *testing.T) {
	db := open(t, poolOf(1), setting("application_name", "shop"))
	_, err := lambdaidem.Do(invocation(t, time.Minute), guard(t, db, lambdaidem.Config{}), "k", nil, func(ctx context.Context) (int, error) {
		tx, err := pgstore.Tx(ctx)
		rig.Must(t, err)
		return 0, run(ctx, tx, "SET TRANSACTION ISOLATION LEVEL SERIALIZABLE")
	})
	rig.Must(t, err)
	(&database{admin: db.pool}).want(t, "SELECT current_setting(name) FROM unnest('{application_name,idle_in_transaction_session_timeout}'::text[]) name", "shop 0")
}
