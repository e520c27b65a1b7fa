package main

import (
	"strings"
	"time"
)

// latency is how long the proxy takes over every request. Its zero value is as measured on AWS.
type latency struct {
	flat  bool
	every time.Duration
}

func flat(d time.Duration) latency { return latency{true, d} }

// The medians that github.com/alexdebrie/dynamodb-performance-testing measured from Lambda in
// 2020: a put, and batch writes and transactions of 5 and of 25 items.
const (
	measuredPut                                 = 7550 * time.Microsecond
	measuredBatch5, measuredBatch25             = 8140 * time.Microsecond, 10200 * time.Microsecond
	measuredTransaction5, measuredTransaction25 = 25300 * time.Microsecond, 32100 * time.Microsecond
)

// of takes other sizes to lie on the line through the measured two, and a read to be as slow as a write.
func (l latency) of(operation string, items int) time.Duration {
	line := func(at5, at25 time.Duration) time.Duration { return at5 + (at25-at5)*time.Duration(items-5)/20 }
	switch {
	case l.flat:
		return l.every
	case strings.HasPrefix(operation, "Transact"):
		return line(measuredTransaction5, measuredTransaction25)
	case strings.HasPrefix(operation, "Batch"):
		return line(measuredBatch5, measuredBatch25)
	}
	return measuredPut
}

func (l latency) String() string {
	if l.flat {
		return l.every.String()
	}
	return "as measured on AWS"
}

// itemsIn counts what a batch or a transaction is about, without the cost of parsing it.
func itemsIn(operation, request string) int {
	switch operation {
	case "BatchExecuteStatement":
		return strings.Count(request, `"Statement":`)
	case "BatchGetItem":
		return strings.Count(request, `"id":`)
	}
	return strings.Count(request, `"TableName":`)
}
