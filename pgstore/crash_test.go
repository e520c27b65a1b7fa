//go:build unix

package pgstore_test

import (
	"context"
	"flag"
	"fmt"
	"maps"
	"net"
	"net/url"
	"os"
	"os/exec"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"github.com/jackc/pgx/v5"

	"github.com/lambdaidem/toolkit/internal/rig"
	"github.com/lambdaidem/toolkit/internal/rig/crash"
	"github.com/lambdaidem/toolkit/internal/rig/orders"
	"github.com/lambdaidem/toolkit/internal/rig/rie"
	"github.com/lambdaidem/toolkit/internal/rig/stack"
	"github.com/lambdaidem/toolkit/lambdaidem"
)

var full = flag.Bool("full", false, "give the SIGKILL run 2,000 orders")

func TestSIGKILLLeavesTheStockExact(t *testing.T) {
	t.Parallel()
	db, distinct := killRun(t, false)
	db.want(t, "SELECT state || ' ' || count(*) FROM inbox GROUP BY state", fmt.Sprint("completed ", distinct))
}

func TestSIGKILLLeavesBulkTotalsExact(t *testing.T) {
	t.Parallel()
	db, distinct := killRun(t, true)
	db.want(t, "SELECT count(*)::text FROM inbox WHERE state <> 'receipt'", fmt.Sprint(distinct))
}

// killRun checks that what was sold is what was ordered, and returns the number of orders.
func killRun(t *testing.T, bulk bool) (*database, int) {
	distinct, kills := 120, 6
	if *full {
		distinct, kills = 2000, 100
	}
	db := open(t)
	db.exec(t, "CREATE TABLE sold (sku text PRIMARY KEY, units int)")
	database, err := url.Parse(rig.Need(t, "DATABASE_URL"))
	rig.Must(t, err)
	database.RawQuery = "sslmode=disable&search_path=" + db.schema

	s, load := stack.Deploy(t, crash.Template(t)), orders.New(distinct, distinct*3/10)
	s.Publish("OrdersTopic", load.Messages...)
	kills = crash.Run(t, crash.Plan{
		Function: rie.Config{
			Binary: rie.Build(t, "pgstore/testdata/consumer"), Env: []string{"DATABASE_URL=" + database.String(), fmt.Sprint("BULK=", bulk)}, Timeout: 4 * time.Second,
		},
		Mapping: s.Mapping("OrdersFunction"), Database: "DATABASE_URL", Processes: 4, Kills: kills, Bulk: bulk,
		Effect: "commit\x00", // the business write takes effect here, not when it is sent
	})
	t.Logf("%d messages of %d orders, %d kills", len(load.Messages), distinct, kills)

	var want []string
	for _, sku := range slices.Sorted(maps.Keys(load.Units)) {
		want = append(want, fmt.Sprint(sku, "=", load.Units[sku]))
	}
	db.want(t, "SELECT sku || '=' || units FROM sold ORDER BY sku", strings.Join(want, " "))
	return db, distinct
}

// Eight workers each deliver a key until it is acknowledged, and never again,
// while the server is crashed three times.
func TestRestartLosesNoAcknowledgedWork(t *testing.T) {
	t.Parallel()
	address, restart := startServer(t)
	db := openAt(t, address)
	g := guard(t, db, lambdaidem.Config{Lease: time.Second})

	var keys, acknowledged atomic.Int64
	var stop atomic.Bool
	var workers sync.WaitGroup
	for range 8 {
		workers.Go(func() {
			for !stop.Load() && t.Context().Err() == nil {
				key := fmt.Sprint(keys.Add(1))
				for book(t.Context(), g, key, nil) != nil && t.Context().Err() == nil {
					time.Sleep(10 * time.Millisecond)
				}
				acknowledged.Add(1)
			}
		})
	}
	for round := range 4 {
		if round > 0 {
			restart()
		}
		goal := acknowledged.Load() + 100
		eventually(t, "work goes on", func() bool { return acknowledged.Load() >= goal })
	}
	stop.Store(true)
	workers.Wait()

	for key := range keys.Load() {
		rig.Must(t, book(t.Context(), g, fmt.Sprint(key+1), func(context.Context, pgx.Tx) error { return fmt.Errorf("%d ran again", key+1) }))
	}
	db.admin.Reset()
	db.want(t, "SELECT count(*) || ' ' || count(DISTINCT entry) FROM ledger", fmt.Sprint(keys.Load(), keys.Load()))
	t.Logf("%d keys", keys.Load())
}

// startServer starts a server for one test. restart stops it without a
// checkpoint, so that it comes back through crash recovery.
func startServer(t *testing.T) (url string, restart func()) {
	dir, err := os.MkdirTemp("", "pgstore") // the parent of t.TempDir is closed to other users
	rig.Must(t, err)
	t.Cleanup(func() { os.RemoveAll(dir) })
	command := func(program string, args ...string) *exec.Cmd {
		cmd := exec.Command(rig.Program(t, program), args...)
		cmd.Dir = dir
		if os.Geteuid() == 0 { // PostgreSQL refuses root
			rig.Must(t, os.Chown(dir, 65534, 65534))
			cmd.SysProcAttr = &syscall.SysProcAttr{Credential: &syscall.Credential{Uid: 65534, Gid: 65534}}
		}
		return cmd
	}
	if out, err := command("initdb", "-D", dir, "-U", "postgres", "--auth=trust", "--encoding=UTF8", "--no-locale", "--no-sync").CombinedOutput(); err != nil {
		t.Fatalf("initdb: %v\n%s", err, out)
	}
	addr := rig.FreeAddr(t)
	host, port, _ := net.SplitHostPort(addr)
	url = "postgres://postgres@" + addr + "/postgres?sslmode=disable"

	var server *exec.Cmd
	start := func() {
		server = command("postgres", "-D", dir, "-h", host, "-p", port, "-k", "")
		rig.Must(t, server.Start())
		eventually(t, "the server answers", func() bool {
			conn, err := pgx.Connect(t.Context(), url)
			return err == nil && conn.Close(t.Context()) == nil
		})
	}
	stop := func() {
		_ = server.Process.Signal(syscall.SIGQUIT)
		_ = server.Wait()
	}
	start()
	t.Cleanup(stop)
	return url, func() { stop(); start() }
}
