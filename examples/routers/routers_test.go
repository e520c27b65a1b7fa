package routers_test

import (
	"context"
	"errors"
	"fmt"
	"io"
	"maps"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"
	"time"

	"github.com/aws/aws-lambda-go/lambdacontext"
	"github.com/aws/aws-sdk-go-v2/service/dynamodb"
	"github.com/aws/aws-sdk-go-v2/service/dynamodb/types"
	"github.com/gin-gonic/gin"
	"github.com/go-chi/chi/v5/middleware"
	"github.com/labstack/echo/v4"
	echomiddleware "github.com/labstack/echo/v4/middleware"
	echo5 "github.com/labstack/echo/v5"

	"github.com/lambdaidem/toolkit/examples/routers"
	"github.com/lambdaidem/toolkit/internal/rig"
	"github.com/lambdaidem/toolkit/lambdaidem"
)

const first, replay = false, true

var cases = map[string]func(*shop){
	"a duplicate is replayed, and another caller's key is not": func(s *shop) {
		s.gets(request{}, 201, "run 1", first)
		s.gets(request{}, 201, "run 1", replay)
		s.gets(request{caller: "seller"}, 201, "run 2", first)
		s.did(2, 2)
	},
	"a quoted key may hold a comma": func(s *shop) {
		r := request{header: map[string]string{"idempotency-key": `"a,b"`}}
		s.gets(r, 201, "run 1", first)
		s.gets(r, 201, "run 1", replay)
	},
	"a status with no body is replayed": func(s *shop) {
		s.does(func(context.Context) (int, string) { return 204, "" })
		s.gets(request{}, 204, "", first)
		s.gets(request{}, 204, "", replay)
		s.did(1, 1)
	},
	"a handler's error is replayed and commits nothing": func(s *shop) {
		s.answers(402)
		s.gets(request{}, 402, "run 1", first)
		s.gets(request{}, 402, "run 1", replay)
		s.did(1, 0)
	},
	"after a 5xx the retry runs": func(s *shop) {
		s.answers(503)
		s.gets(request{}, 503, "run 1", first)
		s.answers(201)
		s.gets(request{}, 201, "run 2", first)
		s.did(2, 1)
	},
	"a panic is a 500, and the retry runs": func(s *shop) {
		s.does(func(context.Context) (int, string) { panic("boom") })
		s.gets(request{}, 500, "", first)
		s.answers(201)
		s.gets(request{}, 201, "run 2", first)
		s.did(2, 1)
	},
	"after a hang-up the retry is replayed": func(s *shop) {
		ctx, hangUp := context.WithCancel(s.Context())
		defer hangUp()
		s.does(func(ctx context.Context) (int, string) {
			hangUp()
			if <-ctx.Value(callerKey{}).(context.Context).Done(); ctx.Err() != nil {
				return 500, "cut off"
			}
			return 201, "finished"
		})
		s.send(ctx, request{}.filled())
		for s.send(s.Context(), request{}.filled()).header.Get("Retry-After") != "" { // it may still be committing
			time.Sleep(10 * time.Millisecond)
		}
		s.gets(request{}, 201, "finished", replay)
		s.did(1, 1)
	},
	"an overlapping duplicate gets 409": func(s *shop) {
		s.does(func(context.Context) (int, string) {
			s.gets(request{}, 409, "request_in_progress", first)
			return 201, "done"
		})
		s.gets(request{}, 201, "done", first)
		s.did(1, 1)
	},
	"a success is withheld if its staged write is refused": func(s *shop) {
		item := maps.Clone(s.ledger())
		item["frozen"] = &types.AttributeValueMemberBOOL{Value: true}
		_, err := s.db.PutItem(s.Context(), &dynamodb.PutItemInput{TableName: &s.table, Item: item})
		rig.Must(s, err)
		if r := s.gets(request{}, 409, "write_conflict", first); strings.Contains(r.body, "run 1") {
			s.Errorf("got %s", r.body)
		}
		s.did(1, 0)
	},
	"the router's 404 and 405 leave the key free": func(s *shop) {
		s.gets(request{path: "/refunds"}, 404, "", first)
		s.gets(request{method: "PATCH"}, 405, "", first)
		s.gets(request{}, 201, "run 1", first)
	},
}

func TestEveryCaseOnEverySetupAndTransport(t *testing.T) {
	table := rig.Table(t)
	for setupName, setup := range setups {
		for transportName, serve := range transports {
			for name, test := range cases {
				t.Run(setupName+"/"+transportName+"/"+name, func(t *testing.T) {
					s := newShop(t, table, lambdaidem.Config{})
					serve(s, func(idempotent wrap) http.Handler { return setup(idempotent, s.charge) })
					test(s)
				})
			}
		}
	}
}

