// Package sim is a seeded simulation of the guard, written as a test.
//
// Each seed builds a small world on virtual time: processes that run the real guard through its
// public API, a queue that delivers messages more than once, and a store behind a faulty network.
// An oracle that sees every write, run and answer checks the invariants in oracle_test.go.
// docs/internals/evidence.md gives the method and its limits.
//
//	go test ./internal/sim -run TestSimulation -seeds 100000
//	go test ./internal/sim -run TestSimulation -first 1234 -seeds 1 -count 50
package sim
