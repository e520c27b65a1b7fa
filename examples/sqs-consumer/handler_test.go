package main

import (
	"context"
	"errors"
	"log/slog"
	"strings"
	"testing"

	"github.com/aws/aws-lambda-go/events"
	"github.com/aws/aws-sdk-go-v2/service/dynamodb/types"

	mock "github.com/lambdaidem/toolkit/internal/rig/provider"
	"github.com/lambdaidem/toolkit/lambdaidem"
	"github.com/lambdaidem/toolkit/lambdaidem/idemtest"
)

const twoTeas = `{"id": "order-1", "sku": "tea", "quantity": 2}`

// fixture is a store and a payment provider, which outlive any one process.
type fixture struct {
	*testing.T
	store *idemtest.Store
	bank  *mock.Provider
}

func newFixture(t *testing.T) fixture { return fixture{t, idemtest.NewStore(), mock.Start(t)} }

// invoke builds the function, as a new process would, and gives it one event.
func (f fixture) invoke(ctx context.Context, event events.SQSEvent) (events.SQSEventResponse, error) {
	guard, err := lambdaidem.New(f.store, lambdaidem.Config{Name: "reserve-stock", Logger: slog.New(slog.DiscardHandler)})
	if err != nil {
		return events.SQSEventResponse{}, err
	}
	return newHandler(guard, shop{provider{f.bank.URL}, "stock"})(ctx, event)
}

// send delivers one new message, and returns nil if it is acknowledged.
func (f fixture) send(body string) error {
	_, err := f.invoke(f.Context(), idemtest.SQSEvent(body))
	return err
}

func (f fixture) mustSend(body string) {
	f.Helper()
	if err := f.send(body); err != nil {
		f.Fatalf("%s was not acknowledged: %v", body, err)
	}
}

// want compares the stock that was taken with a list such as "2 tea, 1 milk", and the money moved for order-1.
func (f fixture) want(taken string, account mock.Account) {
	f.Helper()
	var updates []string
	for _, write := range f.store.Committed() {
		quantity := write.Update.ExpressionAttributeValues[":n"].(*types.AttributeValueMemberN)
		sku := write.Update.Key["sku"].(*types.AttributeValueMemberS)
		updates = append(updates, quantity.Value+" "+sku.Value)
	}
	if got, paid := strings.Join(updates, ", "), f.bank.Accounts()["order-1"]; got != taken || paid != account {
		f.Errorf("took %q with %+v, want %q with %+v", got, paid, taken, account)
	}
}

var charged, refunded = mock.Account{Charges: 1}, mock.Account{Charges: 1, Refunds: 1}

func TestOrdersAreChargedAndShippedOnceHoweverABatchIsDelivered(t *testing.T) {
	event, bank := idemtest.SQSEvent(twoTeas, `{"id": "order-2", "sku": "milk", "quantity": 1}`), mock.Start(t)
	tally, err := idemtest.Deliver(func(ctx context.Context, s *idemtest.Store) error {
		_, err := fixture{t, s, bank}.invoke(ctx, event)
		return err
	})
	if err != nil || !tally.ExactlyOnce() || tally.Once != 2 {
		t.Errorf("got %+v and error %v, want 2 writes each way", tally, err)
	}
	if got := bank.Accounts(); got["order-1"] != charged || got["order-2"] != charged {
		t.Errorf("the provider has %+v, want one charge each", got)
	}
}

func TestAnOrderPublishedAgainIsADuplicate(t *testing.T) {
	f := newFixture(t)
	f.mustSend(twoTeas)
	f.bank.ForgetKeys()
	f.mustSend(`{"quantity":2,"sku":"tea","id":"order-1"}`)
	f.want("2 tea", charged)
}

func TestAUsedIDWithOtherContentsIsNotAcknowledged(t *testing.T) {
	f := newFixture(t)
	f.mustSend(twoTeas)
	if err := f.send(`{"id": "order-1", "sku": "tea", "quantity": 9}`); !errors.Is(err, lambdaidem.ErrMismatch) {
		t.Errorf("got %v, want a mismatch", err)
	}
	f.want("2 tea", charged)
}

func TestOutOfStockIsRefundedAndOutlastsARestock(t *testing.T) {
	f := newFixture(t)
	f.store.FailConditions(idemtest.OnTable("stock"))
	f.mustSend(twoTeas)

	f.store.FailConditions(nil)
	f.mustSend(twoTeas)
	f.want("", refunded)
}

func TestADeclinedOrderIsAcknowledgedAndTakesNoStock(t *testing.T) {
	f := newFixture(t)
	f.mustSend(`{"id": "declined", "sku": "tea", "quantity": 2}`)
	f.want("", mock.Account{})
}

func TestAChargeWhoseAnswerWasLostIsMadeOnce(t *testing.T) {
	f := newFixture(t)
	f.bank.LoseAnswers("/charges")
	if f.send(twoTeas) == nil {
		t.Fatal("the order was acknowledged with its charge unconfirmed")
	}

	f.bank.LoseAnswers("")
	f.mustSend(twoTeas)
	f.want("2 tea", charged)
}

func TestAnOrderWhoseCommitFailedIsRetriedWithoutASecondCharge(t *testing.T) {
	f := newFixture(t)
	f.store.FailCommits(errors.New("throttled"))
	if f.send(twoTeas) == nil {
		t.Fatal("the order was acknowledged with its stock unchanged")
	}

	f.store.FailCommits(nil)
	f.bank.ForgetKeys()
	f.mustSend(twoTeas)
	f.want("2 tea", charged)
}

func TestAnInvalidOrderNamesItsFieldAndCanBeCorrected(t *testing.T) {
	for body, field := range map[string]string{
		`{"sku": "tea", "quantity": 2}`:                      `"id"`,
		`{"id": "order-1", "quantity": 2}`:                   "sku",
		`{"id": "order-1", "sku": 7, "quantity": 2}`:         "sku",
		`{"id": "order-1", "sku": "tea"}`:                    "quantity",
		`{"id": "order-1", "sku": "tea", "quantity": -2}`:    "quantity",
		`{"id": "order-1", "sku": "tea", "quantity": 1001}`:  "quantity",
		`{"id": "order-1", "sku": "tea", "quantity": 1.5}`:   "quantity",
		`{"id": "order-1", "sku": "tea", "quantity": "two"}`: "quantity",
		`two teas, please`:                                   "JSON",
	} {
		f := newFixture(t)
		if err := f.send(body); err == nil || !strings.Contains(err.Error(), field) {
			t.Errorf("%s: got %v, want an error about %s", body, err, field)
		}
		f.mustSend(twoTeas)
		f.want("2 tea", charged)
	}
}

func TestOnlyTheInvalidMessageOfABatchFails(t *testing.T) {
	f := newFixture(t)
	event := idemtest.SQSEvent(`{"id": "order-0"}`, twoTeas)
	response, err := f.invoke(t.Context(), event)
	if failed := response.BatchItemFailures; err == nil || len(failed) != 1 || failed[0].ItemIdentifier != event.Records[0].MessageId {
		t.Errorf("got %+v and error %v, want the first message listed", response, err)
	}
	f.want("2 tea", charged)
}
