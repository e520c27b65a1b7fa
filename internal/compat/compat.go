// Package compat checks that a deploy, or a rollback, is safe for the records
// that are already stored. Its tests build the driver twice, against the release
// that wrote format 1 and against this code, and run both on the same engines.
//
// This file is what the tests and the driver say to each other.
package compat

import (
	"crypto/sha256"
	"encoding/hex"
	"fmt"
	"math/rand/v2"
	"time"
)

// Entry is the function of the library that a delivery goes through.
type Entry string

// The entries. All but SQS store an answer, as JSON or as bytes.
const (
	DoJSON  Entry = "Do with JSON"
	DoBytes Entry = "Do with bytes"
	Wrap    Entry = "Wrap"       // its key is the object "ref"
	SQS     Entry = "SQS"        // compares only "price"
	HTTP    Entry = "APIGateway" // under the default scope
)

// Ending is what the handler does last, if it runs.
type Ending string

// The endings.
const (
	Succeed Ending = "succeed"
	Forget  Ending = "forget" // succeed, and have the key forgotten afterwards
	Decline Ending = "decline"
	Fail    Ending = "fail"
	Doubt   Ending = "doubt"
	Hang    Ending = "hang" // until the process exits
)

// Lease is the guard's, long enough that none lapses during a test.
const Lease = time.Hour

// Delivery is one event, and what its handler is to do.
type Delivery struct {
	Entry        Entry
	Key, Payload string
	HoldInDoubt  bool
	Ago          time.Duration // how far the guard's clock is behind
	Step         string        // the result of a step to run first, if any
	Ending       Ending
	Answer       Answer
}

// Answer is a text and some padding, which does not compress below half its size.
type Answer struct {
	Text    string
	Padding int
}

func (a Answer) String() string {
	padding := make([]byte, a.Padding/2)
	_, _ = rand.NewChaCha8([32]byte{}).Read(padding) // it cannot fail
	return a.Text + hex.EncodeToString(padding)
}

// Brief stands for an answer in a Result.
func Brief(answer string) string {
	if len(answer) < 100 {
		return answer
	}
	return fmt.Sprintf("%d bytes with the digest %x", len(answer), sha256.Sum256([]byte(answer)))
}

// Result is what became of a Delivery.
type Result struct {
	Outcome      string // as the guard reports it
	Caller       string // the answer, error or status that the caller got
	Ran, InDoubt bool
	Step         string // what Step returned
	Keys         Keys
}

// Keys are those that the handler and its step were given, if they ran.
type Keys struct{ Record, Attempt, Step string }
