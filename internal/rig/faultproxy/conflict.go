package faultproxy

import (
	"slices"
	"time"

	"github.com/tidwall/gjson"
)

// HoldTransactions keeps each later transaction open for d before it is applied. Meanwhile, as on
// AWS, another transaction on any of its items is cancelled and a plain write is refused, and each shows
// in Requests with the fault CancelledByConflict or WriteConflict. An item is known by its table and
// its string attribute "id". PartiQL statements are not checked.
func (p *Proxy) HoldTransactions(d time.Duration) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.hold = d
}

// pass forwards a request unless it is throttled or meets an open transaction.
func (p *Proxy) pass(r Request) reply {
	if refusal, throttled := p.throttle(r); throttled {
		return refusal
	}
	p.mu.Lock()
	hold := p.hold
	p.mu.Unlock()
	if hold == 0 {
		return p.forward(r)
	}
	items := itemsOf(r)
	if refusal, ok := p.lock(r, items); !ok {
		return refusal
	}
	if r.Op == "TransactWriteItems" {
		defer p.unlock(items)
		time.Sleep(hold)
	}
	return p.forward(r)
}

func (p *Proxy) lock(r Request, items []string) (refusal reply, ok bool) {
	p.mu.Lock()
	defer p.mu.Unlock()
	codes := slices.Repeat([]string{"None"}, len(items))
	for i, item := range items {
		if p.locked[item] {
			codes[i] = "TransactionConflict"
		}
	}
	switch conflict := slices.Contains(codes, "TransactionConflict"); {
	case conflict && r.Op != "TransactWriteItems":
		p.requests[r.N].Fault = WriteConflict
		return writeConflict, false
	case conflict:
		p.requests[r.N].Fault = CancelledByConflict
		return cancelled(codes), false
	case r.Op == "TransactWriteItems":
		for _, item := range items {
			p.locked[item] = true
		}
	}
	return reply{}, true
}

func (p *Proxy) unlock(items []string) {
	p.mu.Lock()
	defer p.mu.Unlock()
	for _, item := range items {
		delete(p.locked, item)
	}
}

// itemsOf names the items that a plain write or a transaction writes.
func itemsOf(r Request) (items []string) {
	for _, w := range writesOf(r) {
		items = append(items, w.Get("TableName").Str+"/"+idOf(w))
	}
	return items
}

func writesOf(r Request) []gjson.Result {
	switch r.Op {
	case "PutItem", "UpdateItem":
		return []gjson.Result{gjson.ParseBytes(r.body)}
	case "TransactWriteItems":
		return gjson.GetBytes(r.body, "TransactItems.#.*").Array()
	}
	return nil
}

func idOf(single gjson.Result) string {
	return single.Get("Key.id.S").Str + single.Get("Item.id.S").Str
}