func TestAPIProxyPassesOnTheDeadlineAndTheRequestID(t *testing.T) {
	table := rig.Table(t)
	for _, name := range []string{"REST API", "HTTP API"} {
		s := newShop(t, table, lambdaidem.Config{})
		transports[name](s, func(idempotent wrap) http.Handler { return setups["around chi"](idempotent, s.charge) })
		timeout := time.Now().Add(time.Minute)
		s.does(func(ctx context.Context) (int, string) {
			deadline, _ := ctx.Deadline()
			return 201, timeout.Sub(deadline).String()
		})
		ctx, cancel := context.WithDeadline(lambdacontext.NewContext(t.Context(), &lambdacontext.LambdaContext{AwsRequestID: "r-1"}), timeout)
		r := s.send(ctx, request{}.filled())
		cancel()
		record, err := s.guard.Lookup(t.Context(), lambdaidem.JoinKey(`iss="i" sub="buyer"`, "k"))
		if r.body != "500ms" || err != nil || record.RequestID != "r-1" {
			t.Errorf("%s: the handler was to stop %s early, under the request ID %q (%v)", name, r.body, record.RequestID, err)
		}
	}
}

// bareEcho is echo's own bridge alone, with no WriteErrors.
var bareEcho = map[string]func(wrap, charge) http.Handler{
	"echo 4": func(idempotent wrap, work charge) http.Handler {
		router := newEcho()
		router.Use(echo.WrapMiddleware(idempotent))
		return echoRoutes(router, work)
	},
	"echo 4 behind gzip": func(idempotent wrap, work charge) http.Handler {
		router := newEcho()
		router.Use(echomiddleware.Gzip(), echo.WrapMiddleware(idempotent))
		return echoRoutes(router, work)
	},
	"echo 5": func(idempotent wrap, work charge) http.Handler {
		router := newEcho5()
		router.Use(echo5.WrapMiddleware(idempotent))
		return echo5Routes(router, work)
	},
}

func TestErrorThatEchoWritesAfterTheGuardReachesTheClientAndCommitsNothing(t *testing.T) {
	table := rig.Table(t)
	for name, setup := range bareEcho {
		for transportName, serve := range transports {
			t.Run(name+"/"+transportName, func(t *testing.T) {
				s := newShop(t, table, lambdaidem.Config{})
				serve(s, func(idempotent wrap) http.Handler { return setup(idempotent, s.charge) })
				s.answers(402)
				s.gets(request{}, 402, "run 1", first)
				s.does(func(ctx context.Context) (int, string) {
					if attempt, _ := lambdaidem.AttemptFrom(ctx); !attempt.InDoubt {
						s.Error("an error that the guard never saw left no doubt")
					}
					panic("boom")
				})
				s.gets(request{}, 500, "", first)
				s.did(2, 0)
			})
		}
	}
}

func TestEchoHandlerThatStagesAndWritesNothingIsNoSuccessToItsClient(t *testing.T) {
	table := rig.Table(t)
	for name, setup := range bareEcho {
		for transportName, serve := range transports {
			s := newShop(t, table, lambdaidem.Config{})
			serve(s, func(idempotent wrap) http.Handler { return setup(idempotent, s.charge) })
			s.answers(0)
			if r := s.send(t.Context(), request{}.filled()); r.err == nil {
				t.Errorf("%s, %s: got %+v", name, transportName, r)
			}
			s.did(1, 0)
		}
	}
}

func TestEchoHandlerThatPanicsAfterItsSuccessIsA500(t *testing.T) {
	s := newShop(t, rig.Table(t), lambdaidem.Config{})
	serveDirectly(s, func(idempotent wrap) http.Handler {
		router := newEcho()
		router.POST("/charges", func(c echo.Context) error { panic(c.String(s.charge(c.Request().Context()))) }, echo.WrapMiddleware(idempotent))
		return router
	})
	s.gets(request{}, 500, "", first)
	s.did(1, 0)
}

func TestGinBridgeThatLeavesTheWriterInPlaceNeverReplaysA200(t *testing.T) {
	s := newShop(t, rig.Table(t), lambdaidem.Config{})
	serveDirectly(s, func(idempotent wrap) http.Handler {
		router := newGin()
		router.Use(func(c *gin.Context) {
			idempotent(http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) {
				c.Request = r
				c.Next()
			})).ServeHTTP(c.Writer, c.Request)
			c.Abort()
		})
		return ginRoutes(router, s.charge)
	})
	s.gets(request{path: "/refunds"}, 404, "not found", first)
	s.answers(503)
	s.gets(request{}, 503, "run 1", first)
	s.gets(request{}, 503, "run 2", first)
	s.did(2, 0)

	// The client has its success already, so the work stands and must not run again.
	s.answers(201)
	s.gets(request{}, 201, "run 3", first)
	s.gets(request{}, 409, "response_unavailable", first)
	s.did(3, 1)
}

func TestGinErrorThatNobodyWroteIsNoSuccess(t *testing.T) {
	s := newShop(t, rig.Table(t), lambdaidem.Config{})
	serveDirectly(s, func(idempotent wrap) http.Handler {
		router := newGin()
		router.POST("/charges", routers.Gin(idempotent), func(c *gin.Context) {
			s.charge(c.Request.Context())
			_ = c.Error(errors.New("boom"))
		})
		return router
	})
	s.gets(request{}, 500, "", first)
	s.did(1, 0)
}

