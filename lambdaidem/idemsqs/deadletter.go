package idemsqs

import (
	"context"
	"crypto/rand"
	"encoding/json"
	"fmt"
	"slices"
	"strings"
	"unicode/utf8"

	"github.com/aws/aws-sdk-go-v2/service/sqs"

	"github.com/lambdaidem/toolkit/internal/payload"
)

// Sender is the part of [sqs.Client] that [DeadLetter] uses. Its role needs sqs:SendMessage.
type Sender interface {
	SendMessage(context.Context, *sqs.SendMessageInput, ...func(*sqs.Options)) (*sqs.SendMessageOutput, error)
}

// Letter is the body, in JSON, of a message that [DeadLetter] sends. It has either a
// Record or a Part.
type Letter[R any] struct {
	// Cause is the first 2,000 characters of the error that the record ended in.
	Cause string `json:"cause"`
	// Record is what the handler was to get, with all its attributes or headers.
	Record *R `json:"record,omitempty"`
	// Part is a piece of a record that does not fit in one message.
	Part *Part `json:"part,omitempty"`
}

// Part is a piece of a letter. Join the Data of those with one ID, in the order of their
// Numbers, to get the whole letter's JSON. Ignore a set that stays incomplete: its
// record was not acknowledged, and is sent again under a new ID.
type Part struct {
	ID     string `json:"id"`
	Number int    `json:"number"` // from 1
	Of     int    `json:"of"`
	Data   []byte `json:"data"`
}

const (
	// maxBody is what a queue takes by default, even one from before the limit was 1 MiB.
	maxBody = 256 << 10
	// maxPart leaves room for base64, and for a cause in which every character is escaped.
	maxPart = 180 << 10
)

// JSON allows these two characters in a string, and SQS does not.
var forSQS = strings.NewReplacer("\ufffe", `\ufffe`, "\uffff", `\uffff`)

// DeadLetter returns a func for BatchOptions.DeadLetter that sends each record, as a
// [Letter], to a standard or FIFO queue. A stream or a FIFO group can then go on past a
// record that no retry can help. SQS cannot redrive these messages, so for a standard
// queue prefer [Wrap] alone.
//
// A letter of more than 256 KiB is sent in parts. On a FIFO queue all letters are in one
// group, in the order that they were sent. A record is not acknowledged if sending fails,
// or if JSON would drop some of it, such as an unexported field.
//
// DeadLetter panics on a nil client or an empty URL.
func DeadLetter[R any](client Sender, queueURL string) func(context.Context, R, error) error {
	if client == nil || queueURL == "" {
		panic("idemsqs.DeadLetter: it needs a client and a queue's URL")
	}
	return func(ctx context.Context, record R, cause error) error {
		bodies, err := encode(record, cause)
		if err != nil {
			return fmt.Errorf("idemsqs: cannot encode the record: %w", err)
		}
		for _, body := range bodies {
			in := &sqs.SendMessageInput{QueueUrl: &queueURL, MessageBody: &body}
			if strings.HasSuffix(queueURL, ".fifo") {
				// By their content SQS would drop the second of two records that look alike.
				in.MessageGroupId, in.MessageDeduplicationId = new("dead-letters"), new(rand.Text())
			}
			if _, err := client.SendMessage(ctx, in); err != nil {
				return err
			}
		}
		return nil
	}
}

func encode[R any](record R, cause error) (bodies []string, err error) {
	why := strings.ToValidUTF8(fmt.Sprintf("%.2000s", fmt.Sprint(cause)), "\ufffd")
	whole, err := payload.MarshalWhole(Letter[R]{Cause: why, Record: &record})
	if err != nil {
		return nil, err
	}
	// A json.RawMessage may hold any bytes.
	if body := forSQS.Replace(string(whole)); len(body) <= maxBody && utf8.ValidString(body) {
		return []string{body}, nil
	}
	id, pieces := rand.Text(), slices.Collect(slices.Chunk(whole, maxPart))
	for i, data := range pieces {
		body, _ := json.Marshal(Letter[R]{Cause: why, Part: &Part{id, i + 1, len(pieces), data}}) // text, numbers and bytes always encode
		bodies = append(bodies, forSQS.Replace(string(body)))
	}
	return bodies, nil
}
