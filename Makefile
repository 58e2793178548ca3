VERSION ?= $(shell git describe --tags --always --dirty 2>/dev/null)
GOLANGCI_LINT ?= golangci-lint
PLATFORMS := linux-amd64 linux-arm64 darwin-amd64 darwin-arm64
MONGODB_VERSIONS ?= 5.0.3 6.0.16 7.0.34 8.0.23 8.3.7
# 0 picks a new seed, which the run prints.
SEED ?= 0

# The packages whose result depends on the server's version.
VERSIONED_TESTS = $(shell go list ./integration/... | grep -Ev '/(bench|demo|distribution|sim)(/|$$)')

.PHONY: build demo test test-kafka lint soak simulate test-versions bench dist

build:
	go build -ldflags "-X main.version=$(VERSION)" -o bin/mongocdc ./cmd/mongocdc

demo: build
	go run ./integration/demo bin/mongocdc config/examples/stdout.yaml

# -count=1, because Go's test cache sees neither the servers nor the binary that tests build.
# A run of the simulation has one goroutine, so the race detector would only slow it.
test:
	go test -race -count=1 -timeout 20m $$(go list ./... | grep -v /integration/sim$$)
	go test -count=1 ./integration/sim

# The output's tests take turns at one broker, and mostly wait, so all may start at once.
test-kafka:
	go test -tags kafka -count=1 -parallel 64 ./components/redpanda
	go test -tags kafka -count=1 -run '^TestApacheKafka' ./integration/distribution

lint:
	$(GOLANGCI_LINT) run ./...
	go vet -tags kafka ./...
	go mod tidy -diff

soak:
	go test -count=1 -timeout 0 -v -run '^TestConvergesUnderFaults$$' ./integration/chaos -faults $(or $(FAULTS),1000) -seed $(SEED)

simulate:
	go test -count=1 -timeout 10m -v -run '^TestSimulation$$' ./integration/sim \
		-args -faults $(or $(FAULTS),2000000) -runs $(or $(RUNS),1) -seed $(SEED) -trace=$(or $(TRACE),false)

test-versions:
	@status=0; summary=; \
	for version in $(MONGODB_VERSIONS); do \
		echo "== MongoDB $$version"; \
		if MONGOCDC_MONGOD= MONGOCDC_MONGODB_VERSION=$$version go test -count=1 -timeout 20m $(VERSIONED_TESTS); \
		then result=passed; else result=FAILED; status=1; fi; \
		summary="$${summary}MongoDB $$version: $$result\n"; \
	done; \
	printf "\n$$summary"; exit $$status

bench:
	go run ./integration/bench -chart docs/performance.svg

dist:
	rm -rf dist
	for platform in $(PLATFORMS); do \
		CGO_ENABLED=0 GOOS=$${platform%-*} GOARCH=$${platform#*-} go build -trimpath \
			-ldflags "-s -w -X main.version=$(VERSION)" -o dist/mongocdc-$$platform ./cmd/mongocdc || exit; \
	done
	cd dist && $(if $(shell command -v sha256sum),sha256sum,shasum -a 256) mongocdc-* > SHA256SUMS
