package protocol

import (
	"crypto/sha256"
	"encoding/binary"
	"encoding/hex"
	"errors"
	"fmt"

	verdict "github.com/lambdaidem/toolkit/internal/verdict"
)

const (
	// MaxKey is the longest key in bytes.
	MaxKey = 4 << 10
	// MaxName is the longest name of a guard or a step.
	MaxName = 256
)

// RecordID returns the ID under which the guard of that name stores a key.
func RecordID(name, tenant, key string) (string, error) {
	if key == "" {
		return "", verdict.NoKey(errors.New("the key is empty"))
	}
	if len(key) > MaxKey {
		return "", verdict.NoKey(fmt.Errorf("the key is %d bytes long and the limit is 4 KiB (%d)", len(key), MaxKey))
	}
	sum := digest(key, tenant)
	var text [2 * sha256.Size]byte
	hex.Encode(text[:], sum[:])
	return name + "#" + string(text[:]), nil
}

// AttemptKey returns the UUID that is the same for every attempt at a record, or
// at one of its steps.
func AttemptKey(id, step string) string {
	u := digest(id, step)
	u[6], u[8] = u[6]&0x0f|0x80, u[8]&0x3f|0x80 // version 8 of RFC 9562
	return fmt.Sprintf("%x-%x-%x-%x-%x", u[:4], u[4:6], u[6:8], u[8:10], u[10:16])
}

// digest frames each part by its length, so that no two lists share an input.
func digest(parts ...string) [sha256.Size]byte {
	b := make([]byte, 0, 256)
	for _, p := range parts {
		b = append(binary.BigEndian.AppendUint32(b, uint32(len(p))), p...)
	}
	return sha256.Sum256(b)
}
