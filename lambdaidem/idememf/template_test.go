package idememf_test

import (
	"bytes"
	"encoding/json"
	"errors"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/lambdaidem/toolkit/internal/rig"
	"github.com/lambdaidem/toolkit/internal/rig/rie"
	"github.com/lambdaidem/toolkit/internal/rig/stack"
	"github.com/lambdaidem/toolkit/lambdaidem"
	"github.com/lambdaidem/toolkit/lambdaidem/idememf"
	"github.com/lambdaidem/toolkit/lambdaidem/idemtest"
)

// stackName is what the local stack gives for AWS::StackName.
const stackName = "local"

func resolve(value any) string {
	if ref, _ := value.(map[string]any); ref["Ref"] == "AWS::StackName" {
		return stackName
	}
	text, _ := value.(string)
	return text
}

func read(t *testing.T, path string) string {
	text, err := os.ReadFile(filepath.Join(rig.Root(t), path))
	rig.Must(t, err)
	return string(text)
}

// emitted returns every series that a function of the template can publish.
func emitted(t *testing.T, template *stack.Template) map[series][]float64 {
	environment := stack.As[struct{ Variables map[string]any }](t, template.Globals.Function["Environment"])
	t.Setenv("LAMBDAIDEM_SERVICE", resolve(environment.Variables["LAMBDAIDEM_SERVICE"]))
	t.Setenv("AWS_LAMBDA_FUNCTION_NAME", "function")
	var outcomes []lambdaidem.Outcome
	for _, constant := range regexp.MustCompile(`Outcome = "(\w+)"`).FindAllStringSubmatch(read(t, "internal/verdict/result.go"), -1) {
		outcomes = append(outcomes, lambdaidem.Outcome(constant[1]))
	}
	r := report("g", 1, outcomes...)
	r.Records[0].InDoubt, r.StoreCalls[0].Err = true, errors.New("down")
	r.Records = append(r.Records, lambdaidem.RecordReport{Outcome: lambdaidem.OutcomeRan, Failed: true},
		lambdaidem.RecordReport{Outcome: lambdaidem.OutcomeReplayed, Failed: true, SetAside: true})
	var log bytes.Buffer
	idememf.New(&idememf.Options{Writer: &log}).Observe(t.Context(), r)
	return extract(t, log.String())
}

// alarmed returns the series of the template's alarms, but for AWS's own.
func alarmed(t *testing.T, template *stack.Template) map[string]series {
	found := map[string]series{}
	for _, r := range template.Resources {
		if r.Type != "AWS::CloudWatch::Alarm" {
			continue
		}
		metrics := []map[string]any{r.Properties}
		if math := r.Properties["Metrics"]; math != nil {
			for _, term := range stack.As[[]struct {
				MetricStat struct{ Metric map[string]any }
			}](t, math) {
				metrics = append(metrics, term.MetricStat.Metric)
			}
		}
		for _, m := range metrics {
			name := resolve(m["MetricName"])
			if name == "" || strings.HasPrefix(resolve(m["Namespace"]), "AWS/") {
				continue
			}
			var dimensions []string
			for _, d := range stack.As[[]struct{ Name, Value any }](t, m["Dimensions"]) {
				dimensions = append(dimensions, resolve(d.Name)+"="+resolve(d.Value))
			}
			found[name] = series{resolve(m["Namespace"]), name, strings.Join(dimensions, ",")}
		}
	}
	return found
}

func TestAlarmsWatchMetricsThatTheCodeEmits(t *testing.T) {
	template := stack.Load(t)
	emitted, alarmed := emitted(t, template), alarmed(t, template)
	for _, s := range alarmed {
		if emitted[s] == nil {
			t.Errorf("an alarm watches %v, which is never emitted", s)
		}
	}
	for _, name := range []string{"Failed", "StoreError", "LeaseLost", "NotRecorded", "StoreLatency"} {
		if _, ok := alarmed[name]; !ok {
			t.Errorf("no alarm watches %s", name)
		}
	}
}

func TestDashboardAndManualShowExactlyTheEmittedMetrics(t *testing.T) {
	template := stack.Load(t)
	body := stack.As[map[string]string](t, template.Resources["Dashboard"].Properties["DashboardBody"])["Fn::Sub"]
	var dashboard struct {
		Widgets []struct{ Properties struct{ Metrics [][]any } }
	}
	rig.Must(t, json.Unmarshal([]byte(strings.ReplaceAll(body, "${AWS::StackName}", stackName)), &dashboard))

	emitted, shown := emitted(t, template), map[series]bool{}
	for _, widget := range dashboard.Widgets {
		for _, m := range widget.Properties.Metrics {
			s := series{resolve(m[0]), resolve(m[1]), resolve(m[2]) + "=" + resolve(m[3])}
			if shown[s] = true; emitted[s] == nil && s.namespace != "AWS/SQS" {
				t.Errorf("the dashboard shows %v, which is never emitted", s)
			}
		}
	}
	manual := read(t, "docs/operating.md")
	for s := range emitted {
		if !shown[s] || !strings.Contains(manual, "`"+s.name+"`") {
			t.Errorf("the dashboard or docs/operating.md lacks %v", s)
		}
	}
}

func TestExampleFunctionsEmitWhatTheAlarmsWatch(t *testing.T) {
	template := stack.Load(t)
	deployed, alarmed := stack.Deploy(t, template), alarmed(t, template)
	for name, event := range map[string]any{
		"OrdersFunction":   idemtest.SQSEvent(`{"id": "order-1", "sku": "kettle", "quantity": 1}`),
		"PaymentsFunction": idemtest.Request{Path: "/payments", Key: "k", Body: "{}"}.APIGatewayV2(),
	} {
		config := deployed.Function(name)
		config.Env = append(config.Env, "IDEMPOTENCY_TABLE="+rig.Name("missing"))
		function := rie.Start(t, config)
		_ = function.Invoke(t.Context(), event, nil) // it fails, for want of its table

		lines := regexp.MustCompile(`(?m)^\{.*"_aws".*\n`).FindAllString(function.Log(), -1)
		got := extract(t, strings.Join(lines, ""))
		if len(lines) != 1 || got[alarmed["StoreError"]] == nil || got[alarmed["StoreLatency"]] == nil {
			t.Errorf("%s wrote %d lines of metrics, holding %v", name, len(lines), got)
		}
	}
}
