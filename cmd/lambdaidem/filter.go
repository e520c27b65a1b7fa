package main

import (
	"errors"
	"slices"
	"strings"
	"time"
)

// filterFlags choose records, for list and retry.
type filterFlags struct {
	Status []status `enum:"any,in-progress,in-doubt,undoing,failed,reopened,released,completed,unreadable" placeholder:"STATUS" help:"Only records with this status, as list --help explains. Repeatable."`
	Code   []string `sep:"none" help:"Only stored failures with this Code, or this HTTP status. An empty one means those with neither. Repeatable."`
	Since  moment   `placeholder:"TIME" help:"Only records last written at or after this time: 2026-01-31T09:00:00Z, or 90m for that long ago."`
	Until  moment   `placeholder:"TIME" help:"Only records last written before this time."`
}

// troubled is what a filter with no status and no code wants.
var troubled = []status{statusInProgress, statusInDoubt, statusUndoing, statusFailed, statusReopened, statusUnreadable}

func (f *filterFlags) given() bool {
	return len(f.Status)+len(f.Code) > 0 || !f.Since.IsZero() || !f.Until.IsZero()
}

func (f *filterFlags) wants(s status) bool {
	switch {
	case s == statusExpired || s == statusForgotten:
		return false
	case len(f.Status) > 0:
		return slices.Contains(f.Status, s) || slices.Contains(f.Status, "any")
	case len(f.Code) > 0:
		return s == statusFailed
	}
	return slices.Contains(troubled, s)
}

func (f *filterFlags) matches(v recordView) bool {
	switch {
	case !f.wants(v.Status):
		return false
	case len(f.Code) > 0 && (!slices.Contains(f.Code, v.Code) || v.Code == "" && v.Status != statusFailed):
		return false
	case v.Status == statusUnreadable: // it has no time
		return true
	}
	return !v.UpdatedAt.Before(f.Since.Time) && (f.Until.IsZero() || v.UpdatedAt.Before(f.Until.Time))
}

// moment is a time given as a flag.
type moment struct{ time.Time }

// UnmarshalText takes RFC 3339 or a duration. A time with no zone could mean two.
func (m *moment) UnmarshalText(text []byte) (err error) {
	s := strings.TrimSpace(string(text))
	if ago, err := time.ParseDuration(strings.ToLower(s)); err == nil && ago >= 0 {
		m.Time = time.Now().Add(-ago)
		return nil
	}
	if m.Time, err = time.Parse(time.RFC3339, strings.Replace(strings.ToUpper(s), " ", "T", 1)); err != nil {
		return errors.New("give a time with its zone, such as 2026-01-31T09:00:00Z, or how long ago, such as 90m or 48h")
	}
	return nil
}
