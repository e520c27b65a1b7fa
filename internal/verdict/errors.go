package lambdaidem

import "errors"

// The sentinels.
var (
	ErrNoKey         = errors.New("lambdaidem: no usable idempotency key")
	ErrInProgress    = errors.New("lambdaidem: in progress elsewhere")
	ErrMismatch      = errors.New("lambdaidem: key reused with another payload")
	ErrInDoubt       = errors.New("lambdaidem: an earlier attempt is in doubt")
	ErrLeaseLost     = errors.New("lambdaidem: lease lost")
	ErrResultOmitted = errors.New("lambdaidem: already done, but the result is not available")
	ErrStore         = errors.New("lambdaidem: store failed")
	ErrNotFound      = errors.New("lambdaidem: no such record")

	ErrStepResultOmitted = errors.New("lambdaidem: the work is unfinished, as a part of it that is done has no result to go on with")

	ErrCannotRetry = errors.New("lambdaidem: cannot safely run again")

	// ErrOtherCaller is the cause of a mismatch whose key may be another caller's.
	ErrOtherCaller = errors.New("it may be another caller's")
)

// Lambda reports an error by the name of its type, so each sentinel has one.
type (
	NoKeyError         struct{ detail[noKey] }
	InProgressError    struct{ detail[inProgress] }
	MismatchError      struct{ detail[mismatch] }
	InDoubtError       struct{ detail[inDoubt] }
	LeaseLostError     struct{ detail[leaseLost] }
	ResultOmittedError struct{ detail[omitted] }
	StoreError         struct{ detail[storeFailed] }
	NotFoundError      struct{ detail[notFound] }

	StepResultOmittedError struct{ detail[stepOmitted] }
)

// A kind ties a type to its sentinel, so that even its zero value has one.
type (
	kind interface{ sentinel() error }

	noKey       struct{}
	inProgress  struct{}
	mismatch    struct{}
	inDoubt     struct{}
	leaseLost   struct{}
	omitted     struct{}
	storeFailed struct{}
	notFound    struct{}
	stepOmitted struct{}
)

func (noKey) sentinel() error       { return ErrNoKey }
func (inProgress) sentinel() error  { return ErrInProgress }
func (mismatch) sentinel() error    { return ErrMismatch }
func (inDoubt) sentinel() error     { return ErrInDoubt }
func (leaseLost) sentinel() error   { return ErrLeaseLost }
func (omitted) sentinel() error     { return ErrResultOmitted }
func (storeFailed) sentinel() error { return ErrStore }
func (notFound) sentinel() error    { return ErrNotFound }
func (stepOmitted) sentinel() error { return ErrStepResultOmitted }

// detail is the record that an error is about and its cause, either of which may
// be missing.
type detail[K kind] struct {
	id    string
	cause error
}

// RecordID returns the ID of the record that the error is about, or "" if there
// is none.
func (d detail[K]) RecordID() string { return d.id }

func (d detail[K]) Is(target error) bool { return target == K.sentinel(*new(K)) }
func (d detail[K]) Unwrap() error        { return d.cause }

func (d detail[K]) Error() string {
	text := K.sentinel(*new(K)).Error()
	if d.id != "" {
		text += " (record " + d.id + ")"
	}
	if d.cause != nil {
		text += ": " + d.cause.Error()
	}
	return text
}

// NoKey returns an ErrNoKey.
func NoKey(cause error) error { return &NoKeyError{detail[noKey]{"", cause}} }

// Omitted returns an ErrResultOmitted.
func Omitted(id string, why error) error { return &ResultOmittedError{detail[omitted]{id, why}} }

// StepOmitted returns an ErrStepResultOmitted.
func StepOmitted(id string, why error) error {
	return &StepResultOmittedError{detail[stepOmitted]{id, why}}
}

// NotFound returns an ErrNotFound.
func NotFound(id string) error { return &NotFoundError{detail[notFound]{id, nil}} }
