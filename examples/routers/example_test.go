package routers_test

import (
	"context"
	"fmt"
	"log"

	"github.com/awslabs/aws-lambda-go-api-proxy/core"
	"github.com/awslabs/aws-lambda-go-api-proxy/httpadapter"
	"github.com/tink-crypto/tink-go/v2/aead"
	"github.com/tink-crypto/tink-go/v2/keyset"

	"github.com/lambdaidem/toolkit/lambdaidem"
	"github.com/lambdaidem/toolkit/memstore"
)

// A router behind an HTTP API with a JWT authorizer, whose responses are stored encrypted.
func Example() {
	records := memstore.New()                                  // dynamostore.New in production
	keys, err := keyset.NewHandle(aead.AES256GCMKeyTemplate()) // in production, one that all instances load
	if err != nil {
		log.Fatal(err)
	}
	charges := 0
	router := ginRoutes(newGin(), func(context.Context) (int, string) {
		charges++
		return 201, fmt.Sprint("charge ", charges)
	})

	cipher, err := aead.New(keys) // a Tink keyset
	if err != nil {
		log.Fatal(err)
	}
	guard, err := lambdaidem.New(records, lambdaidem.Config{Name: "charges-api", Cipher: cipher})
	if err != nil {
		log.Fatal(err)
	}

	idempotent := lambdaidem.Middleware(guard, &lambdaidem.HTTPOptions{
		Gateway: lambdaidem.GatewayFrom(core.GetAPIGatewayV2ContextFromContext),
		Skip:    func(r lambdaidem.Request) bool { return r.Path == "/login" },
	})
	handler := httpadapter.NewV2(idempotent(router)).ProxyWithContext // pass it to lambda.Start

	for _, r := range []request{{caller: "buyer"}, {caller: "buyer"}, {caller: "seller"}} {
		response, _ := handler(context.Background(), eventV2(r.filled()))
		fmt.Println(r.caller, response.StatusCode, response.Body)
	}
	// Output:
	// buyer 201 charge 1
	// buyer 201 charge 1
	// seller 201 charge 2
}
