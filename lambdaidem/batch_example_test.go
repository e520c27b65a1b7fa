package lambdaidem_test

import (
	"context"
	"fmt"

	"github.com/lambdaidem/toolkit/lambdaidem"
)

// Batch guards a source that has no adapter: here a broker whose messages are
// fetched, and then acknowledged one by one.
func ExampleBatch() {
	type delivery struct {
		ID, Subject, Account, Data string
		Tries                      int
	}
	guard := sourceGuard(nil) // lambdaidem.New, on memstore
	credit := func(_ context.Context, d delivery) error {
		fmt.Println("crediting", d.Account, d.Data)
		return nil
	}
	fetched := []delivery{
		{ID: "1", Subject: "credit", Account: "a", Data: `{"cents": 500}`, Tries: 1},
		{ID: "1", Subject: "credit", Account: "a", Data: `{"cents": 500}`, Tries: 2},
		{ID: "1", Subject: "credit", Account: "a", Data: `{"cents": 900}`, Tries: 1},
	}

	run := lambdaidem.Batch(guard, credit, nil)
	var messages []lambdaidem.Message[delivery]
	for _, d := range fetched {
		messages = append(messages, lambdaidem.Message[delivery]{
			Record: d, ID: d.ID, Key: d.ID, Payload: []byte(d.Data),
			Labels: map[string]string{"subject": d.Subject}, Group: d.Account, Redelivered: d.Tries > 1,
		})
	}
	for i, err := range run(context.Background(), messages) {
		fmt.Println("acknowledge", i, err == nil)
	}
	// Output:
	// crediting a {"cents": 500}
	// acknowledge 0 true
	// acknowledge 1 true
	// acknowledge 2 false
}
