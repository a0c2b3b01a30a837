BIN     ?= gym
PREFIX  ?= $(HOME)/.local
VERSION ?= $(shell git describe --tags --always --dirty 2>/dev/null || echo devel)
BUILD    = CGO_ENABLED=0 go build -trimpath -ldflags '-s -w -X main.version=$(VERSION)'
# CI passes RACE=-race, which needs a C compiler. Without it, tests are built for a quick first run, and not vetted.
RACE    ?=
QUICK    = -vet=off -ldflags=-s -gcflags='all=-l -dwarf=false'
TARGETS  = linux_amd64 linux_arm64 darwin_amd64 darwin_arm64
MODULE   = github.com/gym-prepare/gym

.PHONY: build demo test test-real test-engines test-buildx lint fuzz bench docs install dist clean

build:
	$(BUILD) -o bin/gym .

demo: build
	@go run ./internal/testing/demo bin/gym testdata/datasets

test:
	GORACE=atexit_sleep_ms=0 go test -timeout 30m $(or $(RACE),$(QUICK)) ./...

# Needs root, the programs that .ci/run installs, and a Debian root file system in GYM_DEBIAN_ROOTFS.
test-real:
	go test -tags real -count=1 -timeout 40m ./test/real

# The engine's tests, on the Docker and the Podman of Debian sid. Needs root and debootstrap, and takes a quarter of an hour.
SID_ROOT ?= /var/tmp/gym-sid
test-engines:
	test/real/newer-engines.sh $(SID_ROOT) -test.timeout 30m

# Needs docker-registry, busybox-static, the docker client, docker-buildx, buildkitd and runc, and root.
test-buildx:
	go test -tags real,buildx -count=1 -timeout 20m -run Buildx ./test/real

lint:
	go vet -tags real,buildx ./...
	golangci-lint run

# A bare "context deadline exceeded" as the time runs out is a race in Go 1.26, not a finding.
# A count, such as FUZZTIME=500000x, avoids it.
FUZZTIME ?= 2m
fuzz:
	@for package in $$(go list ./...); do \
		for target in $$(go test -list '^Fuzz' $$package | grep '^Fuzz'); do \
			go test -run '^$$' -fuzz "^$$target\$$" -fuzztime $(FUZZTIME) -fuzzminimizetime 5x $$package || exit 1; \
		done; \
	done

# These take minutes, and so run once.
LONG  = 'ClusterTrials|FaultyTasks'
BENCH = GYM_BINARY=$(CURDIR)/bin/gym go test ./test/bench -run '^$$' -timeout 30m
bench: build
	$(BENCH) -bench . -skip $(LONG) -benchtime 5x
	$(BENCH) -bench $(LONG) -benchtime 1x

docs:
	go test ./internal/report -update

install: build
	@for other in "$$(command -v '$(BIN)')" '$(PREFIX)/bin/$(BIN)'; do \
		if [ -e "$$other" ] && ! go version -m "$$other" 2>/dev/null | grep -q '$(MODULE)'; then \
			echo "$$other is another program; install beside it with: make install BIN=gym-prepare" >&2; exit 1; \
		fi; \
	done
	mkdir -p '$(PREFIX)/bin'
	install -m 755 bin/gym '$(PREFIX)/bin/$(BIN)'

dist:
	rm -rf dist
	@for target in $(TARGETS); do \
		name=gym_$(VERSION)_$$target; echo dist/$$name.tar.gz; \
		GOOS=$${target%_*} GOARCH=$${target#*_} $(BUILD) -o dist/$$name/gym . && \
		cp -R README.md docs dist/$$name && tar -C dist -czf dist/$$name.tar.gz $$name && rm -r dist/$$name || exit 1; \
	done
	cd dist && $$(command -v sha256sum || echo shasum -a 256) *.tar.gz >SHA256SUMS

clean:
	rm -rf bin dist
