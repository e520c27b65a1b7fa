package idempowertools_test

import (
	"bufio"
	"bytes"
	"context"
	"crypto/sha256"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/aws/aws-sdk-go-v2/service/dynamodb"
	"github.com/aws/aws-sdk-go-v2/service/dynamodb/types"

	"github.com/lambdaidem/toolkit/dynamostore"
	"github.com/lambdaidem/toolkit/internal/rig"
	"github.com/lambdaidem/toolkit/lambdaidem"
	"github.com/lambdaidem/toolkit/lambdaidem/idempowertools"
)

type object = map[string]any

// delivery is an event, with the settings of the old function that gets it.
type delivery struct {
	Event     string          `json:"event"`
	Table     object          `json:"table"`
	Config    object          `json:"config"`
	KeyPrefix string          `json:"keyPrefix,omitzero"`
	TimeLeft  int             `json:"timeLeft"` // in milliseconds; 0 for no Lambda context
	Ending    string          `json:"ending"`   // "throw", "hang", or else it returns Response
	Response  json.RawMessage `json:"response,omitzero"`
}

// oldFunction is the real Powertools, at the version that the benchmarks pin, in a function named "orders".
type oldFunction struct {
	in    io.Writer
	out   *bufio.Scanner
	table string
}

func startOld(t *testing.T) *oldFunction {
	environment, npm, node, dir := rig.Environ(t), rig.Program(t, "npm"), rig.Program(t, "node"), t.TempDir()
	bench := filepath.Join(rig.Root(t), "bench")
	for _, path := range []string{filepath.Join(bench, "package.json"), filepath.Join(bench, "package-lock.json"), "testdata/old.js"} {
		data, err := os.ReadFile(path)
		rig.Must(t, errors.Join(err, os.WriteFile(filepath.Join(dir, filepath.Base(path)), data, 0o600)))
	}
	install := exec.CommandContext(t.Context(), npm, "ci", "--ignore-scripts", "--no-audit", "--no-fund", "--no-update-notifier", "--prefer-offline", "--omit=optional")
	install.Dir = dir
	if out, err := install.CombinedOutput(); err != nil {
		t.Fatalf("npm ci: %v\n%s", err, out)
	}

	var log bytes.Buffer
	cmd := exec.CommandContext(t.Context(), node, "old.js")
	cmd.Dir, cmd.Stderr = dir, &log
	cmd.Env = append(environment, "AWS_LAMBDA_FUNCTION_NAME=orders", "PATH="+os.Getenv("PATH"), "HOME="+os.Getenv("HOME"),
		"AWS_CONFIG_FILE="+filepath.Join(dir, "none"), "AWS_SHARED_CREDENTIALS_FILE="+filepath.Join(dir, "none"))
	in, err1 := cmd.StdinPipe()
	out, err2 := cmd.StdoutPipe()
	rig.Must(t, errors.Join(err1, err2, cmd.Start()))
	t.Cleanup(func() {
		if _ = cmd.Wait(); t.Failed() { // the test's context has killed it
			t.Logf("Node.js said:\n%s", &log)
		}
	})
	return &oldFunction{in, bufio.NewScanner(out), rig.Table(t)}
}

// order returns a delivery to a function whose key is the event's id.
func (f *oldFunction) order(id string) delivery {
	return delivery{Event: `{"id": ` + id + `}`, Table: object{"tableName": f.table}, Config: object{"eventKeyJmesPath": "id"}, TimeLeft: 600_000}
}

// deliver returns "ran", "replayed" or the name of the error.
func (f *oldFunction) deliver(t *testing.T, d delivery) string {
	t.Helper()
	rig.Must(t, json.NewEncoder(f.in).Encode(d))
	if !f.out.Scan() {
		t.Fatal("the old function has ended")
	}
	return f.out.Text()
}

func (f *oldFunction) expect(t *testing.T, d delivery, want string) {
	t.Helper()
	if got := f.deliver(t, d); got != want {
		t.Fatalf("the old function gave %s for %s, want %s", got, d.Event, want)
	}
}

func open(t *testing.T, table string, c idempowertools.Config) *idempowertools.Table {
	old, err := idempowertools.New(rig.DynamoDB(t), table, c)
	rig.Must(t, err)
	return old
}

// state puts the results of Check or Claim into a word.
func state(_ json.RawMessage, done bool, err error) string {
	switch {
	case errors.Is(err, lambdaidem.ErrInProgress):
		return "in progress"
	case err != nil:
		return err.Error()
	case done:
		return "done"
	}
	return "new"
}

const turnedAway = "IdempotencyAlreadyInProgressError"

