package lambdaidem

// This file holds what several adapters share in reading events.

import (
	"context"
	"encoding/base64"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/lambdaidem/toolkit/internal/protocol"
)

// jsonObject builds the payload of a record that has no body. Its members are
// named one by one, so that a new field in AWS's types changes no fingerprint.
type jsonObject = map[string]any

// errNotFrom refuses an event of another kind, which decodes as an empty batch
// and which Lambda would take as done. Outside Lambda it is only a zero value.
func errNotFrom(ctx context.Context, source, member string) error {
	if requestID, _ := protocol.Invocation(ctx); requestID == "" {
		return nil
	}
	return fmt.Errorf("lambdaidem: the event is not from %s: it has no %s", source, member)
}

// checkRecords refuses an event whose list, which is named member, is missing or
// has another source's records. Several sources call theirs "Records".
func checkRecords[R any](ctx context.Context, source, member string, records []R, own func(*R) bool) error {
	if records == nil {
		return errNotFrom(ctx, source, member)
	}
	for i := range records {
		if !own(&records[i]) {
			return fmt.Errorf("lambdaidem: the event is not from %s: %s[%d] is another source's, or empty", source, member, i)
		}
	}
	return nil
}

// nameIn returns the name of the queue, topic, stream or table in an ARN. The
// Region and account are left out, since a copy may come through another.
func nameIn(arn string) string {
	for range 5 {
		_, arn, _ = strings.Cut(arn, ":")
	}
	if _, path, typed := strings.Cut(arn, "/"); typed { // "table/name/stream/time"
		arn, _, _ = strings.Cut(path, "/")
	}
	return arn
}

func verbatim(text string) string { return text }

// listed is a record and the name of the partition or queue that it came from.
type listed[R any] struct {
	list   string
	record *R
}

// flatten keeps each list in order, and sorts the lists by name, so that a batch
// runs the same way each time.
func flatten[R any](lists map[string][]R) []listed[R] {
	var all []listed[R]
	for _, name := range slices.Sorted(maps.Keys(lists)) {
		for i := range lists[name] {
			all = append(all, listed[R]{name, &lists[name][i]})
		}
	}
	return all
}

func decodeBase64(member, text string) ([]byte, error) {
	data, err := base64.StdEncoding.DecodeString(text)
	if err != nil {
		return nil, fmt.Errorf("lambdaidem: the record's %s is not base64, as Lambda sends it: %w", member, err)
	}
	return data, nil
}
