package lambdaidem_test

import (
	"context"
	"crypto/hmac"
	"crypto/sha256"
	"encoding/hex"
	"encoding/json"
	"errors"
	"fmt"
	"log"
	"net/http"
	"net/http/httptest"

	"github.com/aws/aws-lambda-go/events"

	"github.com/lambdaidem/toolkit/lambdaidem"
	"github.com/lambdaidem/toolkit/lambdaidem/idemtest"
	"github.com/lambdaidem/toolkit/memstore"
)

func ExampleAPIGatewayV2() {
	createOrder := func(context.Context, events.APIGatewayV2HTTPRequest) (events.APIGatewayV2HTTPResponse, error) {
		fmt.Println("creating an order")
		return events.APIGatewayV2HTTPResponse{StatusCode: http.StatusCreated}, nil
	}
	records := memstore.New() // dynamostore.New in production

	guard, err := lambdaidem.New(records, lambdaidem.Config{Name: "orders-api"})
	if err != nil {
		log.Fatal(err)
	}
	handler := lambdaidem.APIGatewayV2(guard, createOrder, nil) // pass it to lambda.Start

	for _, request := range []idemtest.Request{
		{Caller: "buyer", Key: "k1", Body: `{"sku":"tea","quantity":1}`},
		{Caller: "buyer", Key: "k1", Body: `{"quantity": 1, "sku": "tea"}`},
		{Caller: "buyer", Key: "k1", Body: `{"sku":"tea","quantity":2}`},
		{Caller: "seller", Key: "k1", Body: `{"sku":"tea","quantity":1}`},
	} {
		response, _ := handler(context.Background(), request.APIGatewayV2())
		fmt.Println(request.Caller, response.StatusCode, "replayed:", response.Headers["Idempotent-Replayed"] == "true")
	}
	// Output:
	// creating an order
	// buyer 201 replayed: false
	// buyer 201 replayed: true
	// buyer 422 replayed: false
	// creating an order
	// seller 201 replayed: false
}

// A webhook has no Idempotency-Key. Its key is the event's ID, which is to be
// believed only once the signature has been checked.
func ExampleWebhook() {
	sign := func(body []byte) []byte {
		mac := hmac.New(sha256.New, []byte("the provider's signing secret"))
		mac.Write(body)
		return hex.AppendEncode(nil, mac.Sum(nil))
	}
	guard, err := lambdaidem.New(memstore.New(), lambdaidem.Config{Name: "billing-webhook"})
	if err != nil {
		log.Fatal(err)
	}
	onEvent := func(context.Context, events.LambdaFunctionURLRequest) (events.LambdaFunctionURLResponse, error) {
		fmt.Println("marking the invoice paid")
		return events.LambdaFunctionURLResponse{StatusCode: http.StatusNoContent}, nil
	}

	handler := lambdaidem.FunctionURL(guard, onEvent, lambdaidem.Webhook(func(_ context.Context, r lambdaidem.Request) (string, error) {
		if !hmac.Equal([]byte(r.Header.Get("X-Signature")), sign(r.Body)) {
			return "", errors.New("bad signature")
		}
		var event struct{ ID string }
		err := json.Unmarshal(r.Body, &event)
		return event.ID, err
	}))

	deliver := func(body string, signature []byte) {
		event := idemtest.Request{Body: body}.FunctionURL()
		event.Headers["x-signature"] = string(signature)
		response, _ := handler(context.Background(), event)
		fmt.Println(response.StatusCode)
	}
	first, again := `{"id":"evt_1","type":"invoice.paid","attempt":1}`, `{"id":"evt_1","type":"invoice.paid","attempt":2}`
	deliver(first, []byte("not signed"))
	deliver(first, sign([]byte(first)))
	deliver(again, sign([]byte(again)))
	// Output:
	// 400
	// marking the invoice paid
	// 204
	// 204
}

func ExampleMiddleware() {
	guard, err := lambdaidem.New(memstore.New(), lambdaidem.Config{Name: "orders-api"})
	if err != nil {
		log.Fatal(err)
	}
	userOfToken := func(_ context.Context, authorization string) (string, error) {
		return map[string]string{"Bearer t1": "buyer"}[authorization], nil
	}
	orders := 0
	mux := http.NewServeMux()
	mux.HandleFunc("POST /orders", func(w http.ResponseWriter, _ *http.Request) {
		orders++
		fmt.Fprint(w, "order ", orders)
	})

	idempotent := lambdaidem.Middleware(guard, &lambdaidem.HTTPOptions{
		Scope: func(ctx context.Context, r lambdaidem.Request) (string, error) {
			return userOfToken(ctx, r.Header.Get("Authorization")) // the user's ID: a token may change between tries
		},
	})
	handler := idempotent(mux)

	for _, token := range []string{"t1", "t1", "unknown"} {
		request, response := httptest.NewRequest("POST", "/orders", nil), httptest.NewRecorder()
		request.Header.Set("Authorization", "Bearer "+token)
		request.Header.Set("Idempotency-Key", "k1")
		handler.ServeHTTP(response, request)
		fmt.Println(response.Code, response.Body)
	}
	// Output:
	// 200 order 1
	// 200 order 1
	// 401 {"type":"https://datatracker.ietf.org/doc/draft-ietf-httpapi-idempotency-key-header/","title":"Unauthorized","status":401,"code":"unauthenticated","detail":"The caller could not be identified."}
}
