package main

import (
	"cmp"
	"maps"
	"slices"
	"strconv"
	"strings"

	"github.com/lambdaidem/toolkit/internal/protocol"
	"github.com/lambdaidem/toolkit/lambdaidem/store"
)

// maxKinds keeps the question on the screen when every record has steps of other names.
const maxKinds = 20

// plan is what retry has found, to be shown before it asks.
type plan struct {
	records []store.Record // to reopen; only their IDs, fences and retention
	left    []leftView
	kinds   map[kind]int

	inDoubt, failedSteps int // among the records
}

// kind is what records must share to be shown in one row.
type kind struct {
	status           status
	code, steps, why string
}

func (p *plan) add(r *store.Record, v recordView) {
	k := kind{status: v.Status, code: v.Code, why: protocol.WhyNoRetry(r)}
	if v.Incomplete {
		k.why = "a part of it is lost"
	} else if v.Status == statusInProgress {
		k.why = "a live owner holds it until " + stamp(v.LeaseUntil)
	}
	var steps []string
	failedStep := false
	for _, step := range r.Steps {
		name := strconv.Quote(step.Name)
		if step.Answer.Failed {
			name, failedStep = name+" (failed)", true
		}
		steps = append(steps, name)
	}
	if k.steps = excerpt(strings.Join(steps, ", ")); p.kinds == nil {
		p.kinds = map[kind]int{}
	}
	if p.kinds[k]++; k.why != "" {
		p.left = append(p.left, leftView{r.ID, k.why})
		return
	}
	p.records = append(p.records, store.Record{ID: r.ID, Owner: r.Owner, Version: r.Version, LeaseUntil: r.LeaseUntil, ExpiresAt: r.ExpiresAt})
	if v.InDoubt {
		p.inDoubt++
	}
	if failedStep {
		p.failedSteps++
	}
}

// rows counts the records by kind, the commonest first. Past maxKinds, those that differ
// only in their steps share a row. No code is left out: the operator must see each.
func (p *plan) rows() [][]string {
	counts := p.kinds
	if len(counts) > maxKinds {
		counts = map[kind]int{}
		for k, n := range p.kinds {
			if k.steps != "" {
				k.steps = "some"
			}
			counts[k] += n
		}
	}
	rows := [][]string{{"RECORDS", "STATUS", "CODE", "SAVED STEPS", "RETRY WILL"}}
	for _, k := range slices.SortedFunc(maps.Keys(counts), func(x, y kind) int {
		return cmp.Or(counts[y]-counts[x], cmp.Compare(x.status, y.status), cmp.Compare(x.code, y.code), cmp.Compare(x.steps, y.steps), cmp.Compare(x.why, y.why))
	}) {
		action := "reopen"
		if k.why != "" {
			action = "leave: " + k.why
		}
		rows = append(rows, []string{strconv.Itoa(counts[k]), string(k.status), excerpt(k.code), cmp.Or(k.steps, "none"), action})
	}
	return rows
}

func (p *plan) warn(a *app) {
	if p.inDoubt > 0 {
		a.say("warning: %s in doubt, where work outside the saved steps may have happened and would happen again", count(p.inDoubt, "record"))
	}
	if p.failedSteps > 0 {
		a.say("warning: %s with a failed step, which will give the same failure; to run that step again, rename it in the code", count(p.failedSteps, "record"))
	}
}
