package faultproxy

import (
	"slices"
	"strings"
	"time"

	"github.com/tidwall/gjson"
)

// LimitWrites gives the table a capacity in write units a second, of which it saves up a second's
// worth; 0 lifts the limit. A write costs a unit for each started KB of what it sends, refused or
// not, and twice that in a transaction. Past the capacity a PutItem or an UpdateItem is throttled, a
// transaction is cancelled, and a batch's statements are throttled one by one inside a 200. Each
// shows in Requests with the fault Throttle, CancelledByThrottle or StatementThrottled.
func (p *Proxy) LimitWrites(unitsPerSecond int) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.capacity = bucket{rate: float64(unitsPerSecond), units: float64(unitsPerSecond), at: time.Now()}
}

// ThrottleKey throttles every write of the item with this "id", in the ways that LimitWrites does.
// Reads go through. The empty ID lifts it.
func (p *Proxy) ThrottleKey(id string) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.hotKey = id
}

type bucket struct {
	rate, units float64
	at          time.Time
}

// take lets a write that is larger than the bucket through when it is full, into debt.
func (b *bucket) take(units int) bool {
	if b.rate == 0 {
		return true
	}
	now := time.Now()
	b.units, b.at = min(b.units+now.Sub(b.at).Seconds()*b.rate, b.rate), now
	if b.units < min(float64(units), b.rate) {
		return false
	}
	b.units -= float64(units)
	return true
}

// throttle answers a request of which the table cannot take all.
func (p *Proxy) throttle(r Request) (refusal reply, throttled bool) {
	fault, over := p.meter(r)
	switch fault {
	case Throttle:
		return throttledRequest, true
	case StatementThrottled:
		return p.failStatements(r, "ThrottlingError", false, func(i int) bool { return over[i] }), true
	case CancelledByThrottle:
		codes := make([]string, len(over))
		for i := range over {
			codes[i] = map[bool]string{true: "ThrottlingError", false: "None"}[over[i]]
		}
		return cancelled(codes), true
	}
	return reply{}, false
}

// meter charges for a request's writes, and says which of them are over the limit.
func (p *Proxy) meter(r Request) (fault Fault, over []bool) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.capacity.rate == 0 && p.hotKey == "" {
		return None, nil
	}
	fault, price, writes := billed(r)
	for _, w := range writes {
		hot := p.hotKey != "" && (idOf(w) == p.hotKey ||
			slices.ContainsFunc(w.Get("Parameters.#.S").Array(), func(s gjson.Result) bool { return s.Str == p.hotKey }))
		over = append(over, hot || !p.capacity.take(price*unitsOf(w)))
	}
	if !slices.Contains(over, true) {
		return None, nil
	}
	p.requests[r.N].Fault = fault
	return fault, over
}

// billed returns a request's writes, the price of a unit in it, and how it is throttled.
func billed(r Request) (fault Fault, price int, writes []gjson.Result) {
	switch r.Op {
	case "BatchExecuteStatement":
		return StatementThrottled, 1, gjson.GetBytes(r.body, "Statements").Array()
	case "TransactWriteItems":
		return CancelledByThrottle, 2, writesOf(r)
	}
	return Throttle, 1, writesOf(r)
}

func unitsOf(write gjson.Result) int {
	size := 0
	write.Get("[Item,Parameters,ExpressionAttributeValues]").ForEach(func(_, values gjson.Result) bool {
		values.ForEach(func(name, value gjson.Result) bool {
			size += len(name.Str) + len(value.Get("S").Str) + len(value.Get("N").Str) + len(strings.TrimRight(value.Get("B").Str, "="))*3/4
			return true
		})
		return true
	})
	return max(1, (size+1023)/1024)
}
