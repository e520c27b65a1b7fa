package main

import (
	"encoding/hex"
	"errors"
	"strconv"
	"time"
	"unicode/utf8"

	"github.com/lambdaidem/toolkit/internal/answer"
	"github.com/lambdaidem/toolkit/internal/httpx"
	"github.com/lambdaidem/toolkit/internal/protocol"
	"github.com/lambdaidem/toolkit/lambdaidem"
	"github.com/lambdaidem/toolkit/lambdaidem/store"
)

// status is what a record means to the next delivery of its key.
type status string

const (
	statusInProgress status = "in-progress"
	statusInDoubt    status = "in-doubt"
	statusUndoing    status = "undoing"
	statusFailed     status = "failed"
	statusReopened   status = "reopened"
	statusReleased   status = "released"
	statusCompleted  status = "completed"
	statusForgotten  status = "forgotten"
	statusExpired    status = "expired"
	statusUnreadable status = "unreadable"
)

var meanings = map[status]string{
	statusInProgress: "an owner holds it; duplicates are turned away",
	statusInDoubt:    "an attempt may have done part of the work; the next delivery runs it again, unless the guard has HoldInDoubt",
	statusUndoing:    "it has failed, and the next delivery finishes its undos",
	statusFailed:     "duplicates get the stored failure",
	statusReopened:   "it was retried; the next delivery runs it, skipping the saved steps",
	statusReleased:   "it was tried and given up; the next delivery runs it, skipping any saved steps",
	statusCompleted:  "duplicates get the stored answer",
	statusForgotten:  "the next delivery does all of the work",
	statusExpired:    "it is older than the guard's Retention; the next delivery does all of the work",
}

func statusOf(r *store.Record, now time.Time) status {
	switch {
	case !now.Before(r.ExpiresAt):
		return statusExpired
	case r.State == store.Completed && r.Answer.Failed:
		return statusFailed
	case r.State == store.Completed:
		return statusCompleted
	case r.Held(now):
		return statusInProgress
	case r.Lapsed(now) || r.InDoubt && !r.Reopened:
		return statusInDoubt
	case r.Answer.Failed:
		return statusUndoing
	case r.Reopened:
		return statusReopened
	case r.Gone(now) && r.Errors == 0 && r.Fingerprint == [32]byte{}:
		return statusForgotten
	}
	return statusReleased
}

// codeOf returns a failure's code, or a stored response's HTTP status.
func codeOf(a store.Answer) string {
	if !a.Failed || a.Sealed {
		return a.Code
	}
	if f, ok := errors.AsType[*lambdaidem.Failure](answer.Err("", a)); ok {
		return f.Code
	}
	if response, err := httpx.Decode(a.Data); err == nil {
		return strconv.Itoa(response.Status)
	}
	return ""
}

// recordView is a record as the commands print it.
type recordView struct {
	ID          string       `json:"id"`
	Status      status       `json:"status"`
	Code        string       `json:"code,omitzero"` // of its failure
	InDoubt     bool         `json:"inDoubt"`
	Lapses      int          `json:"lapses,omitzero"`     // leases that ended under their owners
	Errors      int          `json:"errors,omitzero"`     // attempts that released it
	Incomplete  bool         `json:"incomplete,omitzero"` // its answer and steps are lost
	RequestID   string       `json:"requestId,omitzero"`
	Fingerprint string       `json:"fingerprint,omitzero"`
	UpdatedAt   time.Time    `json:"updatedAt,omitzero"`
	LeaseUntil  time.Time    `json:"leaseUntil,omitzero"`
	ExpiresAt   time.Time    `json:"expiresAt,omitzero"`
	Answer      *answerView  `json:"answer,omitzero"`
	Steps       []answerView `json:"steps,omitzero"`
	Undos       []undoView   `json:"undos,omitzero"`
	NoRetry     string       `json:"noRetry,omitzero"` // why its failure cannot be reopened
}

type undoView struct {
	Name string `json:"name"`
	Done bool   `json:"done"`
}

type answerView struct {
	Step    string `json:"step,omitzero"`
	Failed  bool   `json:"failed"`
	Code    string `json:"code,omitzero"`
	Sealed  bool   `json:"sealed,omitzero"` // by Config.Cipher, so no data is shown
	Omitted bool   `json:"omitted,omitzero"`
	Status  int    `json:"httpStatus,omitzero"` // of a stored response, whose body is then the data
	Text    string `json:"text,omitzero"`
	Base64  []byte `json:"base64,omitzero"` // in place of Text, for data that is not UTF-8
}

