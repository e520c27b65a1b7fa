// Package localstack_test runs the examples' real binaries on the local stack, end to end.
package localstack_test

import (
	"context"
	"errors"
	"testing"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/feature/dynamodb/attributevalue"
	"github.com/aws/aws-sdk-go-v2/service/dynamodb"
	"github.com/aws/aws-sdk-go-v2/service/sqs"

	"github.com/lambdaidem/toolkit/internal/rig"
	"github.com/lambdaidem/toolkit/internal/rig/poller"
	"github.com/lambdaidem/toolkit/internal/rig/provider"
	"github.com/lambdaidem/toolkit/internal/rig/rie"
	"github.com/lambdaidem/toolkit/internal/rig/sqstap"
	"github.com/lambdaidem/toolkit/internal/rig/stack"
)

// shop is a deployment of examples/sqs-consumer.
type shop struct {
	*stack.Stack
	t        *testing.T
	db       *dynamodb.Client
	function rie.Config
	mapping  *poller.Mapping
	provider *provider.Provider
	tap      *sqstap.Tap    // between the function and its queue
	stocked  map[string]int // by SKU, all that was ever put on the shelf
}

var (
	charged  = provider.Account{Charges: 1}
	refunded = provider.Account{Charges: 1, Refunds: 1}
)

type shelf struct {
	SKU       string `dynamodbav:"sku"`
	Available int    `dynamodbav:"available"`
}

// impatient returns template.yaml with a failed message coming back in a second, not three minutes.
func impatient(t *testing.T) *stack.Template {
	template := stack.Load(t)
	template.Resources["OrdersQueue"].Properties["VisibilityTimeout"] = 1
	return template
}

// newShop cuts each wait that the function asks for down to the queue's visibility timeout.
func newShop(t *testing.T, template *stack.Template) *shop {
	s := &shop{t: t, db: rig.DynamoDB(t), provider: provider.Start(t), stocked: map[string]int{}}
	template.Parameters["ProviderUrl"] = struct{ Default any }{s.provider.URL}
	s.Stack = stack.Deploy(t, template)
	s.function, s.mapping = s.Function("OrdersFunction"), s.Mapping("OrdersFunction")
	s.tap = sqstap.Start(t, &s.mapping.Deleted)
	s.tap.Shorten(stack.As[int](t, template.Resources["OrdersQueue"].Properties["VisibilityTimeout"]))
	s.function.Env = append(s.function.Env, "AWS_ENDPOINT_URL_SQS="+s.tap.URL)
	return s
}

func (s *shop) restock(sku string, units int) {
	s.t.Helper()
	left := s.stocked[sku] - s.sold()[sku]
	item, err := attributevalue.MarshalMap(shelf{sku, left + units})
	rig.Must(s.t, err)
	_, err = s.db.PutItem(s.t.Context(), &dynamodb.PutItemInput{TableName: aws.String(s.Ref("StockTable")), Item: item})
	rig.Must(s.t, err)
	s.stocked[sku] += units
}

// restockFor leaves plenty over, so that an order applied twice shows and is not refused as out of stock.
func (s *shop) restockFor(units map[string]int) {
	for sku, n := range units {
		s.restock(sku, 10*n)
	}
}

// sold returns by how much each SKU's stock fell, according to the table.
func (s *shop) sold() map[string]int {
	s.t.Helper()
	out, err := s.db.Scan(s.t.Context(), &dynamodb.ScanInput{TableName: aws.String(s.Ref("StockTable")), ConsistentRead: aws.Bool(true)})
	rig.Must(s.t, err)
	var shelves []shelf
	rig.Must(s.t, attributevalue.UnmarshalListOfMaps(out.Items, &shelves))
	sold := map[string]int{}
	for _, item := range shelves {
		sold[item.SKU] = s.stocked[item.SKU] - item.Available
	}
	return sold
}

func (s *shop) drain(f *rie.Function) {
	s.t.Helper()
	ctx, cancel := context.WithTimeoutCause(s.t.Context(), 3*time.Minute, errors.New("the queue did not empty"))
	defer cancel()
	if err := s.mapping.Drain(ctx, f); err != nil {
		s.t.Fatal(errors.Join(context.Cause(ctx), err))
	}
}

// deadLetters hides those that it returns, so a later call gives only new ones.
func (s *shop) deadLetters() (bodies []string) {
	s.t.Helper()
	for {
		out, err := s.SQS.ReceiveMessage(s.t.Context(), &sqs.ReceiveMessageInput{QueueUrl: aws.String(s.Ref("OrdersDeadLetterQueue")), MaxNumberOfMessages: 10, VisibilityTimeout: 3600})
		rig.Must(s.t, err)
		if len(out.Messages) == 0 {
			return bodies
		}
		for _, m := range out.Messages {
			bodies = append(bodies, *m.Body)
		}
	}
}

func total(units map[string]int) (sum int) {
	for _, n := range units {
		sum += n
	}
	return sum
}
