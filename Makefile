export PATH := $(PATH):$(CURDIR)/.tools/bin
export PYTHONDONTWRITEBYTECODE := 1

# The build that is benchmarked, drilled and shipped. Name another to skip building it.
PROGRAM := target/dist/usher
TAG := $(shell sed -n 's/^appVersion: //p' deploy/chart/Chart.yaml)
# The last release, which an upgrade must be able to start from and go back to.
RELEASED := 670d052be3335b3f55e0e7dca61555f86369c892
# Only Linux's linkers read the script.
LAYOUT := $(if $(filter Linux,$(shell uname)),-- -C link-arg=-Tdeploy/layout.ld)

.PHONY: test tools lint lint-text cluster release bench soak drills scale upgrade dist image target/dist/usher

test: tools
	@deploy/dev/run-tests

tools:
	@deploy/dev/install-tools

lint: lint-text
	cargo clippy --workspace --all-targets --locked -- -D warnings

# The checks that compile nothing.
lint-text: tools
	cargo fmt --all --check
	ruff check --no-cache . && ruff format --no-cache --check .
	mypy --strict --cache-dir target/mypy loadtest/bench
	git grep -lIz '^#!/usr/bin/env bash' -- ':!Makefile' | xargs -0 shellcheck
	actionlint .github/workflows/*.yaml deploy/ci/github.yaml

cluster: tools
	cargo build --locked --bin usher
	deploy/dev/cluster deploy/dev/playground target/debug/usher

release:
	cargo build --release --locked --bin usher

target/dist/usher:
	cargo rustc --profile dist --locked --package usher --bin usher $(LAYOUT)

bench: tools $(PROGRAM)
	python3 loadtest/bench --usher $(PROGRAM) $(ARGS)

soak: tools
	cargo build --release --locked --example widgets
	python3 loadtest/bench --usher target/release/examples/widgets soak

drills: tools $(PROGRAM)
	deploy/dev/cluster loadtest/drills/run $(PROGRAM) $(ARGS)

scale: tools
	cargo test --workspace --locked --test blackbox -- --ignored five_thousand

upgrade: tools target/$(RELEASED)/usher
	USHER_RELEASED=$(CURDIR)/target/$(RELEASED) cargo test --workspace --locked --test blackbox -- --ignored cluster::upgrade

target/$(RELEASED)/usher:
	mkdir -p $(@D) && git archive $(RELEASED) | tar -x -C $(@D)
	cd $(@D) && cargo build --locked --bin usher --target-dir target && cp target/debug/usher .

dist: target/dist/usher
	@deploy/dev/install-tools helm
	rm -rf target/dist/completions target/dist/policies target/dist/*.tgz && mkdir -p target/dist/completions
	cp -R LICENSE deploy/policies target/dist/
	target/dist/usher completions bash >target/dist/completions/usher.bash
	target/dist/usher completions zsh >target/dist/completions/_usher
	target/dist/usher completions fish >target/dist/completions/usher.fish
	helm package deploy/chart --destination target/dist

# What would stop the push is checked before the long build.
image:
	$(if $(REPOSITORY),,$(error say where to push it: make image REPOSITORY=registry.example.com/usher))
	$(if $(findstring :,$(notdir $(REPOSITORY))),$(error REPOSITORY takes no tag or digest: use TAG=))
	$(if $(filter Linux,$(shell uname)),,$(error an image can be built only on Linux: use deploy/Dockerfile))
	@deploy/dev/install-tools crane
	@$(MAKE) --silent --no-print-directory $(PROGRAM)
	@deploy/dev/push-image $(PROGRAM) $(REPOSITORY):$(TAG)
