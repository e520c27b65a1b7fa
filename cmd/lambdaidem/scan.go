package main

import (
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/aws/aws-sdk-go-v2/service/dynamodb"
	"github.com/aws/aws-sdk-go-v2/service/dynamodb/types"

	"github.com/lambdaidem/toolkit/dynamostore"
	"github.com/lambdaidem/toolkit/lambdaidem/store"
)

type item = map[string]types.AttributeValue

// scanFlags set the pace of a scan.
type scanFlags struct {
	PageSize int32         `default:"5000" help:"The most items that one request reads."`
	Progress time.Duration `default:"2s" help:"How often long work reports on standard error."`
}

// search is one scan of the table for the records that a filter matches.
type search struct {
	connection
	scanFlags
	filter       *filterFlags
	guard, after string // either may be empty
	limit        int    // or 0

	found, scanned int
}

// run hands each match to use, with a nil record if it is unreadable. It reports
// whether the limit stopped it.
func (s *search) run(a *app, use func(*store.Record, recordView)) (more bool, _ error) {
	if s.limit < 0 || s.PageSize < 1 {
		return false, misuse("--limit must not be negative, and --page-size must be at least 1")
	}
	full := func() bool { return s.limit > 0 && s.found == s.limit }
	progress := a.every(s.Progress)
	for pages := dynamodb.NewScanPaginator(s.client, s.request()); pages.HasMorePages(); {
		if full() {
			return true, nil
		}
		page, err := pages.NextPage(a.ctx)
		if err != nil {
			return true, fmt.Errorf("cannot scan table %q: check its name, the Region, and that dynamodb:Scan is allowed: %w", s.flags.Table, err)
		}
		ids, replies, err := s.read(a, page.Items)
		if err != nil {
			return true, err
		}
		s.scanned += int(page.ScannedCount)
		for i, reply := range replies {
			view := recordView{ID: ids[i], Status: statusUnreadable}
			switch now := time.Now(); {
			case reply.Err == nil && reply.Record == nil: // it has just been removed
				continue
			case reply.Err == nil, reply.Record != nil && reply.Record.Gone(now):
				view = summarize(reply.Record, now)
			case errors.Is(reply.Err, store.ErrUnreadable):
				reply.Record = nil
			default:
				return true, fmt.Errorf("cannot read record %s, or its receipt: %w", ids[i], reply.Err)
			}
			if !s.filter.matches(view) {
				continue
			}
			if full() {
				return true, nil
			}
			s.found++
			use(reply.Record, view)
		}
		progress("scanning: %d found in %d items so far", s.found, s.scanned)
	}
	return false, nil
}

// read returns the guard's records in a page, as a guard would see them.
func (s *search) read(a *app, items []item) (ids []string, replies []store.Reply, _ error) {
	reader := s.connection.guard(0)
	for _, it := range items {
		id, ok := s.idOf(it)
		if !ok {
			return nil, nil, misuse("the table's records have no string %q: pass --partition-key", s.flags.PartitionKey)
		}
		if s.guard != "" && guardOf(id) != s.guard { // the scan lets "a#b" pass for "a"
			continue
		}
		r, whole, err := s.store.Peek(it)
		reply := store.Reply{Record: r, Err: err}
		if err == nil && !whole && time.Now().Before(r.ExpiresAt) { // only its parts say whether it failed
			reply = reader.Read(a.ctx, id)
		}
		ids, replies = append(ids, id), append(replies, reply)
	}
	return ids, reader.WithReceipts(a.ctx, replies), nil
}

func (s *search) request() *dynamodb.ScanInput {
	states := []store.State{store.Running, store.Released} // a bulk call's claims stay running when they are done
	if s.filter.wants(statusFailed) || s.filter.wants(statusCompleted) || s.filter.wants(statusUnreadable) {
		states = append(states, store.Completed)
	}
	request := s.scanRequest(s.PageSize, states...)
	if s.guard != "" {
		*request.FilterExpression += " AND begins_with(#id, :guard)"
		request.ExpressionAttributeNames["#id"], request.ExpressionAttributeValues[":guard"] = s.flags.PartitionKey, text(s.guard+"#")
	}
	if s.after != "" {
		request.ExclusiveStartKey = item{s.flags.PartitionKey: text(s.after)}
		if s.flags.SortKey != "" {
			request.ExclusiveStartKey[s.flags.SortKey] = text(s.flags.SortValue)
		}
	}
	return request
}

// scanRequest returns a scan for the records in those states, and for no other item.
func (c connection) scanRequest(pageSize int32, states ...store.State) *dynamodb.ScanInput {
	names, values := map[string]string{"#state": dynamostore.StateAttribute}, item{}
	var choices []string
	for _, state := range states {
		name := ":" + state.String()
		choices, values[name] = append(choices, name), text(state.String())
	}
	filter := "#state IN (" + strings.Join(choices, ", ") + ")"
	if c.flags.SortKey != "" {
		filter += " AND #sort = :sort"
		names["#sort"], values[":sort"] = c.flags.SortKey, text(c.flags.SortValue)
	}
	return &dynamodb.ScanInput{
		TableName: &c.flags.Table, FilterExpression: &filter, ExpressionAttributeNames: names, ExpressionAttributeValues: values, Limit: &pageSize,
	}
}

func (c connection) idOf(it item) (string, bool) {
	id, ok := it[c.flags.PartitionKey].(*types.AttributeValueMemberS)
	if !ok {
		return "", false
	}
	return id.Value, true
}

func text(s string) types.AttributeValue { return &types.AttributeValueMemberS{Value: s} }
