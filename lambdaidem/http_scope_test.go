package lambdaidem_test

import (
	"context"
	"crypto/tls"
	"crypto/x509"
	"fmt"
	"log/slog"
	"math/rand/v2"
	"net/http"
	"strconv"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/lambdaidem/toolkit/internal/rig"
	"github.com/lambdaidem/toolkit/lambdaidem"
	"github.com/lambdaidem/toolkit/lambdaidem/store"
	"github.com/lambdaidem/toolkit/memstore"
)

const (
	httpUser = "arn:aws:iam::1:user/buyer"
	httpRole = "arn:aws:sts::1:assumed-role/shop"
)

// httpEachIAM runs a case, under the default scope, against the sources that verify IAM callers.
func httpEachIAM(t *testing.T, test func(a *httpAPI)) {
	httpEach(t, func(a *httpAPI) {
		if a.options.Scope = nil; strings.HasPrefix(a.source, "APIGateway") || a.source == "FunctionURL" {
			test(a)
		}
	})
}

// by makes it the call of an IAM caller, on any source.
func (c httpCall) by(arn string) httpCall {
	c.context = fmt.Sprintf(`"identity":{"userArn":%q},"authorizer":{"iam":{"userArn":%[1]q}}`, arn)
	return c
}

func (c httpCall) with(members string) httpCall {
	c.context = strings.TrimPrefix(c.context+","+members, ",")
	return c
}

// notShown checks that c is neither run nor replayed, and that the log says why and names Scope.
func (a *httpAPI) notShown(c httpCall, why string) {
	a.Helper()
	a.log.Reset()
	r := a.want(c, 409, "refusal")
	a.isProblem(r, 409, "idempotency_key_in_use", false)
	if log := a.log.String(); strings.Contains(r.body, "new key") || !strings.Contains(log, why) || !strings.Contains(log, "Scope") || strings.Contains(log, "secret") {
		a.Errorf("answered %s and logged %s, want %q", r.body, log, why)
	}
}

func TestHTTPRetryFromAnotherSessionOfARoleDoesNotRun(t *testing.T) {
	httpEachIAM(t, func(a *httpAPI) {
		c := httpKeyed("k", "")
		a.want(c.by(httpRole+"/one"), 201, "run")
		a.notShown(c.by(httpRole+"/two"), "ByRole")
		a.notShown(c.by(httpRole+"/two"), "BySession")
		a.want(c.by(httpRole+"/one"), 201, "replay")
		a.want(c.keyed("other").by(httpRole+"/two"), 201, "run")
		a.want(c.by(httpRole+"2/one"), 201, "run")
		a.want(c.by("arn:aws:sts::2:assumed-role/shop/one"), 201, "run")
	})
}

func TestHTTPAnotherSessionRunsAKeyOnlyOnceTheFirstHasLeftNothing(t *testing.T) {
	httpEachIAM(t, func(a *httpAPI) {
		for status, leftNothing := range map[int]bool{503: true, 504: false, 402: false} {
			c := httpKeyed(strconv.Itoa(status), "")
			a.answers(httpReply{status: status})
			a.want(c.by(httpRole+"/one"), status, "run")
			if a.answers(httpReply{status: 201}); !leftNothing {
				a.notShown(c.by(httpRole+"/two"), "another session")
				rig.Must(a, a.guard().Forget(a.Context(), lambdaidem.JoinKey(`iam="`+httpRole+`/one"`, strconv.Itoa(status))))
			}
			a.want(c.by(httpRole+"/two"), 201, "run")
			a.notShown(c.by(httpRole+"/one"), "another session")
		}
	})
}

func TestHTTPByRoleReplaysAcrossSessionsAndBySessionRunsForEach(t *testing.T) {
	httpEachIAM(t, func(a *httpAPI) {
		a.options.Scope = lambdaidem.ByRole
		a.want(httpKeyed("role", "").by(httpRole+"/one"), 201, "run")
		a.want(httpKeyed("role", "").by(httpRole+"/two"), 201, "replay")
		a.want(httpKeyed("role", "").by(httpUser), 201, "run")
		a.refuses(httpKeyed("role", ""), 500, "", false)
		a.refuses(httpKeyed("role", "").by(httpRole+"/CognitoIdentityCredentials"), 500, "", false)
		_, err := a.guard().Lookup(a.Context(), lambdaidem.JoinKey(`iam="`+httpRole+`"`, "role")) // the scope is frozen
		rig.Must(a, err)

		a.options.Scope = nil
		a.want(httpKeyed("session", "").by(httpRole+"/one"), 201, "run")
		a.options.Scope = lambdaidem.BySession
		a.want(httpKeyed("session", "").by(httpRole+"/one"), 201, "replay")
		a.want(httpKeyed("session", "").by(httpRole+"/two"), 201, "run")
	})
}

