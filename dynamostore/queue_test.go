package dynamostore

import (
	"context"
	"testing"
	"testing/synctest"
)

func TestThoseBehindAWaiterThatGivesUpStillWaitForThoseBeforeIt(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var q itemQueue
		on := func(ids ...string) (items []StagedItem) {
			for _, id := range ids {
				items = append(items, StagedItem{target: target{"table", item{"id": text(id)}, true}})
			}
			return items
		}
		leave := q.enter(t.Context(), on("a"))
		ctx, giveUp := context.WithCancel(t.Context())
		go func() { q.enter(ctx, on("a", "b"))() }()
		synctest.Wait()
		went := map[string]chan bool{"a": make(chan bool, 1), "b": make(chan bool, 1)}
		for id, c := range went {
			go func() { q.enter(t.Context(), on(id))(); c <- true }()
		}
		synctest.Wait()

		giveUp()
		if synctest.Wait(); len(went["a"]) == 1 || len(went["b"]) == 0 {
			t.Error("want a still held by the first comer, and b free")
		}
		leave()
		if <-went["a"]; len(q.lines) > 0 {
			t.Errorf("%d lines are left behind", len(q.lines))
		}
	})
}
