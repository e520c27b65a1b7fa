package answer

import (
	"encoding/binary"
	"errors"
	"fmt"

	"github.com/lambdaidem/toolkit/internal/squeeze"
	verdict "github.com/lambdaidem/toolkit/internal/verdict"
	"github.com/lambdaidem/toolkit/lambdaidem/store"
)

// Cipher is authenticated encryption with associated data.
type Cipher interface {
	Encrypt(plaintext, associatedData []byte) ([]byte, error)
	Decrypt(ciphertext, associatedData []byte) ([]byte, error)
}

// The first byte of a plaintext says how the rest is packed.
const (
	plain      = 0
	compressed = 1
)

// Shorter data would not save a write unit.
const compressAbove = 512

// Seal compresses and encrypts the answer of record id, or of one of its steps. With
// a nil cipher, or no data, it returns the answer as it is.
func Seal(c Cipher, id, step string, a store.Answer) (store.Answer, error) {
	if c == nil || len(a.Data) == 0 {
		return a, nil
	}
	if f := verdict.FailureIn(Err(id, a)); f != nil {
		a.Code = f.Code
	}
	var text []byte
	if len(a.Data) > compressAbove {
		text = squeeze.Compress([]byte{compressed}, a.Data)
	}
	if text == nil || len(text) > len(a.Data) {
		text = append(append(text[:0], plain), a.Data...)
	}
	var err error
	if a.Data, err = c.Encrypt(text, binding(id, step, a)); err != nil {
		err = fmt.Errorf("Config.Cipher could not encrypt it: %w", err)
	}
	a.Sealed = true
	return a, err
}

// Open undoes [Seal]. Its error wraps [store.ErrUnreadable].
func Open(c Cipher, id, step string, a store.Answer) (store.Answer, error) {
	if !a.Sealed {
		return a, nil
	}
	if c == nil {
		return store.Answer{}, fmt.Errorf("%w: its answer is sealed, and this guard has no Config.Cipher", store.ErrUnreadable)
	}
	text, err := c.Decrypt(a.Data, binding(id, step, a))
	switch {
	case err != nil:
	case len(text) == 0 || text[0] > compressed:
		err = errors.New("it is malformed")
	case text[0] == compressed:
		text, err = squeeze.Decompress(text[1:])
	default:
		text = text[1:]
	}
	if err != nil {
		return store.Answer{}, fmt.Errorf("%w: Config.Cipher cannot open its answer; does it still have the key that sealed it? %w", store.ErrUnreadable, err)
	}
	return store.Answer{Failed: a.Failed, Encoding: a.Encoding, Data: text}, nil
}

// binding is the associated data, which keeps a ciphertext from being moved to
// another record or step, or read as another kind of answer.
func binding(id, step string, a store.Answer) []byte {
	b := []byte{byte(a.Encoding), 0}
	if a.Failed {
		b[1] = 1
	}
	b = append(binary.AppendUvarint(b, uint64(len(id))), id...)
	return append(b, step...)
}
