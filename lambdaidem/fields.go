package lambdaidem

import (
	"fmt"

	"github.com/lambdaidem/toolkit/internal/payload"
	"github.com/lambdaidem/toolkit/internal/protocol"
	verdict "github.com/lambdaidem/toolkit/internal/verdict"
)

// selectors are the checked KeyFields and FingerprintFields of a wrapper.
type selectors struct{ key, fingerprint payload.Paths }

func mustSelect(wrapper string, keyFields, fingerprintFields []string, hasKeyFunc bool) selectors {
	if hasKeyFunc && len(keyFields) > 0 {
		panic("lambdaidem." + wrapper + ": set KeyFields or Key, not both")
	}
	return selectors{mustParse(wrapper, "KeyFields", keyFields), mustParse(wrapper, "FingerprintFields", fingerprintFields)}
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
	fingerprint, err := s.fingerprint.Fingerprint(doc)
	if err != nil {
		err = fmt.Errorf("lambdaidem: %w", err)
	}
	return protocol.Event{Key: key, Fingerprint: fingerprint}, err
}
