.PHONY: demo ui outbox test faults bench lint stop

# The race detector needs a C compiler; without one, the tests run without it.
TESTFLAGS ?= $(if $(shell [ "$$(go env CGO_ENABLED)" = 1 ] && command -v "$$(go env CC)"),-race)
GOLANGCI_LINT ?= go run github.com/golangci/golangci-lint/v2/cmd/golangci-lint@v2.12.2
WITH_BROKER := bash scripts/rabbitmq run

ui:
	@$(WITH_BROKER) go run ./examples/ui

demo:
	@$(WITH_BROKER) go run ./examples/orders

outbox:
	@$(WITH_BROKER) bash scripts/postgres run go -C examples/outbox run .

test:
	@$(WITH_BROKER) go test $(TESTFLAGS) ./...
	@$(WITH_BROKER) bash scripts/postgres run go -C examples/outbox test $(TESTFLAGS) ./...

faults:
	@go -C faults test ./...
	@go -C faults run . $(ARGS)

bench:
	@$(WITH_BROKER) go run ./bench $(ARGS)

# The cache holds absolute paths. Shared with another checkout, it defeats the rules that go by path.
lint: export GOLANGCI_LINT_CACHE := $(CURDIR)/.lint
lint:
	go vet ./...
	$(GOLANGCI_LINT) run
	go mod tidy -diff
	cd faults && go vet ./... && $(GOLANGCI_LINT) run && go mod tidy -diff
	cd examples/outbox && go vet ./... && $(GOLANGCI_LINT) run && go mod tidy -diff

stop:
	@bash scripts/rabbitmq stop
	@bash scripts/postgres stop
