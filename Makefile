export PATH := $(PATH):$(CURDIR)/.tools/bin

.PHONY: test tools lint cluster

test: tools
	cargo test --workspace --locked --no-fail-fast

tools:
	@deploy/dev/install-tools

lint: tools
	cargo fmt --all --check
	cargo clippy --all-targets --locked -- -D warnings
	ruff check --no-cache . && ruff format --no-cache --check .
	git grep -lIz '^#!/usr/bin/env bash' -- ':!Makefile' ':!*.rs' | xargs -0 shellcheck

cluster: tools
	cargo build --locked
	deploy/dev/cluster deploy/dev/playground target/debug/usher