func TestHTTPRolesMarkerCostsOneWriteOnAFirstRequestOnly(t *testing.T) {
	for name, c := range map[string]struct {
		caller string
		scope  func(context.Context, lambdaidem.Request) (string, error)
		first  int64
	}{
		"a user": {httpUser, nil, 2}, "a session": {httpRole + "/one", nil, 3},
		"ByRole": {httpRole + "/one", lambdaidem.ByRole, 2}, "BySession": {httpRole + "/one", lambdaidem.BySession, 2},
	} {
		withFixture(t, lambdaidem.Config{}, func(f *fixture) {
			send := httpV2(f.guard, func(context.Context, string) httpReply { return httpReply{status: 201} }, &lambdaidem.HTTPOptions{Scope: c.scope})
			for _, want := range []int64{c.first, 1} {
				r := send(f.Context(), httpKeyed("k", "").by(c.caller))
				if writes := f.puts.Swap(0); r.status != 201 || writes != want || f.gets.Load() > 0 {
					f.Errorf("%s: %d after %d writes and %d reads, want %d writes", name, r.status, writes, f.gets.Load(), want)
				}
			}
		})
	}
}

// If these change, a retry across the deploy is refused, or runs again from another session.
func TestHTTPMarkerAndSettingAreFrozen(t *testing.T) {
	withFixture(t, lambdaidem.Config{}, func(f *fixture) {
		httpREST(f.guard, func(context.Context, string) httpReply { return httpReply{status: 201} }, nil)(f.Context(), httpKeyed("k", "").with(
			`"domainName":"api.test","stage":"live","identity":{"userArn":"`+httpRole+`/one"},"authorizer":{"principalId":"p","user":"u"}`))
		record, err := f.guard.Lookup(f.Context(), lambdaidem.JoinKey(`iam="`+httpRole+`/one" principal="p"`, "k"))
		rig.Must(f, err)
		f.equal(fmt.Sprintf("%x", record.Setting), "[{c6183925 e3c56e396055580faf65c2d5} {813818f8 fd3ae283129ab96b67ad280a} {91e130cb 092c1e8f162d56a97b194968}]")
		if marker := f.Store.Get(f.Context(), []string{"op#marker#f7748f673e9b4757fa38af6eb8c82d776a09b044ca2ea339ebe13df17882c359"})[0].Record; marker == nil || marker.Session != record.ID {
			f.Errorf("the marker is %+v", marker)
		}
	})
}

// unsteady delays each request, loses some and the replies of others, and applies some late.
type unsteady struct {
	*memstore.Store
	mu   sync.Mutex
	dice *rand.Rand
	late sync.WaitGroup
}

func (u *unsteady) roll(n int) int {
	u.mu.Lock()
	defer u.mu.Unlock()
	return u.dice.IntN(n)
}

// pause is to the nanosecond, so that no two goroutines wake together.
func (u *unsteady) pause(most time.Duration) { time.Sleep(time.Duration(u.roll(int(most)))) }

func (u *unsteady) Get(ctx context.Context, ids []string) []store.Reply {
	defer u.pause(20 * time.Millisecond)
	if u.pause(20 * time.Millisecond); u.roll(10) == 0 {
		return failAll(len(ids))
	}
	return u.Store.Get(ctx, ids)
}

func (u *unsteady) Put(ctx context.Context, writes []store.Write) []store.Reply {
	defer u.pause(20 * time.Millisecond)
	switch u.pause(20 * time.Millisecond); u.roll(15) {
	case 0:
	case 1:
		u.Store.Put(ctx, writes)
	case 2:
		writes := append([]store.Write(nil), writes...)
		u.late.Go(func() { u.pause(time.Second); u.Store.Put(context.WithoutCancel(ctx), writes) })
	default:
		return u.Store.Put(ctx, writes)
	}
	return failAll(len(writes))
}

