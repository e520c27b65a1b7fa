// Package protocol is the guard's whole protocol: claim a key, run its handler,
// complete its record. A single call and a batch both go through it.
//
// # The steps
//
// A [Call] begins with each use of a guard. It acquires each [Claim] (acquire.go),
// which leaves the key either held or with a verdict. For a held claim it starts an
// [Attempt] (attempt.go), and when the handler returns it finishes the claim with
// an ending: a completion or a release (finish.go). Meanwhile it renews the leases
// (lease.go) and saves steps (step.go). When the call ends it releases the claims
// that it did not use.
//
// # Why it is safe
//
// The store gives one thing: a write that replaces a record only if its fence
// admits what is stored. Any request may be lost, repeated or delayed.
//
//  1. No claim, no run. A handler starts only after the store has shown our own
//     claim, and only while its lease runs.
//  2. A claim replaces exactly the record that was judged: none, one at rest, or one
//     whose lease has ended. Of two calls that judged one record, one is refused.
//  3. An owner is a random token that one call uses, and it numbers its writes
//     upwards. Its fence admits only its own earlier writes. So a delayed write
//     cannot undo a newer one, and a replaced owner can change nothing.
//  4. A write that was sent twice is refused by its first copy. The refusal shows
//     our own token, and counts as success.
//  5. All the endings of a claim share one fence, which none of them passes once
//     applied. At most one takes effect, and the store says which.
//  6. Staged effects commit in the completion's transaction, so by 5 they happen
//     once or not at all. An unconfirmed commit is never reported as success.
//  7. Nothing is deleted before it expires. A released or forgotten key keeps an
//     empty record, so that a delayed first claim cannot land again.
//  8. Work that may have been done in part leaves doubt in the record: its owner
//     writes it, or the lease lapses. Steps and doubt pass from owner to owner.
//
// Clocks decide only when a lease or a record has ended. A fast clock can take a
// key from a live owner, and by 3 that owner then records and commits nothing.
//
// # Locking
//
// One lock, the call's, guards its claims and attempts. It is never held across a
// request or the user's code.
package protocol
