package lambdaidem

import (
	"fmt"

	"github.com/lambdaidem/toolkit/internal/payload"
	"github.com/lambdaidem/toolkit/internal/protocol"
	verdict "github.com/lambdaidem/toolkit/internal/verdict"
)

// selectors are a wrapper's checked options for telling events apart.
type selectors struct {
	key, fingerprint payload.Paths
	keyOnly          bool
}

func mustSelect(wrapper string, keyFields, fingerprintFields []string, hasKeyFunc, keyOnly bool) selectors {
	if hasKeyFunc && len(keyFields) > 0 {
		panic("lambdaidem." + wrapper + ": set KeyFields or Key, not both")
	}
	if keyOnly && len(fingerprintFields) > 0 {
		panic("lambdaidem." + wrapper + ": set FingerprintFields or KeyOnly, not both")
	}
	return selectors{mustParse(wrapper, "KeyFields", keyFields), mustParse(wrapper, "FingerprintFields", fingerprintFields), keyOnly}
}

func mustParse(wrapper, option string, fields []string) payload.Paths {
	paths, err := payload.ParsePaths(fields)
	if err != nil {
		panic(fmt.Sprintf("lambdaidem.%s: %s: %v", wrapper, option, err))
	}
	return paths
}

func (s selectors) keyOf(doc []byte) (string, error) {
	parts, err := s.key.Keys(doc)
	return JoinKey(parts...), err
}

// event pairs a key, or the reason that there is none, with the fingerprint of doc.
func (s selectors) event(key string, keyErr error, doc []byte) (protocol.Event, error) {
	if keyErr != nil {
		return protocol.Event{}, verdict.NoKey(keyErr)
	}
	digests, err := s.fingerprint.Print(doc)
	if err != nil {
		err = fmt.Errorf("lambdaidem: %w", err)
	}
	return protocol.Event{Key: key, Print: digests, KeyOnly: s.keyOnly}, err
}
