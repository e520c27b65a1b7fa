package main

import (
	"fmt"
	"regexp"
	"strings"

	"github.com/aws/aws-sdk-go-v2/aws"
)

type doctorCommand struct {
	Table    tableFlags `embed:""`
	Function []string   `short:"f" placeholder:"NAME" help:"A function whose log level and event source mappings to check, with the mappings of its aliases. Repeatable."`
}

func (c *doctorCommand) Help() string {
	return `Example:

	lambdaidem doctor --table idempotency --function orders

It checks:

	a table     its key; its TTL; that it is not a global table
	a function  a log level that drops metrics or the guard's log lines
	SQS         ReportBatchItemFailures; the visibility timeout; a dead-letter
	            queue with a maxReceiveCount of 5 or more
	a stream    ReportBatchItemFailures; an on-failure destination
	Kafka       ReportBatchItemFailures; what happens when retries run out

A warning is something that may be right or wrong by your code, which doctor cannot see. It exits with 1 if it finds a problem, and otherwise with 3 if a check could not be made.

It needs dynamodb:DescribeTable and DescribeTimeToLive; lambda:GetFunctionConfiguration and ListEventSourceMappings; sqs:GetQueueUrl and GetQueueAttributes.`
}

func (c *doctorCommand) Run(a *app) error {
	if c.Table.Table == "" && len(c.Function) == 0 {
		return misuse("give --table, --function or both")
	}
	cfg, err := a.aws()
	if err != nil {
		return err
	}
	e := &exam{app: a, cfg: cfg}
	if c.Table.Table != "" {
		e.table(&c.Table)
	}
	for _, name := range c.Function {
		e.function(name)
	}
	return a.report(e.findings)
}

// exam gathers findings about one subject after another.
type exam struct {
	*app
	cfg      aws.Config
	subject  string
	findings []finding
}

func (e *exam) add(l level, fix, format string, args ...any) {
	e.findings = append(e.findings, finding{l, e.subject, fmt.Sprintf(format, args...), fix})
}

// failed notes a request's error, if any, so that the other checks can go on.
func (e *exam) failed(err error) bool {
	if err != nil {
		e.add(levelUnknown, "", "%v", err)
	}
	return err != nil
}

// cli returns an AWS CLI command for the same account and Region.
func (e *exam) cli(args ...string) string {
	for _, flag := range [][]string{{"--region", e.cfg.Region}, {"--profile", e.Profile}, {"--endpoint-url", e.EndpointURL}} {
		if flag[1] != "" {
			args = append(args, flag...)
		}
	}
	return "aws " + shellWords(args...)
}

var plainWord = regexp.MustCompile(`^[\w./:=,@-]+$`)

// shellWords quotes words so that they can be pasted into a POSIX shell.
func shellWords(words ...string) string {
	quoted := make([]string, len(words))
	for i, word := range words {
		if quoted[i] = word; !plainWord.MatchString(word) {
			quoted[i] = "'" + strings.ReplaceAll(word, "'", `'\''`) + "'"
		}
	}
	return strings.Join(quoted, " ")
}
