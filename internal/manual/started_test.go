package manual

import (
	"path/filepath"
	"reflect"
	"strings"
	"testing"

	"github.com/aws/aws-sdk-go-v2/service/dynamodb"
	"github.com/aws/aws-sdk-go-v2/service/dynamodb/types"

	"github.com/lambdaidem/toolkit/internal/rig"
	"github.com/lambdaidem/toolkit/internal/rig/rie"
	"github.com/lambdaidem/toolkit/internal/rig/stack"
	"github.com/lambdaidem/toolkit/lambdaidem/idemtest"
)

// sellsOnce runs a binary of the first example on a template's tables, and sends it an order
// twice. It returns the name of the guard's table.
func sellsOnce(t *testing.T, binary, template string) string {
	s := stack.Deploy(t, stack.Parse(t, []byte(template)))
	records, sales := s.Ref("IdempotencyTable"), s.Ref("SalesTable")
	function := rie.Start(t, rie.Config{Binary: binary, Env: append(rig.Environ(t), "IDEMPOTENCY_TABLE="+records, "SALES_TABLE="+sales)})
	for range 2 {
		rig.Must(t, function.Invoke(t.Context(), idemtest.SQSEvent(`{"id": "o-1", "sku": "mug", "units": 2}`), nil))
	}
	out, err := rig.DynamoDB(t).GetItem(t.Context(), &dynamodb.GetItemInput{
		TableName: &sales, ConsistentRead: new(true), Key: map[string]types.AttributeValue{"sku": &types.AttributeValueMemberS{Value: "mug"}},
	})
	rig.Must(t, err)
	if sold, ok := out.Item["sold"].(*types.AttributeValueMemberN); !ok || sold.Value != "2" {
		t.Errorf("the sales table has %+v, and 2 were ordered", out.Item["sold"])
	}
	return records
}

func TestGettingStartedWorksFromAnEmptyFolder(t *testing.T) {
	repo, app, page := snapshot(t), t.TempDir(), read(t, "docs/getting-started.md")
	shell(t, repo, commit)
	scripts, files, template := blocks(page, "sh"), blocks(page, "go"), blocks(page, "yaml")[0]
	shell(t, app, scripts[0], "REPO="+repo, "GOWORK=off")
	write(t, filepath.Join(app, "main.go"), files[0])
	write(t, filepath.Join(app, "main_test.go"), files[1])
	if out := shell(t, app, scripts[1]+"go build -o bootstrap .", "GOWORK=off"); !strings.Contains(unspaced(out), "ok example.com/sales") {
		t.Errorf("the unit test did not run: %s", out)
	}
	sellsOnce(t, filepath.Join(app, "bootstrap"), template)
}

// Other checks lint that file, and hold the project's own policy to the requests that are made.
func TestGettingStartedHasALintedTemplateAndTheTestedPolicy(t *testing.T) {
	text := blocks(read(t, "docs/getting-started.md"), "yaml")[0]
	if text != read(t, "examples/minimal/template.yaml") {
		t.Error("the page's template is not examples/minimal/template.yaml")
	}
	type policy struct {
		Statement []struct{ Action, Resource any }
	}
	got := stack.As[[]policy](t, stack.Parse(t, []byte(text)).Resources["Sell"].Properties["Policies"])[0]
	want := stack.As[policy](t, stack.Load(t).Resources["IdempotencyPolicy"].Properties["PolicyDocument"])
	if !reflect.DeepEqual(got.Statement[0], want.Statement[0]) {
		t.Errorf("the page grants %v, and the guard needs %v", got.Statement[0], want.Statement[0])
	}
}
