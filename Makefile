# Everything is set up on first use, inside this folder: .venv/ and, if need be, .jdk/.

.DEFAULT_GOAL := help
PYTHON ?= python3
BIN := .venv/bin
READY := .venv/ready java
DEMO := fourfold mine out/example/example.csv --response liver --response kidney \
	--out out/demo --overwrite

# As if .venv were activated. If it holds a Java, that is because no other would do.
RUN := @[ ! -e $(BIN)/java ] || unset JAVA_HOME; PATH="$$PWD/$(BIN):$$PATH"

.PHONY: help setup java demo test lint bench cluster-test service-test install-test wheel dist docs clean

include make/connect.mk

help:  ## list the targets
	@awk -F ':.*## ' '/^[a-z-]+:.*## / {printf "make %-13s %s\n", $$1, $$2}' $(MAKEFILE_LIST)

setup: $(READY)  ## install fourfold in .venv, and a JDK in .jdk if there is no Java 17 or later

demo: .venv/ready  ## run the main job on made-up data with planted patterns, and compile the kernels
	@$(BIN)/python -m fourfold.example out/example
	@echo "$(DEMO)"
	$(RUN) $(DEMO)
	@$(BIN)/python -m fourfold.warmup

test: $(READY) .venv/dev  ## run the tests
	$(RUN) pytest -q $(ARGS)

lint: .venv/dev  ## check style, types and the direction of imports
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/mypy lib/fourfold/api.py lib/fourfold/ml.py  # which their stubs hide from the first run
	$(BIN)/lint-imports

bench: $(READY) .venv/dev  ## time fourfold beside its peers
	$(RUN) python benchmarks/run.py $(ARGS)

cluster-test: $(READY) .venv/dev dist  ## run on a standalone cluster of this machine
	$(RUN) pytest -q -m cluster $(ARGS)

service-test: $(READY) .venv/services .services/ready dist  ## run on HDFS, YARN and S3, on 127.0.0.1
	$(RUN) pytest -q -m services $(ARGS)

install-test: $(READY) .venv/dev wheel  ## install the wheel, and from git, and run the main job
	$(RUN) pytest -q -m installed $(ARGS)

wheel: .venv/dev  ## build dist/fourfold-*.whl
	rm -f dist/*.whl
	$(BIN)/python -m build --wheel --outdir dist > /dev/null

dist: .venv/ready  ## build what spark-submit needs on a cluster with none of the dependencies
	$(BIN)/python scripts/dist.py dist

docs: .venv/dev  ## write docs/options.md and the editor stubs from the declarations of the options
	$(BIN)/python scripts/docs.py

clean:  ## remove all that the targets made
	rm -rf .venv .venv-* .jdk .services dist out/demo out/example

java: .venv/ready
	@scripts/provide-java

.venv/ready: pyproject.toml
	@$(PYTHON) -c 'import sys; sys.exit(sys.version_info < (3, 11) and \
		"fourfold needs Python 3.11 or later: make PYTHON=/path/to/python3.11 ...")'
	test -x $(BIN)/pip || $(PYTHON) -m venv .venv
	$(BIN)/python -m pip install --quiet --disable-pip-version-check --editable .
	@$(BIN)/python -m compileall -q lib  # as pip does for a package that is not editable
	@touch $@

.venv/dev: .venv/ready
	$(BIN)/python -m pip install --quiet --disable-pip-version-check --editable '.[dev]'
	@touch $@

.venv/services: .venv/dev
	$(BIN)/python -m pip install --quiet --disable-pip-version-check --editable '.[services]'
	@touch $@

.services/ready: tests/services/pom.xml .venv/ready
	rm -rf .services
	scripts/fetch-jars
	@touch $@