func TestHTTPSessionsOfARoleThatRaceAndRetryNeverChargeTwice(t *testing.T) {
	winners := map[string]int{}
	for seed := range uint64(300) {
		synctest.Test(t, func(t *testing.T) {
			u := &unsteady{Store: memstore.New(), dice: rand.New(rand.NewPCG(seed, 0))}
			var mu sync.Mutex
			var charged []string
			var sessions sync.WaitGroup
			for _, session := range []string{"one", "one", "two", "two"} {
				g, err := lambdaidem.New(u, lambdaidem.Config{Name: "api", HoldInDoubt: true, Logger: slog.New(slog.DiscardHandler)})
				rig.Must(t, err)
				send := httpV2(g, func(context.Context, string) httpReply {
					u.pause(50 * time.Millisecond)
					status := []int{201, 504, 503, 503, 503}[u.roll(5)]
					if status != 503 {
						mu.Lock()
						defer mu.Unlock()
						charged = append(charged, session)
					}
					return httpReply{status: status, body: session}
				}, nil)
				start := time.Duration(u.roll(int(50 * time.Millisecond)))
				sessions.Go(func() {
					time.Sleep(start)
					for range 30 {
						r := send(t.Context(), httpKeyed("k", "").by(httpRole+"/"+session))
						if r.status == 201 && r.body != session {
							t.Errorf("seed %d: session %s got the response of %s", seed, session, r.body)
						}
						u.pause(100 * time.Millisecond)
					}
				})
			}
			sessions.Wait()
			if u.late.Wait(); len(charged) > 1 {
				t.Errorf("seed %d: charged by %v", seed, charged)
			}
			winners[strings.Join(charged, " ")]++
		})
	}
	// Nobody charges where a claim landed after its owner had given it up.
	if winners["one"] < 100 || winners["two"] < 100 {
		t.Errorf("of 300 races, the sessions won %v", winners)
	}
}

func TestHTTPOneUserOnTwoTenantsHostsNeverGetsTheOthersResponse(t *testing.T) {
	for _, scope := range []func(context.Context, lambdaidem.Request) (string, error){nil, lambdaidem.ByRole, lambdaidem.BySession} {
		httpEachIAM(t, func(a *httpAPI) {
			a.options.Scope = scope
			at := func(header ...string) httpCall { return httpKeyed("k", "", header...).by(httpUser) }
			a.want(at("Host", "a.test").with(`"domainName":"a.test"`), 201, "run")
			for _, same := range []httpCall{at("Host", "A.Test:443"), at().with(`"domainName":"a.test.","stage":"$default"`), at("Host", "a.test", "X-Forwarded-Host", "a.test")} {
				a.want(same, 201, "replay")
			}
			for _, other := range []httpCall{at("Host", "secret.test"), at().with(`"domainName":"secret.test"`), at("Host", "a.test", "X-Forwarded-Host", "secret.test"), at()} {
				a.notShown(other, "another host")
			}
			if a.source != "FunctionURL" {
				a.want(at().keyed("stage").with(`"stage":"test"`), 201, "run")
				a.notShown(at().keyed("stage").with(`"stage":"live"`), "another stage")
			}
		})
	}
}

func TestMiddlewareOneCertificateOnTwoHostsNeverGetsTheOthersResponse(t *testing.T) {
	a := newHTTPAPI(t, "", nil)
	a.options.Scope = nil
	h := a.middleware(func(http.ResponseWriter, *http.Request) { a.runs.Add(1) })
	for _, c := range []struct {
		host   string
		status int
	}{{"a.test", 200}, {"b.test", 409}, {"a.test", 200}} {
		w := httpPost(t.Context(), h, nil, func(r *http.Request) {
			r.Host, r.TLS = c.host, &tls.ConnectionState{VerifiedChains: [][]*x509.Certificate{{{RawSubject: []byte("buyer")}}}}
		})
		if w.Code != c.status || a.runs.Load() != 1 {
			t.Errorf("%s got %d after %d runs, want %d", c.host, w.Code, a.runs.Load(), c.status)
		}
	}
}

func TestHTTPScopeOfYourOwnAloneSaysWhoTheCallerIs(t *testing.T) {
	httpEach(t, func(a *httpAPI) {
		a.want(httpKeyed("k", "", "Host", "a.test").by(httpRole+"/one"), 201, "run")
		a.want(httpKeyed("k", "", "Host", "b.test").by(httpRole+"/two"), 201, "replay")
	})
}

