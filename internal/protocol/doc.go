// Package protocol is the guard's whole protocol: claim a key, run its handler,
// complete its record. A single call and a batch both go through it.
//
// # The steps
//
// A [Call] begins with each use of a guard. It acquires each [Claim] (acquire.go,
// contest.go), which leaves the key either held or with a verdict. For a held claim it
// starts an [Attempt] (attempt.go), and when the handler returns it finishes the claim
// with an ending: a completion or a release (finish.go). Meanwhile it renews the leases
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
// A failure that must be undone (undo.go):
//
//  9. It is first saved in the running record, by a write that shares the fence of 5.
//     Undos run only once the store shows that very write, and the saved failure passes
//     from owner to owner. So no success commits after an undo has begun.
//
// A bulk call (bulk.go), whose claims each name a place in one receipt. Its owner
// writes that in bundle.go, and others read and seal it in receipt.go:
//
//  10. A claim whose place is done is a completed record, to every reader. Places are
//     only ever added, and the receipt outlasts the claims that name it.
//  11. Whoever replaces a claim that names a receipt seals the receipt first, and judges
//     the claim by what the seal found. By 3, no commit can follow a seal.
//  12. The owner's writes of its receipt share a fence until one is confirmed, as in 5.
//     A claim that a sent commit names gets an ending of its own only after that.
//
// Two sessions of one role have two records for a key, and meet at a marker (marker.go).
// An operator's Retry or Forget is a write under 2 and 11. Retry keeps steps and doubt.
//
// # What it does not promise
//
// Work that staged nothing is reported as done even if its completion cannot be written,
// since an error would cause the retry that we are here to prevent. Its claim lapses, so
// by 8 a later duplicate runs in doubt.
//
// Clocks decide when a lease or a record has ended. A fast clock can take a key from a
// live owner, and by 3 that owner then records and commits nothing. Only expiry needs
// clocks that roughly agree. A receipt is written to outlive its claims by sideMargin, and
// an expired claim is replaced with no seal. So an owner sends no commit once its lease
// is older than half of Retention or of sideMargin, and the other half is left for skew
// and delay.
//
// # Locking
//
// One lock, the call's, guards its claims and attempts. It is never held across a
// request, a handler or a hook.
package protocol
