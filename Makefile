STACK := $(CURDIR)/localstack/stack.sh

# Every folder that has a go.mod, the root first.
MODULES := $(sort $(patsubst %/go.mod,%,$(shell find . -name go.mod -not -path './.*' -not -path '*/testdata/*' -not -path '*/node_modules/*')))

# Every package that has a SIGKILL test.
KILLED = $(sort $(dir $(shell grep -rl --include '*_test.go' '^func TestSIGKILL' .)))

.PHONY: test demo crash bench sim mutants lint tidy

# Every test, with the race detector, on the local stack. The small modules run beside the root.
test:
	"$(STACK)" run sh -c 'printf "%s\n" $(MODULES) | xargs -P 2 -I {} go test -C {} -race -count=1 ./...'

# 200 orders, with duplicates and a poison message, through the example's real binary.
demo:
	"$(STACK)" run go test ./localstack -count=1 -v -run '^TestDemo$$'

# 2,000 orders while the function's processes are killed with SIGKILL, on DynamoDB and on PostgreSQL.
crash:
	"$(STACK)" run sh -ec 'for package in $(KILLED); do go test -C $$package -count=1 -v -run ^TestSIGKILL -timeout 30m -full; done'

bench:
	"$(STACK)" run go run ./bench

# A million seeded runs of the protocol under injected faults.
sim:
	go test ./internal/sim -run TestSimulation -timeout 0 -seeds 1000000

# Takes each rule out of the guard in turn, and wants a simulation to notice.
mutants:
	go test ./internal/sim/mutants -count=1 -v -timeout 0 -build

lint:
	set -e; for module in $(MODULES); do \
		echo "lint $$module"; \
		go mod tidy -C $$module -diff; \
		go vet -C $$module ./...; \
		(cd $$module && "$(STACK)" tool golangci-lint run --allow-serial-runners ./...); \
	done
	"$(STACK)" tool cfn-lint template.yaml examples/minimal/template.yaml
	"$(STACK)" tool actionlint
	"$(STACK)" tool shellcheck "$(STACK)" .ci/run

# A change to the root's requirements changes every other module's too.
tidy:
	set -e; for module in $(MODULES); do go mod tidy -C $$module; done
