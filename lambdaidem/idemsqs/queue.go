package idemsqs

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"strconv"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws/arn"
	"github.com/aws/aws-sdk-go-v2/service/sqs"
	"github.com/aws/aws-sdk-go-v2/service/sqs/types"
)

// freshFor bounds how long we hurry messages to a dead-letter queue that was removed.
const freshFor = time.Minute

// queue is a queue's settings. Each is zero if it could not be read.
type queue struct {
	url         *string
	maxReceives int // 0 if there is no dead-letter queue
	retention   time.Duration
	read        time.Time
}

// describe returns as much as it could learn, even with an error.
func (w *wrapper) describe(ctx context.Context, queueARN string) (q queue, err error) {
	if known, ok := w.queues.Load(queueARN); ok {
		if q = known.(queue); time.Since(q.read) < freshFor {
			return q, nil
		}
		q = queue{url: q.url}
	} else if q.url, err = w.locate(ctx, queueARN); err != nil {
		return q, err
	}
	defer func() { w.queues.Store(queueARN, q) }()

	// The deletes matter more, so they get half of the time.
	deadline, _ := ctx.Deadline()
	ctx, cancel := context.WithTimeout(ctx, time.Until(deadline)/2)
	defer cancel()
	out, err := w.client.GetQueueAttributes(ctx, &sqs.GetQueueAttributesInput{QueueUrl: q.url, AttributeNames: []types.QueueAttributeName{
		types.QueueAttributeNameMessageRetentionPeriod, types.QueueAttributeNameRedrivePolicy,
	}})
	if err != nil {
		return q, err
	}
	var redrive struct {
		DeadLetterTargetArn string
		MaxReceiveCount     json.Number // a number or a string, as it was set
	}
	retention, err := strconv.Atoi(out.Attributes["MessageRetentionPeriod"])
	if err = errors.Join(err, json.Unmarshal([]byte(cmp.Or(out.Attributes["RedrivePolicy"], "{}")), &redrive)); err != nil {
		return q, fmt.Errorf("the queue's attributes: %w", err)
	}
	if redrive.DeadLetterTargetArn != "" {
		q.maxReceives, err = strconv.Atoi(cmp.Or(redrive.MaxReceiveCount.String(), "10")) // SQS's default
	}
	q.retention, q.read = time.Duration(retention)*time.Second, time.Now()
	return q, err
}

func (w *wrapper) locate(ctx context.Context, queueARN string) (*string, error) {
	name, err := arn.Parse(queueARN)
	if err != nil {
		return nil, fmt.Errorf("the message's eventSourceARN: %w", err)
	}
	out, err := w.client.GetQueueUrl(ctx, &sqs.GetQueueUrlInput{QueueName: &name.Resource, QueueOwnerAWSAccountId: &name.AccountID})
	if err != nil {
		// Lambda's mapping needs the role to delete, but not to ask for the URL. Without this
		// guess, finished messages would follow a poison one into the dead-letter queue.
		return new(fmt.Sprintf("https://sqs.%s.amazonaws.com/%s/%s", name.Region, name.AccountID, name.Resource)), err
	}
	return out.QueueUrl, nil
}
