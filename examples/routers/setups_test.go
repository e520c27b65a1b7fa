package routers_test

import (
	"context"
	"io"
	"net/http"
	"time"

	"github.com/gin-gonic/gin"
	"github.com/go-chi/chi/v5"
	"github.com/go-chi/chi/v5/middleware"
	"github.com/labstack/echo/v4"
	echomiddleware "github.com/labstack/echo/v4/middleware"
	echo5 "github.com/labstack/echo/v5"
	echo5middleware "github.com/labstack/echo/v5/middleware"

	"github.com/lambdaidem/toolkit/examples/routers"
)

func init() { gin.SetMode(gin.ReleaseMode) }

type (
	// charge is the work behind POST /charges. Each router gives its result in that
	// router's own way, which from 400 up is its way to fail.
	charge func(context.Context) (status int, text string)
	wrap   = func(http.Handler) http.Handler
)

// setups are the ones that the manual shows.
var setups = map[string]func(idempotent wrap, work charge) http.Handler{
	"around chi":    func(idempotent wrap, work charge) http.Handler { return idempotent(chiRoutes(newChi(), work)) },
	"around gin":    func(idempotent wrap, work charge) http.Handler { return idempotent(ginRoutes(newGin(), work)) },
	"around echo 4": func(idempotent wrap, work charge) http.Handler { return idempotent(echoRoutes(newEcho(), work)) },
	"around echo 5": func(idempotent wrap, work charge) http.Handler { return idempotent(echo5Routes(newEcho5(), work)) },
	"inside chi": func(idempotent wrap, work charge) http.Handler {
		router := newChi()
		router.Use(idempotent) // chi
		return chiRoutes(router, work)
	},
	"inside gin": func(idempotent wrap, work charge) http.Handler {
		router := newGin()
		router.Use(routers.Gin(idempotent)) // gin
		return ginRoutes(router, work)
	},
	"inside echo 4": func(idempotent wrap, work charge) http.Handler {
		router := newEcho()
		router.Use(echo.WrapMiddleware(idempotent), routers.WriteErrors) // echo
		return echoRoutes(router, work)
	},
	"inside echo 5": func(idempotent wrap, work charge) http.Handler {
		router := newEcho5()
		router.Use(echo5.WrapMiddleware(idempotent), routers.WriteErrors5)
		return echo5Routes(router, work)
	},
}

type quietChiLog struct{}

func (quietChiLog) NewLogEntry(*http.Request) middleware.LogEntry   { return quietChiLog{} }
func (quietChiLog) Write(int, int, http.Header, time.Duration, any) {}
func (quietChiLog) Panic(any, []byte)                               {}

func newChi() *chi.Mux {
	router := chi.NewRouter()
	router.Use(middleware.RequestLogger(quietChiLog{}), middleware.Recoverer)
	return router
}

func chiRoutes(router *chi.Mux, work charge) http.Handler {
	router.Post("/charges", func(w http.ResponseWriter, r *http.Request) {
		status, text := work(r.Context())
		w.WriteHeader(status)
		_, _ = io.WriteString(w, text)
	})
	return router
}

func newGin() *gin.Engine {
	router := gin.New()
	router.HandleMethodNotAllowed = true
	router.Use(gin.RecoveryWithWriter(io.Discard))
	return router
}

func ginRoutes(router *gin.Engine, work charge) http.Handler {
	router.POST("/charges", func(c *gin.Context) {
		switch status, text := work(c.Request.Context()); {
		case status >= http.StatusBadRequest:
			c.AbortWithStatusJSON(status, gin.H{"message": text})
		case text == "":
			c.Status(status)
		default:
			c.String(status, text)
		}
	})
	return router
}

func newEcho() *echo.Echo {
	router := echo.New()
	router.Logger.SetOutput(io.Discard)
	router.Use(echomiddleware.Recover())
	return router
}

func echoRoutes(router *echo.Echo, work charge) http.Handler {
	router.POST("/charges", func(c echo.Context) error {
		switch status, text := work(c.Request().Context()); {
		case status >= http.StatusBadRequest:
			return echo.NewHTTPError(status, text)
		case status != 0:
			return c.String(status, text)
		}
		return nil
	})
	return router
}

func newEcho5() *echo5.Echo {
	router := echo5.New()
	router.Use(echo5middleware.Recover())
	return router
}

func echo5Routes(router *echo5.Echo, work charge) http.Handler {
	router.POST("/charges", func(c *echo5.Context) error {
		switch status, text := work(c.Request().Context()); {
		case status >= http.StatusBadRequest:
			return echo5.NewHTTPError(status, text)
		case status != 0:
			return c.String(status, text)
		}
		return nil
	})
	return router
}
