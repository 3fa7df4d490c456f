# Debian keeps dnsmasq, Unbound, Knot and ip in folders that only root has on PATH.
export PATH := $(PATH):/usr/sbin:/sbin

PACKAGES ?= ./...

.PHONY: build test setup lint cross perf clean

# Every program, into bin/.
build:
	go build -trimpath -o bin/ ./cmd/...

# For one package: make test PACKAGES=./zone TESTFLAGS=-v
test: setup
	go test -race -timeout 20m $(TESTFLAGS) $(PACKAGES)

# What the tests and muster-perf run: system programs, etcd and the API server.
setup:
	hack/install-packages
	go run ./hack/install-kube

lint:
	go vet $(PACKAGES)
	hack/golangci-lint run $(PACKAGES)

# Checks that the code also builds for the other supported systems.
cross:
	GOOS=darwin GOARCH=arm64 go build $(PACKAGES)
	GOOS=linux GOARCH=arm64 go build $(PACKAGES)

# For one scenario: make perf PERFFLAGS=cluster
perf: setup build
	bin/muster-perf $(PERFFLAGS)

clean:
	rm -rf bin
