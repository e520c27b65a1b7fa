package main

import (
	"fmt"
	"io"
	"maps"
	"slices"
	"strings"
	"text/tabwriter"
	"unicode"

	"github.com/aws/aws-lambda-go/events"

	"github.com/lambdaidem/toolkit/lambdaidem"
)

func printResult(out io.Writer, event events.SQSEvent, reports []lambdaidem.Report, w *warehouse) error {
	table := tabwriter.NewWriter(out, 0, 0, 2, ' ', 0)
	if hasOrders(event) {
		fmt.Fprint(table, "The key is the order's id.")
	} else {
		fmt.Fprint(table, "No body is an order with an id and a sku, so the handler does nothing,\nand the key is the Idempotency-Key attribute or else the message ID.")
	}
	fmt.Fprint(table, " The batch arrives twice.\n\nMESSAGE\tBODY\tFIRST DELIVERY\tSECOND DELIVERY\n")
	for i, m := range event.Records {
		fmt.Fprintf(table, "%s\t%s\t%s\t%s\n", cell(m.MessageId), cell(m.Body), verdict(reports[0].Records[i]), verdict(reports[1].Records[i]))
	}

	heading := "\nLeft on the queue, and why:\n"
	for i, m := range event.Records {
		for n, report := range reports {
			// A cause that repeats is shown once.
			r := report.Records[i]
			if r.Err != nil && (n == 0 || r.Outcome != reports[0].Records[i].Outcome) {
				fmt.Fprintf(table, "%s  %s: %s\n", heading, cell(m.MessageId), cause(r))
				heading = ""
			}
		}
	}

	if len(w.taken) > 0 {
		fmt.Fprint(table, "\nSTOCK\tBEFORE\tAFTER\n")
	}
	for _, sku := range slices.Sorted(maps.Keys(w.taken)) {
		fmt.Fprintf(table, "%s\t%d\t%d\n", cell(sku), initialStock, initialStock-w.taken[sku])
	}
	return table.Flush()
}

func verdict(r lambdaidem.RecordReport) string {
	switch r.Outcome {
	case lambdaidem.OutcomeReplayed:
		return "duplicate"
	case lambdaidem.OutcomeReleased:
		return "failed"
	case lambdaidem.OutcomeNotStarted:
		return "held back"
	}
	return string(r.Outcome)
}

func cause(r lambdaidem.RecordReport) string {
	if r.Outcome == lambdaidem.OutcomeMismatch {
		if _, label, ok := strings.Cut(r.Err.Error(), "the label "); ok {
			return "its key was already used, and the label " + label
		}
		return "its key was already used with another body"
	}
	return strings.ReplaceAll(r.Err.Error(), "lambdaidem: ", "")
}

// cell makes text from the event one short line that is safe for a terminal.
func cell(text string) string {
	const width = 48
	runes := []rune(strings.Join(strings.FieldsFunc(text, func(r rune) bool { return r == ' ' || !unicode.IsPrint(r) }), " "))
	if len(runes) > width {
		return string(runes[:width-3]) + "..."
	}
	return string(runes)
}