var orders = idempowertools.Config{Language: idempowertools.TypeScript, Prefix: "orders"}

func TestAgainstPowertoolsForTypeScript(t *testing.T) {
	f := startOld(t)
	old := open(t, f.table, orders)

	t.Run("every kind of key finds its record", func(t *testing.T) {
		var wide []string // enough names for the engine's sort to merge, with many ties
		for i := range 100 {
			wide = append(wide, fmt.Sprintf(`"%c%d": %d`, "kK"[i%2], i/2*37%50, i))
		}
		for _, key := range []string{
			`"order-17"`, `17`, `"17"`, `true`, `-0.0`, `19.90`, `1e2`, `1e21`, `123456789012345678901`, `9007199254740993`, `1e-7`, `0.000001`,
			`"<é😀&>\u2028\u007f\u001f\b\t\"\\\/"`, `["user", 7, null, []]`, `{"b": 1, "A": {"z": [{"y": 1, "X": 2}], "_": {}}, "a": 3}`,
			`{"b": 0, "10": 0, "9": 0, "09": 0, "-1": 0, "4294967295": 0, "4294967294": 0, "+5": 1}`, `{"__proto__": {"a": 1}, "b": 2}`,
			`{"😀": 1, "\uffee": 2, "İb": 3, "ic": 4, "ΑΣ": 5, "ασ": 6, "ας": 7, "É": 8, "z": 9}`, "{" + strings.Join(wide, ", ") + "}",
		} {
			before := state(old.Check(t.Context(), json.RawMessage(key)))
			f.expect(t, f.order(key), "ran")
			if after := state(old.Check(t.Context(), json.RawMessage(key))); before != "new" || after != "done" {
				t.Errorf("%s was %s, and then %s", key, before, after)
			}
		}
		for _, key := range []any{"order-17", 17, 19.9, []any{"user", 7, nil, []int{}}} {
			if got := state(old.Check(t.Context(), key)); got != "done" {
				t.Errorf("the Go value %v is %s", key, got)
			}
		}
	})

	t.Run("Check and Claim judge a record as Powertools does", func(t *testing.T) {
		for name, c := range map[string]struct {
			change func(*delivery)
			want   string
		}{
			"finished":           {func(*delivery) {}, "done"},
			"finished late":      {func(d *delivery) { d.TimeLeft = -1000 }, "done"},
			"expired":            {func(d *delivery) { d.Config["expiresAfterSeconds"] = -5 }, "new"},
			"threw":              {func(d *delivery) { d.Ending = "throw" }, "new"},
			"running":            {func(d *delivery) { d.Ending = "hang" }, "in progress"},
			"timed out":          {func(d *delivery) { d.Ending, d.TimeLeft = "hang", -1000 }, "new"},
			"with no time limit": {func(d *delivery) { d.Ending, d.TimeLeft = "hang", 0 }, "in progress"},
		} {
			for _, key := range []string{name, "claim " + name} {
				d := f.order(`"` + key + `"`)
				c.change(&d)
				f.deliver(t, d)
			}
			checked, claimed := state(old.Check(t.Context(), name)), state(old.Claim(t.Context(), "claim "+name))
			own := map[string]string{"ran": "new", "replayed": "done", turnedAway: "in progress"}[f.deliver(t, f.order(`"`+name+`"`))]
			if checked != c.want || claimed != c.want || own != c.want {
				t.Errorf("%s: Check says %s, Claim %s and Powertools %s; want %s", name, checked, claimed, own, c.want)
			}
		}
	})

	t.Run("the stored response comes back as JSON", func(t *testing.T) {
		for i, want := range []string{``, `null`, `"{}"`, `{"cents":9007199254740991,"lines":[0.1,"é",true,null,{},[]]}`} {
			d := f.order(fmt.Sprintf(`"response %d"`, i))
			if want != "" {
				d.Response = json.RawMessage(want)
			}
			f.expect(t, d, "ran")
			if got, done, err := old.Claim(t.Context(), fmt.Sprint("response ", i)); string(got) != want || !done || err != nil {
				t.Errorf("got %s, %t, %v; want %s", got, done, err, want)
			}
		}
	})

	t.Run("every setting has its counterpart", func(t *testing.T) {
		table := rig.CreateTable(t, &dynamodb.CreateTableInput{
			TableName: new(rig.Name("single")), BillingMode: types.BillingModePayPerRequest,
			AttributeDefinitions: []types.AttributeDefinition{{AttributeName: new("pk"), AttributeType: "S"}, {AttributeName: new("sk"), AttributeType: "S"}},
			KeySchema:            []types.KeySchemaElement{{AttributeName: new("pk"), KeyType: "HASH"}, {AttributeName: new("sk"), KeyType: "RANGE"}},
		}, "")
		d := delivery{
			Event: `{"user": "buyer", "id": 7}`, KeyPrefix: "shop#v2", TimeLeft: 600_000, Response: json.RawMessage(`1`),
			Config: object{"hashFunction": "sha256", "payloadValidationJmesPath": "user"}, // the whole event is the key
			Table:  object{"tableName": table, "keyAttr": "pk", "sortKeyAttr": "sk", "expiryAttr": "ttl", "inProgressExpiryAttr": "lease", "statusAttr": "s", "dataAttr": "d"},
		}
		config := idempowertools.Config{
			Language: idempowertools.TypeScript, Prefix: "shop#v2", Hash: sha256.New, KeyAttr: "pk", SortKeyAttr: "sk", StaticPKValue: "idempotency#orders",
			ExpiryAttr: "ttl", InProgressExpiryAttr: "lease", StatusAttr: "s", DataAttr: "d",
		}
		f.expect(t, d, "ran")
		if response, done, err := open(t, table, config).Claim(t.Context(), json.RawMessage(d.Event)); string(response) != "1" || !done {
			t.Errorf("got %s, %t, %v", response, done, err)
		}
		misnamed := config
		misnamed.StatusAttr = ""
		if got := state(open(t, table, misnamed).Claim(t.Context(), json.RawMessage(d.Event))); !strings.Contains(got, "check the attributes' names") {
			t.Errorf("under a wrong name for the status, the record is %s", got)
		}
		d.Event, d.Ending, d.TimeLeft = `{"user": "buyer", "id": 8}`, "hang", -1000
		f.expect(t, d, "ran")
		if got := state(open(t, table, config).Claim(t.Context(), json.RawMessage(d.Event))); got != "new" {
			t.Errorf("an attempt that timed out is %s", got)
		}
		f.expect(t, d, "IdempotencyValidationError") // which is how it turns a copy away when it validates payloads
	})

	t.Run("only Claim keeps the old function off a key, and only for ExpiresAfter", func(t *testing.T) {
		brief := orders
		brief.ExpiresAfter = time.Second
		for _, got := range []string{
			state(old.Check(t.Context(), "checked")), state(open(t, f.table, brief).Claim(t.Context(), "brief")),
			state(old.Claim(t.Context(), "claimed")), state(old.Claim(t.Context(), "claimed")), state(old.Check(t.Context(), "claimed")),
		} {
			if got != "new" {
				t.Fatalf("a key that only we have seen is %s", got)
			}
		}
		f.expect(t, f.order(`"checked"`), "ran")
		f.expect(t, f.order(`"claimed"`), turnedAway)
		finished := f.order(`"finished briefly"`)
		finished.Config["expiresAfterSeconds"] = 1
		f.expect(t, finished, "ran")

		time.Sleep(2600 * time.Millisecond) // both sides round to seconds
		f.expect(t, f.order(`"brief"`), "ran")
		if got := state(old.Check(t.Context(), "finished briefly")); got != "new" {
			t.Errorf("a finished record that has expired is %s", got)
		}
	})

	t.Run("an order that goes to both functions at once is charged by one", func(t *testing.T) {
		guard, err := lambdaidem.New(dynamostore.New(rig.DynamoDB(t), f.table, nil), lambdaidem.Config{Name: "orders", Logger: slog.New(slog.DiscardHandler)})
		rig.Must(t, err)
		var byOld, byNew int
		handle := lambdaidem.Wrap(guard, cutOver(old, func(context.Context, Order) error { byNew++; return nil }), &lambdaidem.WrapOptions[Order]{KeyFields: []string{"id"}})
		const n = 60
		for i := range n {
			id := fmt.Sprint("race ", i)
			toNew := func() error { _, err := handle(t.Context(), json.RawMessage(`{"id": "`+id+`"}`)); return err }
			var racing sync.WaitGroup
			switch i % 3 { // each function also gets to be first for certain
			case 0:
				rig.Must(t, toNew())
			case 1:
				racing.Go(func() { _ = toNew() })
			}
			if f.deliver(t, f.order(`"`+id+`"`)) == "ran" {
				byOld++
			}
			racing.Wait()
			rig.Must(t, toNew())
			if byOld+byNew != i+1 {
				t.Fatalf("%d orders were charged %d times", i+1, byOld+byNew)
			}
		}
		if byOld < n/3 || byNew < n/3 {
			t.Errorf("the old function charged %d and the new one %d", byOld, byNew)
		}
	})
}
