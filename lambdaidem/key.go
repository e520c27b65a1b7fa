package lambdaidem

import (
	"slices"
	"strconv"

	"github.com/lambdaidem/toolkit/internal/protocol"
)

// MaxKey is the longest key in bytes. A longer one is [ErrNoKey].
const MaxKey = protocol.MaxKey

// JoinKey makes one key of several parts. For a given number of parts, no two
// lists give the same key. A single part is returned as it is. If any part is
// empty, so is the key, which the guard refuses.
func JoinKey(parts ...string) string {
	if len(parts) == 0 || slices.Contains(parts, "") {
		return ""
	}
	var prefix []byte
	for _, p := range parts[:len(parts)-1] {
		prefix = strconv.AppendInt(prefix, int64(len(p)), 10)
		prefix = append(append(append(prefix, ':'), p...), ':')
	}
	return string(prefix) + parts[len(parts)-1]
}

// RecordID returns the ID under which the guard of that name stores a key.
// tenant is Lambda's tenant ID, and empty without tenant isolation. An empty key
// or one past [MaxKey] is [ErrNoKey].
func RecordID(name, tenant, key string) (string, error) { return protocol.RecordID(name, tenant, key) }
