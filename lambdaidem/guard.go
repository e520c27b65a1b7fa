package lambdaidem

import (
	"cmp"
	"errors"
	"fmt"
	"log/slog"
	"strings"
	"time"
	"unicode"
	"unicode/utf8"

	"github.com/lambdaidem/toolkit/internal/protocol"
	"github.com/lambdaidem/toolkit/internal/storeio"
	"github.com/lambdaidem/toolkit/lambdaidem/store"
)

const defaultRetention = 14 * 24 * time.Hour

// Config sets up a [Guard]. Only Name is required.
type Config struct {
	// Name is the operation, such as "charge-card", in at most 256 bytes of
	// printable text. It is part of every record's ID, so changing it makes
	// every key new.
	Name string

	// Retention is how long a finished key is remembered. The default is 14
	// days, the longest that SQS keeps a message.
	Retention time.Duration

	// Lease is how long a claim blocks others after its owner dies; a live owner
	// renews it. The default runs to 5 seconds past the context's deadline, and
	// is 45 seconds at most.
	Lease time.Duration

	// Wait is how long a duplicate waits for the running call's answer before it
	// gets [ErrInProgress]. The default is not at all.
	Wait time.Duration

	// HoldInDoubt answers [ErrInDoubt], until [Guard.Retry] or Forget, for work that
	// may have been done in part. The default is to run that work again, with
	// [Attempt].InDoubt set.
	HoldInDoubt bool

	// CacheSize is how many successes to keep in the process, within
	// 16 MiB. The default is none, because [Guard.Forget] cannot reach the
	// caches of other processes.
	CacheSize int

	// Breaker, if set, refuses new claims at once while the store keeps failing.
	// The default is to try the store on every call.
	Breaker *Breaker

	// Cipher, if set, encrypts each answer and each step's result before it reaches the
	// store. The default is to store them in clear.
	Cipher Cipher

	// Observer gets a report as each guarded call or batch ends. The default is
	// none.
	Observer Observer

	// Logger gets faults, and nothing on the happy path. The guard adds no key and
	// no payload, but it does log a handler's own error. The default is
	// [slog.Default].
	Logger *slog.Logger

	// Now is the only source of the times in a record. The default is [time.Now].
	Now func() time.Time
}

// Cipher is authenticated encryption with associated data, such as Tink's AEAD. It
// must be safe for concurrent use, and able to decrypt with every key that it has
// used within Config.Retention.
//
// The guard compresses an answer, and seals it bound to its record and step. A
// [Failure]'s Code and the names of steps stay in clear. A result that cannot be
// encrypted is omitted, as if it were too large. One that cannot be decrypted is
// [ErrStore], and never runs again. Answers that were stored in clear still replay.
type Cipher interface {
	Encrypt(plaintext, associatedData []byte) ([]byte, error)
	Decrypt(ciphertext, associatedData []byte) ([]byte, error)
}

// Breaker sets up a circuit breaker on new claims, for a long-lived process in
// which calls would pile up behind a failing store. While it is open, a call
// that needs the store gets [ErrStore] at once, wrapping the last cause, and does
// not run. Work that has already started is always renewed and recorded.
type Breaker struct {
	// Failures is how many claims in a row must fail to open it. The default is 5.
	Failures int
	// Cooldown is how long it stays open before it lets one claim try the store.
	// The default is 5 seconds.
	Cooldown time.Duration
}

// Guard makes one operation idempotent. It is safe for concurrent use, and
// leaves no goroutine running when a call returns.
type Guard protocol.Guard

func (g *Guard) engine() *protocol.Guard { return (*protocol.Guard)(g) }

// New returns a guard that keeps its records in s. It makes no request. A nil s
// is an error, and so is a bad field of c, which the error names, or a store that
// wraps another and would lose its staging (see [store.Wrapper]).
func New(s store.Store, c Config) (*Guard, error) {
	if err := cmp.Or(c.check(), checkStore(s)); err != nil {
		return nil, err
	}
	if c.Now == nil {
		c.Now = time.Now
	}
	link := &storeio.Link{Store: s, Cache: storeio.NewCache(c.CacheSize)}
	if b := c.Breaker; b != nil {
		link.Breaker = storeio.NewBreaker(cmp.Or(b.Failures, 5), cmp.Or(b.Cooldown, 5*time.Second))
	}
	return (*Guard)(protocol.New(protocol.Config{
		Name: c.Name, Retention: cmp.Or(c.Retention, defaultRetention), Lease: c.Lease, Wait: c.Wait, HoldInDoubt: c.HoldInDoubt,
		Observer: c.Observer.forGuard(c.Name), Logger: c.Logger, Now: c.Now, Cipher: c.Cipher,
	}, link)), nil
}

func (c *Config) check() error {
	switch {
	case strings.TrimSpace(c.Name) == "":
		return errors.New(`lambdaidem: Config.Name is required: name the operation, such as "charge-card"`)
	case len(c.Name) > protocol.MaxName || !utf8.ValidString(c.Name) || strings.ContainsFunc(c.Name, unicode.IsControl):
		return fmt.Errorf("lambdaidem: Config.Name must be printable text of at most %d bytes", protocol.MaxName)
	case c.Retention != 0 && c.Retention < time.Millisecond:
		return fmt.Errorf("lambdaidem: Config.Retention is %v: it must be at least 1ms, or 0 for the default", c.Retention)
	case c.Lease != 0 && c.Lease < time.Millisecond:
		return fmt.Errorf("lambdaidem: Config.Lease is %v: it must be at least 1ms, or 0 for the default", c.Lease)
	case c.Wait < 0:
		return fmt.Errorf("lambdaidem: Config.Wait is %v: it must not be negative", c.Wait)
	case c.CacheSize < 0:
		return fmt.Errorf("lambdaidem: Config.CacheSize is %d: it must not be negative", c.CacheSize)
	case c.Breaker != nil && (c.Breaker.Failures < 0 || c.Breaker.Cooldown < 0):
		return errors.New("lambdaidem: Config.Breaker has a negative Failures or Cooldown")
	}
	return nil
}

// mustHave refuses at start-up a wrapper that could only fail when invoked.
func mustHave(wrapper string, g *Guard, hasHandler bool) {
	if g == nil {
		panic("lambdaidem." + wrapper + ": the guard is nil; make one with lambdaidem.New")
	}
	if !hasHandler {
		panic("lambdaidem." + wrapper + ": the handler is nil")
	}
}
