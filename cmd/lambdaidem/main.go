// Command lambdaidem is for the person on call. It finds, retries and forgets the
// records in a DynamoDB table, checks a deployment, and tries an HTTP endpoint against
// the Idempotency-Key contract. See docs/operating.md, or run it with --help.
package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"os/signal"
	"strings"

	"github.com/alecthomas/kong"
	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/config"
)

const description = `Look into, repair and check what lambdaidem guards.

Results go to standard output; questions, progress and errors to standard error. Control characters in stored text are printed as escapes.

Exit codes: 0 yes; 1 no (no such record, not reopened, not forgotten, a problem found, the contract broken); 2 wrong usage; 3 could not tell.`

const (
	exitYes = iota
	exitNo
	exitUsage
	exitUnknown
)

// exitError is an error whose exit code is not exitUnknown.
type exitError struct {
	error
	code int
}

func no(format string, args ...any) error { return exitError{fmt.Errorf(format, args...), exitNo} }
func misuse(format string, args ...any) error {
	return exitError{fmt.Errorf(format, args...), exitUsage}
}

type commandLine struct {
	globals
	List    listCommand    `cmd:"" help:"Find records that have failed, are in doubt, are in progress or are done. Scans the table."`
	Inspect inspectCommand `cmd:"" help:"Show one record."`
	Retry   retryCommand   `cmd:"" help:"Reopen stored failures, or lift holds, keeping their steps. Shows what it found and asks first."`
	Forget  forgetCommand  `cmd:"" help:"Make a key new again, so that its next delivery repeats every step. Shows the record and asks first."`
	ID      idCommand      `cmd:"" name:"id" help:"Print the ID of a key's record, to search logs for. Makes no request."`
	Doctor  doctorCommand  `cmd:"" help:"Check a table, and the event source mappings and log levels of functions, and print fixes. Changes nothing."`
	Canary  canaryCommand  `cmd:"" help:"Send a real request several times, and say whether the endpoint keeps the Idempotency-Key contract."`
}

type globals struct {
	JSON        bool   `name:"json" help:"Print one JSON object in place of a table."`
	Profile     string `placeholder:"NAME" help:"The AWS profile. This and the next two default as in the AWS CLI."`
	Region      string `placeholder:"NAME" help:"The AWS Region."`
	EndpointURL string `name:"endpoint-url" placeholder:"URL" help:"Send AWS requests here, as to LocalStack."`
}

// app is what every command is given.
type app struct {
	globals
	ctx            context.Context
	stdin          io.Reader
	stdout, stderr io.Writer
}

func main() {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt)
	// The first interrupt lets a scan print what it has; a second ends the process.
	context.AfterFunc(ctx, stop)
	os.Exit(run(&app{ctx: ctx, stdin: os.Stdin, stdout: os.Stdout, stderr: os.Stderr}, os.Args[1:]))
}

func run(a *app, args []string) int {
	if len(args) == 0 {
		args = []string{"--help"}
	}
	var line commandLine
	helped := false
	command, err := kong.Must(&line, kong.Name("lambdaidem"), kong.Description(description),
		kong.Writers(a.stdout, a.stderr), kong.Exit(func(int) { helped = true }),
		kong.ConfigureHelp(kong.HelpOptions{Compact: true})).Parse(args)
	switch {
	case helped:
		return exitYes
	case err != nil:
		err = misuse("%w; see --help", err)
	default:
		a.globals = line.globals
		err = command.Run(a)
	}
	if err == nil {
		return exitYes
	}
	a.say("lambdaidem: %s", strings.TrimPrefix(err.Error(), "lambdaidem: "))
	if exit, ok := errors.AsType[exitError](err); ok {
		return exit.code
	}
	return exitUnknown
}

func (a *app) aws() (aws.Config, error) {
	cfg, err := config.LoadDefaultConfig(a.ctx,
		config.WithSharedConfigProfile(a.Profile), config.WithRegion(a.Region), config.WithBaseEndpoint(a.EndpointURL))
	if a.EndpointURL != "" {
		cfg.ConfigSources = nil // or AWS_ENDPOINT_URL_DYNAMODB and its kin would win over the flag
	}
	if err == nil && cfg.Region == "" {
		err = misuse("no AWS Region is set: pass --region, or set AWS_REGION")
	}
	return cfg, err
}
