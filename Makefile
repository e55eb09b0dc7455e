export PATH := $(PATH):$(CURDIR)/.tools/bin
export PYTHONDONTWRITEBYTECODE := 1

RELEASE := target/release/usher
# The last release, which an upgrade must be able to start from and go back to.
RELEASED := 670d052be3335b3f55e0e7dca61555f86369c892

.PHONY: test tools lint lint-text cluster release bench drills scale upgrade dist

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

cluster: tools
	cargo build --locked --bin usher
	deploy/dev/cluster deploy/dev/playground target/debug/usher

release:
	cargo build --release --locked --bin usher

bench: tools release
	python3 loadtest/bench --usher $(RELEASE) $(ARGS)

drills: tools release
	deploy/dev/cluster loadtest/drills/run $(RELEASE) $(ARGS)

scale: tools
	cargo test --workspace --locked --test blackbox -- --ignored five_thousand

upgrade: tools target/$(RELEASED)/usher
	USHER_RELEASED=$(CURDIR)/target/$(RELEASED) cargo test --workspace --locked --test blackbox -- --ignored cluster::upgrade

target/$(RELEASED)/usher:
	mkdir -p $(@D) && git archive $(RELEASED) | tar -x -C $(@D)
	cd $(@D) && cargo build --locked --bin usher --target-dir target && cp target/debug/usher .

dist: tools release
	rm -rf target/dist && mkdir -p target/dist/completions
	cp $(RELEASE) LICENSE target/dist/ && cp -R deploy/policies target/dist/
	$(RELEASE) completions bash >target/dist/completions/usher.bash
	$(RELEASE) completions zsh >target/dist/completions/_usher
	$(RELEASE) completions fish >target/dist/completions/usher.fish
	helm package deploy/chart --destination target/dist
