package routers_test

import (
	"context"
	"fmt"
	"io"
	"maps"
	"math/rand/v2"
	"net/http"
	"net/http/httptest"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/lambdaidem/toolkit/internal/rig"
	"github.com/lambdaidem/toolkit/lambdaidem"
	"github.com/lambdaidem/toolkit/memstore"
)

// sink is a client that counts what it is sent.
type sink struct {
	header http.Header
	bytes  int
}

func (s *sink) Header() http.Header               { return s.header }
func (*sink) WriteHeader(int)                     {}
func (s *sink) Write(p []byte) (int, error)       { s.bytes += len(p); return len(p), nil }
func (s *sink) WriteString(p string) (int, error) { s.bytes += len(p); return len(p), nil }

// document is about that many bytes of JSON, whose IDs do not compress.
func document(size int) string {
	var items []string
	for dice := rand.New(rand.NewPCG(1, 1)); len(items) < size/50; {
		items = append(items, fmt.Sprintf(`{"id":"%016x","note":"fragile","n":%d}`, dice.Uint64(), 10+dice.IntN(90)))
	}
	return "[" + strings.Join(items, ",") + "]"
}

// BenchmarkRouters times each set-up against Middleware alone, in memory: JSON of one size
// goes in and comes out.
func BenchmarkRouters(b *testing.B) {
	all := maps.Clone(setups)
	all["alone"] = func(idempotent wrap, work charge) http.Handler {
		return idempotent(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			status, text := work(r.Context())
			w.WriteHeader(status)
			_, _ = io.WriteString(w, text)
		}))
	}
	for _, size := range []int{200, 1_000_000} {
		for _, mode := range []string{"first", "replay"} {
			for _, cipher := range []lambdaidem.Cipher{nil, newCipher(b)} {
				for _, name := range slices.Sorted(maps.Keys(all)) {
					b.Run(fmt.Sprintf("bytes=%d/request=%s/sealed=%t/setup=%s", size, mode, cipher != nil, name), func(b *testing.B) {
						timeSetup(b, all[name], cipher, document(size), mode == "first")
					})
				}
			}
		}
	}
}

func timeSetup(b *testing.B, setup func(wrap, charge) http.Handler, cipher lambdaidem.Cipher, body string, fresh bool) {
	b.ReportAllocs()
	var h http.Handler
	runs, r := 0, httptest.NewRequestWithContext(b.Context(), "POST", "/charges", strings.NewReader(body))
	r.Header.Set("Content-Type", "application/json")
	for i := 0; b.Loop(); i++ {
		if i == 0 || fresh && i%(1+16<<20/(len(body)+1000)) == 0 { // a new store bounds the heap
			guard, err := lambdaidem.New(memstore.New(), lambdaidem.Config{Name: "bench", Cipher: cipher})
			rig.Must(b, err)
			h = setup(lambdaidem.Middleware(guard, &lambdaidem.HTTPOptions{Scope: lambdaidem.Public}), func(context.Context) (int, string) {
				runs++
				return 201, body
			})
		}
		if fresh || i == 0 {
			r.Header.Set("Idempotency-Key", strconv.Itoa(i))
		}
		r.Body = io.NopCloser(strings.NewReader(body))
		client := sink{header: http.Header{}}
		if h.ServeHTTP(&client, r); client.bytes != len(body) {
			b.Fatalf("got %d bytes, want %d", client.bytes, len(body))
		}
	}
	if fresh && runs != b.N || !fresh && runs != 1 {
		b.Fatalf("%d runs for %d requests", runs, b.N)
	}
}
