package dynamostore

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"slices"

	"github.com/aws/aws-sdk-go-v2/aws"

	"github.com/lambdaidem/toolkit/lambdaidem/store"
)

// A trail lists the writes of a record that have parts, so that they can all be
// wiped when it is forgotten. A write enters the trail before it sends a part,
// and every write of the record's item is conditional on the trail that it
// inherits. So no part exists unlisted. A record that was never large has no trail.
type trail []spreadWrite

// spreadWrite is part of the stored format.
type spreadWrite struct {
	Owner   string `json:"owner"`
	Version int64  `json:"version"`
	Parts   int    `json:"parts"`
	// The write's fence, which tells whether it can still land.
	OverOwner   string `json:"over_owner,omitempty"`
	OverVersion int64  `json:"over_version,omitempty"`
	// Unlisted says that the write kept no trail, so its owner's earlier ones may have parts.
	Unlisted bool `json:"unlisted,omitempty"`
}

// maxTrail keeps a trail within the room that partSize leaves in an item.
const maxTrail = 32

func (w spreadWrite) fence() store.Fence { return store.Fence{Owner: w.Owner, Version: w.Version} }

func (t trail) has(write store.Fence) bool {
	return slices.ContainsFunc(t, func(w spreadWrite) bool { return w.fence() == write })
}

func trailOf(id string, it item) (t trail, err error) {
	if listed := it[attrTrail]; listed != nil {
		err := json.Unmarshal([]byte(textOf(listed)), &t)
		if err != nil || slices.ContainsFunc(t, func(w spreadWrite) bool { return w.Parts < 0 || w.Parts > maxParts }) {
			return nil, fmt.Errorf("%w: item %s has a malformed %s", store.ErrUnreadable, id, attrTrail)
		}
	}
	if isSpread(it) && !t.has(fenceOf(it)) {
		r, parts, err := head(id, it)
		if err != nil {
			return nil, err
		}
		t = append(t, spreadWrite{Owner: r.Owner, Version: r.Version, Parts: parts, Unlisted: true})
	}
	return t, nil
}

// on returns a copy of it that has the trail.
func (t trail) on(it item) item {
	if len(t) == 0 && it[attrTrail] == nil {
		return it
	}
	it = maps.Clone(it)
	if delete(it, attrTrail); len(t) > 0 {
		listed, _ := json.Marshal(t) // only text and numbers
		it[attrTrail] = text(string(listed))
	}
	return it
}

// erased reports whether r counts as absent from the moment that it is written.
func erased(r *store.Record) bool { return r.State == store.Released && r.Gone(r.UpdatedAt) }

// forgets reports whether the write erases another owner's record.
func (p packed) forgets() bool {
	return erased(&p.Record) && p.Expect != store.Fence{} && p.Expect.Owner != p.Record.Owner
}

// announce adds a large write to t, the trail of stored. It returns both as they
// then are.
func (s *Store) announce(ctx context.Context, p packed, t trail, stored item) (trail, item, error) {
	if t.has(p.Record.Fence()) {
		return t, stored, nil
	}
	spent := slices.IndexFunc(t, func(w spreadWrite) bool {
		return w.fence() != fenceOf(stored) && !admits(store.Fence{Owner: w.OverOwner, Version: w.OverVersion}, stored)
	})
	if len(t) >= maxTrail && spent >= 0 {
		if err := s.wipe(ctx, &p.Record, t[spent]); err != nil {
			return nil, nil, err
		}
		t = slices.Delete(t, spent, spent+1)
	}
	t = append(t, spreadWrite{
		Owner: p.Record.Owner, Version: p.Record.Version, Parts: len(p.parts),
		OverOwner: p.Expect.Owner, OverVersion: p.Expect.Version,
	})
	// The guard's first write of a key is small. For any other caller's, the trail
	// lands with the write: a reader would take one on an erased record for a wipe.
	if r, _, err := head(p.Record.ID, stored); err != nil || erased(r) {
		return t, stored, nil //nolint:nilerr // there is no record to keep the trail
	}
	listed := t.on(stored)
	return t, listed, s.putItem(ctx, s.fencedPut(listed, fenceOf(stored), stored))
}

// finishWipe wipes the parts on the trail of r's item if r is erased, and then
// drops the trail. Until then, anyone who meets the item can finish the job.
func (s *Store) finishWipe(ctx context.Context, r *store.Record, it item) error {
	if it[attrTrail] == nil || !erased(r) {
		return nil
	}
	t, err := trailOf(r.ID, it)
	for i := 0; i < len(t) && err == nil; i++ {
		err = s.wipe(ctx, r, t[i])
	}
	if err == nil {
		err = s.putItem(ctx, s.fencedPut(trail(nil).on(it), r.Fence(), it))
	}
	if _, overtaken := refusal(err); overtaken || err == nil {
		return nil
	}
	if errors.Is(err, store.ErrThrottled) { // which would say that r was not written
		err = errors.New(err.Error())
	}
	return fmt.Errorf("dynamostore: %s is forgotten, but its parts are not all wiped; forget it again: %w", r.ID, err)
}

// wipe overwrites the parts of w with empty items, as the role may not delete.
func (s *Store) wipe(ctx context.Context, r *store.Record, w spreadWrite) error {
	err := s.putParts(ctx, r, w.fence(), make([][]byte, w.Parts))
	if err != nil || !w.Unlisted {
		return err
	}
	return eachPart(int(w.Version-1), func(earlier int) error {
		for n := range maxParts {
			put := s.part(r, partID(r.ID, store.Fence{Owner: w.Owner, Version: int64(earlier + 1)}, n), nil)
			put.ConditionExpression, put.ExpressionAttributeNames = aws.String("attribute_exists(#id)"), map[string]string{"#id": s.options.PartitionKey}
			err := s.putItem(ctx, put)
			if _, absent := refusal(err); absent {
				break
			} else if err != nil {
				return err
			}
		}
		return nil
	})
}
