// Package provider is a mock, on loopback, of the payment API that examples/sqs-consumer calls.
package provider

import (
	"encoding/json"
	"fmt"
	"maps"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync"

	"github.com/lambdaidem/toolkit/internal/rig"
)

// Account is what has been done for one order.
type Account struct{ Charges, Refunds int }

// Provider acts once for each Idempotency-Key, and declines an order whose ID has "declined"
// in it. It is safe for concurrent use.
type Provider struct {
	URL string

	mu       sync.Mutex
	accounts map[string]Account // by order
	orders   map[string]string  // by the ID of a charge or a refund
	answers  map[string]string  // by key
	losing   string
}

// Start runs a provider until the test ends.
func Start(t rig.TB) *Provider {
	p := &Provider{accounts: map[string]Account{}, orders: map[string]string{}, answers: map[string]string{}}
	server := httptest.NewServer(http.HandlerFunc(p.serve))
	t.Cleanup(server.Close)
	p.URL = server.URL
	return p
}

// Accounts returns the account of each order that was ever charged.
func (p *Provider) Accounts() map[string]Account {
	p.mu.Lock()
	defer p.mu.Unlock()
	return maps.Clone(p.accounts)
}

// ForgetKeys lets the keys so far expire, as a real provider's do.
func (p *Provider) ForgetKeys() {
	p.mu.Lock()
	defer p.mu.Unlock()
	clear(p.answers)
}

// LoseAnswers makes requests to a path take effect and then answer 504. An empty path ends that.
func (p *Provider) LoseAnswers(path string) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.losing = path
}

func (p *Provider) serve(w http.ResponseWriter, r *http.Request) {
	var in struct{ Order, Charge string }
	err := json.NewDecoder(r.Body).Decode(&in)
	p.mu.Lock()
	defer p.mu.Unlock()
	key, refund := r.Header.Get("Idempotency-Key"), r.URL.Path == "/refunds"
	if refund {
		in.Order = p.orders[in.Charge]
	}
	switch {
	case err != nil || key == "" || in.Order == "":
		http.Error(w, "no key, or no such order or charge", http.StatusBadRequest)
		return
	case strings.Contains(in.Order, "declined"):
		w.WriteHeader(http.StatusPaymentRequired)
		return
	case p.answers[key] == "":
		id, account := fmt.Sprint("txn-", len(p.orders)), p.accounts[in.Order]
		if refund {
			account.Refunds++
		} else {
			account.Charges++
		}
		p.answers[key], p.orders[id], p.accounts[in.Order] = id, in.Order, account
	}
	if r.URL.Path == p.losing {
		w.WriteHeader(http.StatusGatewayTimeout)
		return
	}
	fmt.Fprintf(w, `{"id":%q}`, p.answers[key])
}
