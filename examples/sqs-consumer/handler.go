package main

import (
	"context"
	"errors"
	"fmt"
	"log/slog"

	"github.com/aws/aws-lambda-go/events"
	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/dynamodb/types"

	"github.com/lambdaidem/toolkit/dynamostore"
	"github.com/lambdaidem/toolkit/lambdaidem"
	"github.com/lambdaidem/toolkit/lambdaidem/idemsqs"
)

const centsEach = 450 // a real shop looks its prices up

// A Failure is the order's answer for good, so a late copy is not filled after a restock.
var (
	errDeclined   = &lambdaidem.Failure{Code: "CardDeclined"}
	errOutOfStock = &lambdaidem.Failure{Code: "OutOfStock"}
)

type order struct {
	ID       string `json:"id"`
	SKU      string `json:"sku"`
	Quantity int    `json:"quantity"`
}

// validate leaves ID to the guard, which refuses a message that has no key. Its plain
// errors store nothing, so a corrected order may use the same ID.
func (o order) validate() error {
	switch {
	case o.SKU == "":
		return errors.New(`invalid order: "sku" is missing or empty`)
	case o.Quantity < 1 || o.Quantity > 1000:
		return fmt.Errorf(`invalid order: "quantity" must be from 1 to 1000, not %d`, o.Quantity)
	}
	return nil
}

type shop struct {
	payments   provider
	stockTable string
}

// The key is the order's own ID, which survives a second publish and a redrive. A message
// ID survives neither.
func newHandler(guard *lambdaidem.Guard, s shop) idemsqs.Handler {
	return lambdaidem.SQS(guard, lambdaidem.JSONBody(s.chargeAndShip), &lambdaidem.SQSOptions{
		KeyFields: []string{"id"},
		OnFinal:   acknowledgeRefusal,
	})
}

// chargeAndShip leaves an order charged and shipped, or refunded and not shipped, or declined.
func (s shop) chargeAndShip(ctx context.Context, o order) error {
	if err := o.validate(); err != nil {
		return err
	}
	charge, err := lambdaidem.Step(ctx, "charge", func(ctx context.Context) (string, error) {
		return s.payments.charge(ctx, o.ID, o.Quantity*centsEach)
	})
	if err != nil {
		return err
	}
	lambdaidem.Undo(ctx, "refund", func(ctx context.Context) error {
		return s.payments.refund(ctx, charge)
	})
	return dynamostore.StageOr(ctx, errOutOfStock, s.takeStock(o))
}

// takeStock only describes the write. It commits in one transaction with the record that
// the order is done, so no crash can leave one without the other.
func (s shop) takeStock(o order) types.TransactWriteItem {
	return types.TransactWriteItem{Update: &types.Update{
		TableName:                 &s.stockTable,
		Key:                       map[string]types.AttributeValue{"sku": &types.AttributeValueMemberS{Value: o.SKU}},
		UpdateExpression:          aws.String("SET available = available - :n"),
		ConditionExpression:       aws.String("available >= :n"),
		ExpressionAttributeValues: map[string]types.AttributeValue{":n": &types.AttributeValueMemberN{Value: fmt.Sprint(o.Quantity)}},
	}}
}

// acknowledgeRefusal keeps a refused order out of the dead-letter queue, since it has had its
// answer. It is called for every copy of the order, so whatever it does must be safe to repeat.
func acknowledgeRefusal(ctx context.Context, m events.SQSMessage, err error) error {
	if !errors.Is(err, errOutOfStock) && !errors.Is(err, errDeclined) {
		return err
	}
	slog.WarnContext(ctx, "order refused", "messageId", m.MessageId, "reason", err.Error())
	return nil
}
