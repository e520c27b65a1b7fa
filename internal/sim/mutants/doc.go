// Package mutants checks the simulations themselves: it takes each rule out of the
// guard in turn, and wants them to notice. Run it with `make mutants`.
package mutants