func TestHTTPUsersBehindAConstantPrincipalNeverGetEachOthersResponse(t *testing.T) {
	a := newHTTPAPI(t, "APIGateway", httpREST)
	a.options.Scope = nil
	as := func(context string) httpCall {
		return httpKeyed("k", "").with(`"authorizer":{"principalId":"user",` + context + `}`)
	}
	const user = `"id":"1","token":"{\"org\":9007199254740993,\"exp\":1}"`
	a.want(as(user+`,"integrationLatency":31,"iat":1,"requestId":"a"`), 201, "run")
	a.want(as(user+`,"integrationLatency":0,"token_expires_at":2,"X-Trace-Id":"b","scopes":null`), 201, "replay")
	a.want(as(`"id":1,"token":{"exp":2,"org":"9007199254740993"}`), 201, "replay")
	for other, why := range map[string]string{
		`"id":"secret","token":"{\"org\":9007199254740993}"`: `authorizer[\"id\"]`,
		`"id":"1","token":"{\"org\":9007199254740992}"`:      `authorizer[\"token\"][\"org\"]`,
		user + `,"actingFor":"secret"`:                       "authorizer context",
		`"id":"1"`:                                           "authorizer context",
	} {
		a.notShown(as(other), why)
	}
}

func TestHTTPRetryWithARefreshedTokenIsReplayed(t *testing.T) {
	for _, wrap := range []httpAdapter{httpREST, httpV2} {
		a := newHTTPAPI(t, "", wrap)
		a.options.Scope = nil
		for i, how := range []string{"run", "replay"} {
			claims := fmt.Sprintf(`"claims":{"iss":"i","sub":"s","event_id":"%d"}`, i)
			a.want(httpKeyed("k", "").with(`"authorizer":{`+claims+`,"jwt":{`+claims+`}}`), 201, how)
		}
	}
}

func TestHTTPUsersBehindCloudFrontsSignatureAreNotOneCaller(t *testing.T) {
	for _, scope := range []func(context.Context, lambdaidem.Request) (string, error){nil, lambdaidem.ByRole, lambdaidem.BySession} {
		httpEachIAM(t, func(a *httpAPI) {
			a.options.Scope = scope
			a.want(httpKeyed("k", "").by("arn:aws:sts::1:assumed-role/OriginAccessControlRole/OriginAccessSession"), 500, "refusal")
			if log := a.log.String(); !strings.Contains(log, "HTTPOptions.Scope") {
				a.Errorf("logged %s", log)
			}
		})
	}
}

func TestHTTPOneCallerWhoseHeaderNamesAnotherTenantOrUserNeverGetsTheFirstResponse(t *testing.T) {
	httpEachIAM(t, func(a *httpAPI) {
		for _, name := range []string{"X-Tenant-Id", "Stripe-Account", "X-Org-Slug", "X-Workspace-Uuid", "X-Forwarded-User", "On-Behalf-Of", "X-Api-Key"} {
			a.want(httpKeyed(name, "", name, "a", "User-Agent", "1", "X-Request-Id", "1").by(httpUser), 201, "run")
			a.want(httpKeyed(name, "", strings.ToLower(name), "a", "User-Agent", "2", "X-Request-Id", "2", "X-Amz-Date", "2").by(httpUser), 201, "replay")
			a.notShown(httpKeyed(name, "", name, "secret").by(httpUser), name)
			a.notShown(httpKeyed(name, "").by(httpUser), "another")
		}
		a.want(httpKeyed("hosts", "", "X-Forwarded-Host", "a.test", "X-Forwarded-Host", "b.test").by(httpUser), 201, "run")
		a.notShown(httpKeyed("hosts", "", "X-Forwarded-Host", "a.test", "X-Forwarded-Host", "secret.test").by(httpUser), "another host")
	})
}

func TestHTTPOneUserWhoseTokenNamesAnotherTenantNeverGetsTheFirstResponse(t *testing.T) {
	for _, wrap := range []httpAdapter{httpREST, httpV2} {
		a := newHTTPAPI(t, "", wrap)
		a.options.Scope = nil
		for _, name := range []string{"org_id", "custom:tenantId", "tid", "https://shop.test/account"} {
			of := func(tenant, session string) httpCall {
				claims := fmt.Sprintf(`"claims":{"iss":"i","sub":"s",%q:%q,"sid":%q}`, name, tenant, session)
				return httpKeyed(name, "").with(`"authorizer":{` + claims + `,"jwt":{` + claims + `}}`)
			}
			a.want(of("a", "1"), 201, "run")
			a.want(of("a", "2"), 201, "replay")
			a.notShown(of("secret", "1"), name)
		}
	}
}
