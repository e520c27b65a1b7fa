package faultproxy

import (
	"encoding/json"
	"fmt"
	"net/http"
	"slices"
	"strconv"

	"github.com/tidwall/gjson"
)

// Fault is one way for a request to go wrong.
type Fault string

// Faults that fit any operation. Unless it says otherwise, the request is not applied.
const (
	None               Fault = ""
	Throttle           Fault = "throttle"
	ServerError        Fault = "500"
	ServerErrorApplied Fault = "500-applied"
	Hang               Fault = "hang" // until the client gives up
	HangApplied        Fault = "hang-applied"
	Reset              Fault = "reset"
	LostReply          Fault = "lost-reply" // applied, then reset
	CutReply           Fault = "cut-reply"  // applied, and the reply ends halfway
	Late               Fault = "late"       // reset, and applied only by DeliverLate
)

// Faults of particular operations. Those of a batch strike its first part and every other one after.
const (
	StatementThrottled    Fault = "statement-throttled"
	StatementConflict     Fault = "statement-conflict"
	StatementErrorApplied Fault = "statement-500-applied"
	SomeUnprocessed       Fault = "some-unprocessed"
	AllUnprocessed        Fault = "all-unprocessed"
	WriteConflict         Fault = "write-conflict" // a plain write met a transaction
	CancelledByConflict   Fault = "cancelled-by-conflict"
	CancelledByThrottle   Fault = "cancelled-by-throttle"
	InProgress            Fault = "transaction-in-progress"
)

var (
	general    = []Fault{Throttle, ServerError, ServerErrorApplied, Hang, HangApplied, Reset, LostReply, CutReply, Late}
	particular = map[string][]Fault{
		"BatchExecuteStatement": {StatementThrottled, StatementConflict, StatementErrorApplied},
		"BatchGetItem":          {SomeUnprocessed, AllUnprocessed},
		"PutItem":               {WriteConflict},
		"TransactWriteItems":    {CancelledByConflict, CancelledByThrottle, InProgress},
	}
)

// For returns every fault that fits an operation.
func For(op string) []Fault { return slices.Concat(general, particular[op]) }

// Fits reports whether f can strike an operation.
func (f Fault) Fits(op string) bool { return slices.Contains(For(op), f) }

type reply struct {
	status int
	body   []byte
}

type object = map[string]any

func replyOf(status int, body object) reply {
	data, _ := json.Marshal(body) // it holds only text and JSON that was just parsed
	return reply{status, data}
}

func exception(status int, name string) reply {
	return replyOf(status, object{"__type": errorPrefix + name, "message": "injected by faultproxy"})
}

const errorPrefix = "com.amazonaws.dynamodb.v20120810#"

var (
	serverError      = exception(http.StatusInternalServerError, "InternalServerError")
	throttledRequest = exception(http.StatusBadRequest, "ProvisionedThroughputExceededException")
	writeConflict    = exception(http.StatusBadRequest, "TransactionConflictException")
)

// write promises the whole body, and sends its first n bytes.
func (r reply) write(w http.ResponseWriter, n int) {
	w.Header().Set("Content-Type", "application/x-amz-json-1.0")
	w.Header().Set("Content-Length", strconv.Itoa(len(r.body)))
	w.WriteHeader(r.status)
	_, _ = w.Write(r.body[:n]) // the client may have given up
}

// answer applies as much of a request as its fault lets through.
func (p *Proxy) answer(r Request) reply {
	switch r.Fault {
	case Hang, Reset, Late:
		return reply{}
	case Throttle:
		return throttledRequest
	case ServerError:
		return serverError
	case ServerErrorApplied:
		p.pass(r)
		return serverError
	case WriteConflict:
		return writeConflict
	case InProgress:
		return exception(http.StatusBadRequest, "TransactionInProgressException")
	case CancelledByConflict, CancelledByThrottle:
		codes := slices.Repeat([]string{"None"}, len(itemsOf(r)))
		codes[len(codes)-1] = map[Fault]string{CancelledByConflict: "TransactionConflict", CancelledByThrottle: "ThrottlingError"}[r.Fault]
		return cancelled(codes)
	case StatementThrottled:
		return p.failStatements(r, "ThrottlingError", false, everyOther)
	case StatementConflict:
		return p.failStatements(r, "TransactionConflict", false, everyOther)
	case StatementErrorApplied:
		return p.failStatements(r, "InternalServerError", true, everyOther)
	case SomeUnprocessed, AllUnprocessed:
		return p.leaveUnprocessed(r)
	}
	return p.pass(r)
}

func cancelled(codes []string) reply {
	var reasons []object
	for _, code := range codes {
		reasons = append(reasons, object{"Code": code})
	}
	return replyOf(http.StatusBadRequest, object{
		"__type": errorPrefix + "TransactionCanceledException", "Message": fmt.Sprint("injected by faultproxy ", codes),
		"CancellationReasons": reasons,
	})
}

func raw(r gjson.Result) json.RawMessage { return json.RawMessage(r.Raw) }

func everyOther(i int) bool { return i%2 == 0 }

func (p *Proxy) failStatements(r Request, code string, applied bool, struck func(int) bool) reply {
	statements := gjson.GetBytes(r.body, "Statements").Array()
	var kept []json.RawMessage
	for i, s := range statements {
		if applied || !struck(i) {
			kept = append(kept, raw(s))
		}
	}
	var answers []gjson.Result
	if len(kept) > 0 {
		r.body = replyOf(0, object{"Statements": kept}).body
		upstream := p.forward(r)
		if answers = gjson.GetBytes(upstream.body, "Responses").Array(); len(answers) != len(kept) {
			return upstream
		}
	}
	responses := make([]any, len(statements))
	for i := range responses {
		if applied || !struck(i) {
			responses[i], answers = raw(answers[0]), answers[1:]
		}
		if struck(i) {
			responses[i] = object{"Error": object{"Code": code, "Message": "injected by faultproxy"}}
		}
	}
	return replyOf(http.StatusOK, object{"Responses": responses})
}

func (p *Proxy) leaveUnprocessed(r Request) reply {
	asked, left, found := object{}, object{}, object{}
	for table, request := range gjson.GetBytes(r.body, "RequestItems").Map() {
		var read, unread []json.RawMessage
		for i, key := range request.Get("Keys").Array() {
			if r.Fault == SomeUnprocessed && i%2 == 1 {
				read = append(read, raw(key))
			} else {
				unread = append(unread, raw(key))
			}
		}
		consistent := request.Get("ConsistentRead").Bool()
		left[table], found[table] = object{"Keys": unread, "ConsistentRead": consistent}, []any{}
		if len(read) > 0 {
			asked[table] = object{"Keys": read, "ConsistentRead": consistent}
		}
	}
	if len(asked) > 0 {
		r.body = replyOf(0, object{"RequestItems": asked}).body
		upstream := p.forward(r)
		if upstream.status != http.StatusOK {
			return upstream
		}
		for table, items := range gjson.GetBytes(upstream.body, "Responses").Map() {
			found[table] = raw(items)
		}
	}
	return replyOf(http.StatusOK, object{"Responses": found, "UnprocessedKeys": left})
}
