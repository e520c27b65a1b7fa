package routers

import (
	"github.com/labstack/echo/v4"
	echo5 "github.com/labstack/echo/v5"
)

// WriteErrors writes a handler's error at once. Echo would do so only after the guard had
// returned, too late for it to be stored.
func WriteErrors(next echo.HandlerFunc) echo.HandlerFunc {
	return func(c echo.Context) error {
		err := next(c)
		if err != nil {
			c.Error(err)
		}
		return err
	}
}

// WriteErrors5 is [WriteErrors] for echo 5.
func WriteErrors5(next echo5.HandlerFunc) echo5.HandlerFunc {
	return func(c *echo5.Context) error {
		err := next(c)
		if err != nil {
			c.Echo().HTTPErrorHandler(c, err)
		}
		return err
	}
}
