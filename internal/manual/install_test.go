package manual

import (
	"bytes"
	"crypto/rand"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"golang.org/x/mod/module"
	"golang.org/x/mod/zip"

	"github.com/lambdaidem/toolkit/internal/rig"
)

const commit = "git init -q; git add -A; git -c user.name=test -c user.email=test@example.com commit -qm all"

func shell(t *testing.T, dir, script string, env ...string) string {
	t.Helper()
	cmd := exec.CommandContext(t.Context(), "sh", "-ec", script)
	cmd.Dir, cmd.Env = dir, append(os.Environ(), env...)
	out, err := cmd.CombinedOutput()
	if err != nil {
		t.Fatalf("%s\n%v: %s", script, err, out)
	}
	return strings.TrimSpace(string(out))
}

func write(t *testing.T, path, content string) {
	t.Helper()
	rig.Must(t, os.MkdirAll(filepath.Dir(path), 0o755))
	rig.Must(t, os.WriteFile(path, []byte(content), 0o644))
}

// snapshot copies the project as it stands, committed or not.
func snapshot(t *testing.T) string {
	dir := t.TempDir()
	for _, name := range files(t, "*") {
		write(t, filepath.Join(dir, name), read(t, name))
	}
	return dir
}

// install makes a new module of one of the project's programs and runs the script that installs
// the library. Then, as a user's CI would, it builds a fresh clone of that module with the
// original gone. It returns the folder that holds the program, app, and whatever the script put in GOBIN.
func install(t *testing.T, program, script string, env ...string) (bin string) {
	app, clone, bin := t.TempDir(), t.TempDir(), t.TempDir()
	env = append(env, "GOBIN="+bin, "GOWORK=off")
	write(t, filepath.Join(app, "main.go"), read(t, program))
	shell(t, app, "go mod init example.com/app\n"+script+"\n"+commit, env...)
	shell(t, clone, `git clone -q "$APP" .; rm -rf "$APP"; go install .`, append(env, "APP="+app)...)
	return bin
}

// installsTheCore installs the README's example and the command, and then uses both.
func installsTheCore(t *testing.T, script string, env ...string) {
	bin := install(t, "examples/minimal/main.go", script, env...)
	table := sellsOnce(t, filepath.Join(bin, "app"), read(t, "examples/minimal/template.yaml"))
	if out := shell(t, bin, "./lambdaidem inspect --table "+table+" --guard sell --key o-1"); !strings.Contains(out, "completed") {
		t.Errorf("the command printed %s", out)
	}
}

// installsPgstore installs a function that uses pgstore, and returns Go's account of the modules in it.
func installsPgstore(t *testing.T, script string, env ...string) string {
	return unspaced(shell(t, install(t, "pgstore/testdata/consumer/main.go", script, env...), "go version -m app"))
}

func TestInstallFromAGitURLAsTheReadmeSays(t *testing.T) {
	repo := snapshot(t)
	shell(t, repo, commit)
	scripts := blocks(read(t, "README.md"), "sh")
	at := slices.IndexFunc(scripts, func(s string) bool { return strings.HasPrefix(s, "git clone") })
	if at < 0 {
		t.Fatal("the README has no install steps")
	}
	script, env := scripts[at], "REPO=file://"+repo

	t.Run("core", func(t *testing.T) { installsTheCore(t, script, env) })
	t.Run("pgstore", func(t *testing.T) {
		built := installsPgstore(t, script, env)
		for _, folder := range []string{"./third_party/lambdaidem", "./third_party/lambdaidem/pgstore"} {
			if !strings.Contains(built, "=> "+folder+" ") {
				t.Errorf("the function was not built from %s: %s", folder, built)
			}
		}
	})
}

// publish puts a module of the source, "" or "/pgstore", in a proxy's folder.
func publish(t *testing.T, proxy, source, folder, version string) {
	path, dir := rig.Module+folder, source+folder
	var archive bytes.Buffer
	rig.Must(t, zip.CreateFromDir(&archive, module.Version{Path: path, Version: version}, dir))
	for name, content := range map[string]string{
		version + ".zip": archive.String(), version + ".mod": read(t, folder+"/go.mod"), version + ".info": `{"Version":"` + version + `"}`, "list": version,
	} {
		write(t, filepath.Join(proxy, path, "@v", name), content)
	}
	// This leaves in the module cache all that the module and its dependencies' tests import.
	shell(t, dir, "go mod tidy; go mod download")
	cache := shell(t, dir, "go env GOMODCACHE")
	t.Cleanup(func() {
		clean := exec.Command("sh", "-c", `chmod -R u+w "$1"; rm -rf "$1" "$2".*`, "sh",
			filepath.Join(cache, path+"@"+version), filepath.Join(cache, "cache/download", path, "@v", version))
		rig.Must(t, clean.Run())
	})
}

func TestInstallFromAModuleZip(t *testing.T) {
	source, proxy := snapshot(t), t.TempDir()
	// The module cache never reads a version twice, so each run has its own.
	version := "v0.0.0-test" + strings.ToLower(rand.Text())
	publish(t, proxy, source, "", version)
	publish(t, proxy, source, "/pgstore", version)
	// No one else is asked for these modules: all others come from the cache.
	env := []string{"GOSUMDB=off", "GOPROXY=file://" + proxy + ",file://" + shell(t, "", "go env GOMODCACHE") + "/cache/download"}
	at := func(folder string) string { return " " + rig.Module + folder + "@" + version }

	t.Run("core", func(t *testing.T) {
		installsTheCore(t, "go get"+at("")+"; go mod tidy; go install"+at("/cmd/lambdaidem"), env...)
	})
	t.Run("pgstore", func(t *testing.T) {
		built := installsPgstore(t, "go get"+at("")+at("/pgstore")+"; go mod tidy", env...)
		for _, path := range []string{rig.Module, rig.Module + "/pgstore"} {
			if !strings.Contains(built, path+" "+version) {
				t.Errorf("the function was not built from %s at %s: %s", path, version, built)
			}
		}
	})
}
