package localstack_test

import (
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"

	"github.com/lambdaidem/toolkit/internal/rig"
	"github.com/lambdaidem/toolkit/internal/rig/faultproxy"
	"github.com/lambdaidem/toolkit/internal/rig/provider"
	"github.com/lambdaidem/toolkit/internal/rig/rie"
	"github.com/lambdaidem/toolkit/internal/rig/sqstap"
	"github.com/lambdaidem/toolkit/internal/rig/stack"
)

// pipeline is the shop as template.yaml has it, and what its books should say so far.
type pipeline struct {
	*shop
	release  *rie.Function
	down     atomic.Bool // the store
	accounts map[string]provider.Account
	shipped  int
}

func TestOrdersGetThroughRefundsAnOutageAndABadRelease(t *testing.T) {
	t.Parallel()
	p := &pipeline{shop: newShop(t, stack.Load(t)), accounts: map[string]provider.Account{}}
	p.tap.Shorten(0) // no wait is sat through; the outage adds up those that were asked for
	store := faultproxy.Start(t, func(faultproxy.Request) faultproxy.Fault {
		if p.down.Load() {
			return faultproxy.ServerError
		}
		return faultproxy.None
	})
	config := p.function
	config.Env = append(slices.Clone(config.Env), "AWS_ENDPOINT_URL_DYNAMODB="+store.URL)
	p.release = rie.Start(t, config)
	p.restock("tea", 1000)

	for _, act := range []func(){p.anOrdinaryDay, p.anHoursOutage, p.aBadRelease} {
		began := time.Now()
		act()
		t.Logf("%d orders charged and %d units shipped, after %.1f s more", len(p.accounts), p.shipped, time.Since(began).Seconds())
	}
}

// place publishes n orders for one tea each, which should end charged and shipped.
func (p *pipeline) place(prefix string, n int) (bodies []string) {
	for i := range n {
		id := fmt.Sprint(prefix, i)
		bodies, p.accounts[id] = append(bodies, fmt.Sprintf(`{"id":%q,"sku":"tea","quantity":1}`, id)), charged
	}
	p.shipped += n
	p.Publish("OrdersTopic", bodies...)
	return bodies
}

// audit compares the provider's books and the stock, and takes the dead letters.
func (p *pipeline) audit(when string, shipped int, wantDead []string) {
	p.t.Helper()
	if diff := cmp.Diff(p.accounts, p.provider.Accounts()); diff != "" {
		p.t.Fatalf("%s, the provider's books (-want +got):\n%s", when, diff)
	}
	if sold := p.sold()["tea"]; sold != shipped {
		p.t.Fatalf("%s, stock fell by %d, want %d", when, sold, shipped)
	}
	if diff := cmp.Diff(slices.Sorted(slices.Values(wantDead)), slices.Sorted(slices.Values(p.deadLetters()))); diff != "" {
		p.t.Fatalf("%s, the dead letters (-want +got):\n%s", when, diff)
	}
}

func (p *pipeline) anOrdinaryDay() {
	const (
		tooMany  = `{"id":"too-many","sku":"tea","quantity":1000}`
		declined = `{"id":"declined","sku":"tea","quantity":1}`
	)
	hopeless := []string{`{"sku":"tea","quantity":1}`, `{"id":"day-0","sku":"tea","quantity":9}`, `two teas`}
	good := p.place("day-", 5)
	p.drain(p.release)

	// The refund goes through, but we do not hear that it did.
	p.provider.LoseAnswers("/refunds")
	p.Publish("OrdersTopic", tooMany, declined)
	if _, err := p.mapping.Poll(p.t.Context(), p.release); err == nil || p.Depth("OrdersQueue") != 1 {
		p.t.Fatalf("got error %v, want the unconfirmed refund alone left in the queue", err)
	}
	p.provider.LoseAnswers("")
	p.accounts["too-many"] = refunded

	p.Publish("OrdersTopic", slices.Concat(good, hopeless, []string{tooMany, declined})...)
	p.drain(p.release)
	p.audit("after an ordinary day", p.shipped, hopeless)
}

func (p *pipeline) anHoursOutage() {
	p.down.Store(true)
	p.place("outage-", 10)
	p.tap.Take()
	// The clock moves on by the shortest wait, as if every order had been that unlucky.
	for clock := time.Duration(0); clock < time.Hour; {
		n, err := p.mapping.Poll(p.t.Context(), p.release)
		waits := slices.Collect(maps.Values(sqstap.Waits(p.tap.Take())))
		if n != 10 || len(waits) != 10 || err == nil {
			p.t.Fatalf("%v into the outage, %d orders came and %d were backed off, want all 10; the error: %v", clock, n, len(waits), err)
		}
		clock += time.Duration(slices.Min(waits)) * time.Second
	}
	p.down.Store(false)
	p.drain(p.release)
	p.audit("after the outage", p.shipped, nil)
}

func (p *pipeline) aBadRelease() {
	const victims = 300
	bad := p.function
	bad.Binary = buildWithBug(p.t)
	orders := p.place("victim-", victims)
	p.drain(rie.Start(p.t, bad))
	p.audit("after the bad release", p.shipped-victims, orders)

	// From here on only the saved steps stand between an order and a second charge.
	p.provider.ForgetKeys()

	p.Publish("OrdersTopic", orders[0])
	p.drain(p.release)
	p.audit("after a redrive without retry", p.shipped-victims, orders[:1])

	retry := exec.CommandContext(p.t.Context(), rie.Build(p.t, "cmd/lambdaidem"),
		"retry", "--table", p.Ref("IdempotencyTable"), "--guard", "reserve-stock", "--code", "BadCharge", "--yes")
	retry.Env = rig.Environ(p.t)
	if out, err := retry.CombinedOutput(); err != nil || !strings.Contains(string(out), "reopened 300 records") {
		p.t.Fatalf("lambdaidem retry: %v\n%s", err, out)
	}

	// The stand-in has no redrive. Like SQS's own, this gives each message a new ID.
	p.Publish("OrdersTopic", orders...)
	p.drain(p.release)
	p.audit("after the repair", p.shipped, nil)
}

// buildWithBug builds the example with one more check, which takes every charge for a bad one.
func buildWithBug(t *testing.T) string {
	const before = "lambdaidem.Undo("
	const bug = `if charge[0] != 'c' { return &lambdaidem.Failure{Code: "BadCharge"} }` + "\n"
	handler, dir := filepath.Join(rig.Root(t), "examples/sqs-consumer/handler.go"), t.TempDir()
	source, err := os.ReadFile(handler)
	rig.Must(t, err)
	changed, overlay := filepath.Join(dir, "handler.go"), filepath.Join(dir, "overlay.json")
	replace, err := json.Marshal(map[string]any{"Replace": map[string]string{handler: changed}})
	rig.Must(t, errors.Join(err,
		os.WriteFile(changed, []byte(strings.Replace(string(source), before, bug+before, 1)), 0o600),
		os.WriteFile(overlay, replace, 0o600)))
	return rie.Build(t, "examples/sqs-consumer", "-overlay="+overlay)
}
