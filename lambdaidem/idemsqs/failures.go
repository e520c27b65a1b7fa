package idemsqs

import (
	"fmt"
	"maps"
	"time"

	"github.com/aws/aws-lambda-go/events"

	"github.com/lambdaidem/toolkit/internal/batch"
	"github.com/lambdaidem/toolkit/lambdaidem"
)

// prospect is what a retry can do for a failed message. The zero value may work later.
type prospect struct {
	hopeless bool
	lease    time.Duration // another call holds its key for this long
}

// failures returns the messages that must not be deleted, by ID. So if an ID is in the
// batch twice, both copies stay.
func failures(messages []events.SQSMessage, response events.SQSEventResponse, err error, tally *batch.Tally) map[string]prospect {
	known := make(map[string]prospect, len(tally.Setbacks))
	for _, s := range tally.Setbacks {
		p := prospect{s.Hopeless, s.Lease}
		if other, ok := known[s.Name]; ok { // the message has several records
			p = prospect{p.hopeless && other.hopeless, max(p.lease, other.lease)}
		}
		known[s.Name] = p
	}
	failed := make(map[string]prospect, len(messages))
	for i := range messages {
		failed[messages[i].MessageId] = known[messages[i].MessageId]
	}

	listed := make(map[string]bool, len(response.BatchItemFailures))
	for _, f := range response.BatchItemFailures {
		if _, ok := failed[f.ItemIdentifier]; !ok || f.ItemIdentifier == "" {
			return failed // as Lambda would
		}
		listed[f.ItemIdentifier] = true
	}
	// Beside an error the list may be incomplete, unless it is that of the adapter's own batch.
	if err == nil || len(tally.Setbacks) > 0 {
		maps.DeleteFunc(failed, func(id string, _ prospect) bool { return !listed[id] })
	}
	return failed
}

// batchError fails an invocation that only listed its failures, as the adapter would
// have without ReportBatchItemFailures.
func batchError(response events.SQSEventResponse, tally *batch.Tally, messages int) error {
	if len(tally.Setbacks) == 0 {
		return fmt.Errorf("idemsqs: the handler listed %d of %d messages as failed", len(response.BatchItemFailures), messages)
	}
	err := &lambdaidem.BatchError{Total: tally.Records}
	for _, s := range tally.Setbacks {
		err.Errors = append(err.Errors, s.Err)
	}
	return err
}
