package storeio

import (
	"errors"
	"fmt"
	"sync/atomic"
	"time"

	"github.com/sony/gobreaker/v2"
)

// Breaker refuses new claims while the store keeps failing. A nil one never opens.
type Breaker struct {
	circuit   *gobreaker.TwoStepCircuitBreaker[struct{}]
	lastCause atomic.Pointer[error]
}

// ErrNoNews is how a round of claims ends that says nothing of the store.
var ErrNoNews = errors.New("the caller gave up")

// NewBreaker returns one that opens for cooldown after so many failures in a row.
func NewBreaker(failures int, cooldown time.Duration) *Breaker {
	return &Breaker{circuit: gobreaker.NewTwoStepCircuitBreaker[struct{}](gobreaker.Settings{
		Timeout:     cooldown,
		ReadyToTrip: func(c gobreaker.Counts) bool { return int(c.ConsecutiveFailures) >= failures },
		IsExcluded:  func(err error) bool { return errors.Is(err, ErrNoNews) },
	})}
}

// IsOpen reports whether the store is thought to be failing.
func (b *Breaker) IsOpen() bool { return b != nil && b.circuit.State() != gobreaker.StateClosed }

// Allow admits one round of claims, whose error must be passed to done.
func (b *Breaker) Allow() (done func(error), err error) {
	if b == nil {
		return func(error) {}, nil
	}
	count, err := b.circuit.Allow()
	if err != nil {
		return nil, fmt.Errorf("circuit breaker is open after: %w", *b.lastCause.Load())
	}
	return func(err error) {
		if err != nil && !errors.Is(err, ErrNoNews) {
			b.lastCause.Store(&err)
		}
		count(err)
	}, nil
}