// summarize leaves out the answer, the steps and the undos.
func summarize(r *store.Record, now time.Time) recordView {
	v := recordView{
		ID: r.ID, Status: statusOf(r, now), Code: codeOf(r.Answer), InDoubt: r.Doubtful(now), Lapses: r.Lapses, Errors: r.Errors,
		RequestID: r.RequestID, Fingerprint: hex.EncodeToString(r.Fingerprint[:]), UpdatedAt: r.UpdatedAt, ExpiresAt: r.ExpiresAt,
	}
	if r.State == store.Running {
		v.LeaseUntil = r.LeaseUntil
	}
	if r.Lapsed(now) { // the record counts it only at the takeover
		v.Lapses++
	}
	if v.Status == statusFailed {
		v.NoRetry = protocol.WhyNoRetry(r)
	}
	return v
}

func detail(r *store.Record, incomplete bool) recordView {
	v := summarize(r, time.Now())
	if v.Incomplete = incomplete; !incomplete && (r.State == store.Completed || r.Answer.Failed) {
		v.Answer = new(viewAnswer("", r.Answer))
	}
	for _, step := range r.Steps {
		v.Steps = append(v.Steps, viewAnswer(step.Name, step.Answer))
	}
	for _, undo := range r.Undos {
		v.Undos = append(v.Undos, undoView(undo))
	}
	return v
}

func viewAnswer(step string, a store.Answer) answerView {
	v := answerView{Step: step, Failed: a.Failed, Code: codeOf(a), Sealed: a.Sealed, Omitted: a.Encoding == store.Omitted}
	if a.Sealed {
		return v
	}
	if response, err := httpx.Decode(a.Data); err == nil && step == "" && a.Encoding == store.Bytes {
		v.Status, a.Data = response.Status, []byte(response.In(httpx.Wire).Body)
	}
	if utf8.Valid(a.Data) {
		v.Text = string(a.Data)
	} else {
		v.Base64 = a.Data
	}
	return v
}

func (v answerView) String() string {
	kind := "success"
	if v.Failed {
		kind = "failure"
	}
	if v.Status != 0 {
		kind += ", HTTP " + strconv.Itoa(v.Status)
	}
	switch data := v.Text + string(v.Base64); {
	case v.Sealed && v.Code != "":
		return kind + " " + strconv.Quote(excerpt(v.Code)) + ", sealed by the guard's Cipher"
	case v.Sealed:
		return kind + ", sealed by the guard's Cipher"
	case v.Omitted:
		return kind + ", result omitted"
	case data != "":
		return kind + ": " + excerpt(data)
	}
	return kind
}

func (v recordView) rows() (rows [][]string) {
	add := func(name, value string) {
		if value != "" {
			rows = append(rows, []string{name, value})
		}
	}
	add("record", v.ID)
	if v.Incomplete {
		add("status", string(v.Status)+", but a part of it is lost: deliveries fail until it expires or is forgotten")
	} else {
		add("status", string(v.Status)+": "+meanings[v.Status])
	}
	add("in doubt", strconv.FormatBool(v.InDoubt))
	if v.Lapses > 0 {
		add("lapses", strconv.Itoa(v.Lapses)+" (leases that ended, as when the process died or timed out)")
	}
	if v.Errors > 0 {
		add("errors", strconv.Itoa(v.Errors)+" (attempts that gave up; the log has their errors)")
	}
	add("request", v.RequestID)
	add("fingerprint", v.Fingerprint)
	add("updated", stamp(v.UpdatedAt))
	add("lease until", stamp(v.LeaseUntil))
	add("expires", stamp(v.ExpiresAt))
	for _, step := range v.Steps {
		add("step", strconv.Quote(step.Step)+" "+step.String())
	}
	for _, undo := range v.Undos {
		state := " has not run"
		if undo.Done {
			state = " is done"
		} else if v.Answer != nil {
			state = " is unfinished"
		}
		add("undo", strconv.Quote(undo.Name)+state)
	}
	if v.Answer != nil {
		add("answer", v.Answer.String())
	}
	add("no retry", v.NoRetry)
	return rows
}

func stamp(t time.Time) string {
	if t.IsZero() {
		return ""
	}
	return t.Format(time.RFC3339)
}
