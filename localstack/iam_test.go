package localstack_test

import (
	"bytes"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"regexp"
	"strings"
	"sync"
	"testing"

	"github.com/lambdaidem/toolkit/internal/rig"
	"github.com/lambdaidem/toolkit/internal/rig/stack"
)

// Neither stand-in checks IAM, so these tests put a proxy that does in front of DynamoDB.

type permission struct{ Action, Resource string }

// granted returns the permissions on one service that template.yaml gives a role.
func granted(t *testing.T, template *stack.Template, s *stack.Stack, role, service string) map[permission]bool {
	type policy struct {
		PolicyDocument struct {
			Statement []struct {
				Action   []string
				Resource map[string]string
			}
		}
	}
	r := stack.As[struct {
		ManagedPolicyArns []struct{ Ref string }
		Policies          []policy
	}](t, template.Resources[role].Properties)
	for _, managed := range r.ManagedPolicyArns {
		r.Policies = append(r.Policies, stack.As[policy](t, template.Resources[managed.Ref].Properties))
	}
	permissions := map[permission]bool{}
	for _, p := range r.Policies {
		for _, statement := range p.PolicyDocument.Statement {
			for _, action := range statement.Action {
				if action, ok := strings.CutPrefix(action, service+":"); ok {
					permissions[permission{action, s.Ref(strings.TrimSuffix(statement.Resource["Fn::GetAtt"], ".Arn"))}] = true
				}
			}
		}
	}
	return permissions
}

var partiQL = regexp.MustCompile(`^(INSERT|UPDATE|DELETE|SELECT)[^"]*"([^"]+)"`)

// needed returns the permissions that AWS checks for a request.
func needed(operation string, body []byte) (permissions []permission, err error) {
	var request struct {
		TableName     string
		RequestItems  map[string]any
		Statements    []struct{ Statement string }
		TransactItems []map[string]struct{ TableName string }
	}
	if err := json.Unmarshal(body, &request); err != nil {
		return nil, err
	}
	if request.TableName != "" {
		permissions = append(permissions, permission{operation, request.TableName})
	}
	for table := range request.RequestItems {
		permissions = append(permissions, permission{operation, table})
	}
	for _, s := range request.Statements {
		m := partiQL.FindStringSubmatch(s.Statement)
		if m == nil {
			return nil, fmt.Errorf("no verb and table in %q", s.Statement)
		}
		permissions = append(permissions, permission{"PartiQL" + m[1][:1] + strings.ToLower(m[1][1:]), m[2]})
	}
	for _, item := range request.TransactItems {
		for kind, write := range item { // Put, Update, Delete or ConditionCheck
			permissions = append(permissions, permission{kind + "Item", write.TableName})
		}
	}
	if len(permissions) == 0 {
		return nil, fmt.Errorf("no table in a %s request", operation)
	}
	return permissions, nil
}

// gate is DynamoDB as a role sees it.
type gate struct {
	url string

	mu         sync.Mutex
	operations map[string]bool     // the API calls made
	asked      map[permission]bool // the permissions that they needed, granted or not
}

func newGate(t *testing.T, allowed map[permission]bool) *gate {
	upstream, err := url.Parse(*rig.DynamoDB(t).Options().BaseEndpoint)
	rig.Must(t, err)
	proxy := &httputil.ReverseProxy{Rewrite: func(r *httputil.ProxyRequest) { r.SetURL(upstream) }}
	g := &gate{operations: map[string]bool{}, asked: map[permission]bool{}}
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		body, _ := io.ReadAll(r.Body)
		r.Body = io.NopCloser(bytes.NewReader(body))
		_, operation, _ := strings.Cut(r.Header.Get("X-Amz-Target"), ".")
		permissions, err := needed(operation, body)
		if err != nil {
			t.Error(err)
		}
		g.note(operation, permissions)
		for _, p := range permissions {
			if !allowed[p] {
				w.WriteHeader(http.StatusBadRequest)
				fmt.Fprintf(w, `{"__type":"com.amazon.coral.service#AccessDeniedException","Message":"User: test is not authorized to perform: dynamodb:%s on resource: table/%s"}`, p.Action, p.Resource)
				return
			}
		}
		proxy.ServeHTTP(w, r)
	}))
	t.Cleanup(server.Close)
	g.url = server.URL
	return g
}

func (g *gate) note(operation string, permissions []permission) {
	g.mu.Lock()
	defer g.mu.Unlock()
	g.operations[operation] = true
	for _, p := range permissions {
		g.asked[p] = true
	}
}
