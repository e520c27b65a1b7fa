package compat_test

import (
	"archive/zip"
	"bytes"
	"context"
	"encoding/json"
	"os"
	"os/exec"
	"path/filepath"
	"testing"

	"github.com/jackc/pgx/v5"
	"github.com/redis/go-redis/v9"

	"github.com/lambdaidem/toolkit/internal/compat"
	"github.com/lambdaidem/toolkit/internal/rig"
)

// format1 is the last release that wrote format 1.
const format1 = "90f1ca7f5871c79eebcc50214e2a3bde336ec81c"

func output(t *testing.T, cmd *exec.Cmd) []byte {
	t.Helper()
	var stderr bytes.Buffer
	cmd.Stderr = &stderr
	out, err := cmd.Output()
	if err != nil {
		t.Fatalf("%s: %v\n%s", cmd, err, &stderr)
	}
	return out
}

// driver is the path of a built driver.
type driver string

func buildDrivers(t *testing.T) (released, current driver) {
	// A shallow clone lacks the commit, and fails here.
	archive := output(t, exec.CommandContext(t.Context(), "git", "-C", rig.Root(t), "archive", "--format=zip", format1))
	files, err := zip.NewReader(bytes.NewReader(archive), int64(len(archive)))
	rig.Must(t, err)
	root := t.TempDir()
	rig.Must(t, os.CopyFS(root, files))

	// Without its go.mod, this folder is part of the release's module.
	inRelease := filepath.Join(root, "internal", "compat")
	rig.Must(t, os.CopyFS(inRelease, os.DirFS(".")))
	rig.Must(t, os.Remove(filepath.Join(inRelease, "go.mod")))
	return build(t, inRelease), build(t, ".")
}

func build(t *testing.T, folder string) driver {
	path := filepath.Join(t.TempDir(), "driver")
	cmd := exec.CommandContext(t.Context(), "go", "build", "-C", folder, "-buildvcs=false", "-o", path, "./driver")
	cmd.Env = append(os.Environ(), "GOWORK=off")
	output(t, cmd)
	return driver(path)
}

// table is a place for records on one engine.
type table struct {
	engine, name string
	env          []string
}

func (d driver) deliver(t *testing.T, to table, deliveries []compat.Delivery) (results []compat.Result) {
	t.Helper()
	input, err := json.Marshal(deliveries)
	rig.Must(t, err)
	cmd := exec.CommandContext(t.Context(), string(d), to.engine, to.name)
	cmd.Stdin, cmd.Env = bytes.NewReader(input), to.env
	rig.Must(t, json.Unmarshal(output(t, cmd), &results))
	if len(results) != len(deliveries) {
		t.Fatalf("%d deliveries have %d results", len(deliveries), len(results))
	}
	return results
}

// Each of engines makes an empty table, which goes when the test ends.
var engines = map[string]func(*testing.T) table{
	"DynamoDB": func(t *testing.T) table { return table{"dynamodb", rig.Table(t), rig.Environ(t)} },
	"Redis": func(t *testing.T) table {
		url, name := rig.Need(t, "REDIS_URL"), rig.Name("compat")
		options, err := redis.ParseURL(url)
		rig.Must(t, err)
		t.Cleanup(func() {
			ctx, client := context.Background(), redis.NewClient(options)
			defer client.Close()
			rig.Must(t, client.Del(ctx, append(client.Keys(ctx, name+":*").Val(), name)...).Err())
		})
		return table{"redis", name, []string{"REDIS_URL=" + url}}
	},
	"PostgreSQL": func(t *testing.T) table {
		url, name := rig.Need(t, "DATABASE_URL"), rig.Name("compat")
		conn, err := pgx.Connect(t.Context(), url)
		rig.Must(t, err)
		t.Cleanup(func() {
			ctx := context.Background()
			defer conn.Close(ctx)
			_, err := conn.Exec(ctx, "DROP TABLE IF EXISTS "+name)
			rig.Must(t, err)
		})
		return table{"postgres", name, []string{"DATABASE_URL=" + url}}
	},
}
