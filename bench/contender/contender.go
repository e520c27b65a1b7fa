// Package contender is what the benchmark and the processes that it times agree on.
//
// A contender reads a [Turn] and then its events from standard input, one to a line, and prints
// a [Report]. It times each invocation from the event's bytes to the answer's.
package contender

import (
	"bufio"
	"context"
	"encoding/base32"
	"encoding/json"
	"log"
	"math/rand/v2"
	"os"
	"runtime/pprof"
	"sync/atomic"
	"syscall"
	"time"

	"github.com/aws/aws-lambda-go/lambda"
	"github.com/aws/aws-lambda-go/lambdacontext"
)

// Kind is a kind of Lambda function.
type Kind string

// The kinds of function. Only lambdaidem has Do.
const (
	Do    Kind = "do"
	Event Kind = "event"
	HTTP  Kind = "http"
	SQS   Kind = "sqs"
)

// Write is what a handler writes to the table for each record.
type Write string

// The writes. The zero Write is none.
const (
	OwnItem Write = "item"    // a new item, whose ID begins with ItemPrefix
	Counter Write = "counter" // an addition to the one item with this ID
)

// ItemPrefix begins the ID of each item that a handler puts.
const ItemPrefix = "item#"

// Function says which function to invoke. Only lambdaidem heeds the fields after Write.
type Function struct {
	Kind        Kind
	Concurrency int // of a batch's records
	Write       Write
	Stage       bool // the write commits with the record, so it happens exactly once
	Bulk        bool // one call takes the records, whatever Concurrency is; its writes are staged
	Result      int  // about how many bytes the handler returns
	Steps       int
	Cache       bool
}

// Turn asks for a few invocations, one after another.
type Turn struct {
	Function Function
	Events   int
	Profile  string // if set, a CPU profile runs from now until the input ends
}

// Report is what a turn took. Times are in milliseconds.
type Report struct {
	Wall    []float64
	CPU     float64 // of the whole process, user and system
	Runs    int     // of the handler
	Answers []string
}

// Order is every payload and every result.
type Order struct {
	ID    string        `json:"id"`
	Sleep time.Duration `json:"sleep,omitempty"` // how long the handler takes
	Items []Item        `json:"items,omitempty"`
}

// Item is a line of an order.
type Item struct {
	SKU      string `json:"sku"`
	Quantity int    `json:"quantity"`
}

// Done is the ID of every handler's result.
const Done = "done"

// NewOrder returns an order of about size bytes of JSON, which compress to a little under half.
func NewOrder(id string, size int) Order {
	o, random := Order{ID: id}, rand.NewChaCha8([32]byte{})
	for range size / 77 {
		var sku [32]byte
		_, _ = random.Read(sku[:]) // never fails
		o.Items = append(o.Items, Item{base32.StdEncoding.EncodeToString(sku[:])[:52], 1 + int(sku[0])%9})
	}
	return o
}

// Runs is for handlers to count themselves in.
var Runs atomic.Int64

// Serve takes turns until its input ends. build returns a handler as lambda.Start takes it. Any
// error ends the process.
func Serve(build func(Function) any) {
	in := bufio.NewScanner(os.Stdin)
	in.Buffer(nil, 8<<20)
	handlers, profiling := map[Function]lambda.Handler{}, false
	for in.Scan() {
		var turn Turn
		must(json.Unmarshal(in.Bytes(), &turn))
		var events [][]byte
		for len(events) < turn.Events && in.Scan() {
			events = append(events, append([]byte(nil), in.Bytes()...))
		}
		if handlers[turn.Function] == nil {
			handlers[turn.Function] = lambda.NewHandler(build(turn.Function))
		}
		if turn.Profile != "" && !profiling {
			file, err := os.Create(turn.Profile)
			must(err)
			must(pprof.StartCPUProfile(file))
			defer pprof.StopCPUProfile()
			profiling = true
		}
		must(json.NewEncoder(os.Stdout).Encode(invoke(handlers[turn.Function], events)))
	}
	must(in.Err())
}

func invoke(h lambda.Handler, events [][]byte) (r Report) {
	before := cpu()
	for _, event := range events {
		began := time.Now()
		ctx, cancel := context.WithTimeout(context.Background(), time.Minute)
		answer, err := h.Invoke(lambdacontext.NewContext(ctx, &lambdacontext.LambdaContext{
			AwsRequestID: "8f5b1c52-7d0e-4c39-9a41-6e2f0b7d3a18",
		}), event)
		cancel()
		r.Wall = append(r.Wall, Milliseconds(time.Since(began)))
		must(err)
		r.Answers = append(r.Answers, string(answer))
	}
	r.CPU, r.Runs = cpu()-before, int(Runs.Swap(0))
	return r
}

// cpu returns the milliseconds of CPU time that this process has used.
func cpu() float64 {
	var usage syscall.Rusage
	must(syscall.Getrusage(syscall.RUSAGE_SELF, &usage))
	return Milliseconds(time.Duration(usage.Utime.Nano() + usage.Stime.Nano()))
}

// Milliseconds returns d in the unit of a [Report].
func Milliseconds(d time.Duration) float64 { return d.Seconds() * 1000 }

func must(err error) {
	if err != nil {
		log.Fatal(err)
	}
}