func TestGinErrorThatOuterMiddlewareWritesReachesTheClientAndCommitsNothing(t *testing.T) {
	s := newShop(t, rig.Table(t), lambdaidem.Config{})
	serveDirectly(s, func(idempotent wrap) http.Handler {
		router := newGin()
		router.Use(func(c *gin.Context) {
			c.Next()
			c.JSON(402, c.Errors.JSON())
		}, routers.Gin(idempotent))
		router.POST("/charges", func(c *gin.Context) {
			s.charge(c.Request.Context())
			_ = c.Error(errors.New("declined"))
		})
		router.GET("/charges", func(c *gin.Context) { _ = c.Error(errors.New("declined")) })
		return router
	})
	s.gets(request{}, 402, "declined", first)
	s.gets(request{method: "GET"}, 402, "declined", first)
	s.did(1, 0)
}

func TestGinStreamIsHeldBackIfGuardedAndFlushedIfNot(t *testing.T) {
	table := rig.Table(t)
	for _, around := range []bool{true, false} {
		s, router := newShop(t, table, lambdaidem.Config{}), newGin()
		idempotent := lambdaidem.Middleware(s.guard, &lambdaidem.HTTPOptions{Scope: lambdaidem.Public})
		h := idempotent(router)
		if !around {
			h = router.Use(routers.Gin(idempotent)).(*gin.Engine)
		}
		router.POST("/", func(c *gin.Context) {
			c.Stream(func(w io.Writer) bool {
				fmt.Fprint(w, s.runs.Add(1))
				return s.runs.Load() < 3
			})
		})
		router.GET("/", func(c *gin.Context) { c.Writer.Flush() })
		for _, method := range []string{"POST", "POST", "GET"} {
			r, w := httptest.NewRequest(method, "/", nil), httptest.NewRecorder()
			r.Header.Set("Idempotency-Key", "k")
			if h.ServeHTTP(w, r); w.Flushed != (method == "GET") || method == "POST" && w.Body.String() != "123" {
				t.Errorf("around: %t; %s got %d %q, flushed: %t", around, method, w.Code, w.Body, w.Flushed)
			}
		}
	}
}

func TestTimeoutMiddlewareInsideTheGuardLeavesDoubt(t *testing.T) {
	table := rig.Table(t)
	inEcho := func(*testing.T) http.Handler {
		router := newEcho()
		router.POST("/charges", func(c echo.Context) error {
			<-c.Request().Context().Done()
			return c.Request().Context().Err()
		}, echomiddleware.ContextTimeout(time.Millisecond))
		return router
	}
	for name, c := range map[string]struct {
		router func(*testing.T) http.Handler
		path   string
		status int
	}{
		"echo": {inEcho, "", 503}, "echo, indented": {inEcho, "/charges?pretty", 503},
		"chi": {func(*testing.T) http.Handler {
			return middleware.Timeout(time.Millisecond)(http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) { <-r.Context().Done() }))
		}, "", 504},
		"net/http": {func(t *testing.T) http.Handler {
			return http.TimeoutHandler(http.HandlerFunc(func(http.ResponseWriter, *http.Request) { <-t.Context().Done() }), time.Millisecond, "")
		}, "", 503},
	} {
		t.Run(name, func(t *testing.T) {
			s := newShop(t, table, lambdaidem.Config{HoldInDoubt: true})
			serveDirectly(s, func(idempotent wrap) http.Handler { return idempotent(c.router(t)) })
			s.gets(request{path: c.path}, c.status, "", first)
			s.gets(request{path: c.path}, 409, "request_in_doubt", first)
		})
	}
}

func TestGzipAndCORSInsideTheGuardSuitTheRetryToo(t *testing.T) {
	table := rig.Table(t)
	for name, serve := range transports {
		s := newShop(t, table, lambdaidem.Config{})
		serve(s, func(idempotent wrap) http.Handler {
			router := newEcho()
			router.Use(echomiddleware.Gzip(), echomiddleware.CORSWithConfig(echomiddleware.CORSConfig{AllowOrigins: []string{"https://a.test", "https://b.test"}}))
			return idempotent(echoRoutes(router, s.charge))
		})
		packed := s.gets(request{header: map[string]string{"accept-encoding": "gzip", "origin": "https://a.test"}}, 201, "\x1f\x8b", first)
		plain := s.gets(request{header: map[string]string{"accept-encoding": "identity", "origin": "https://b.test"}}, 201, "", replay)
		if packed.header.Get("Content-Encoding") != "gzip" || plain.header.Get("Content-Encoding") != "" || plain.body != "run 1" ||
			plain.header.Get("Access-Control-Allow-Origin") != "https://b.test" {
			t.Errorf("%s: got %+v, then %+v", name, packed, plain)
		}
	}
}
