PYTHON ?= python3
BIN := .venv/bin
INSTALL := $(BIN)/uv pip install --quiet --python $(BIN)/python
NPM_INSTALL := npm install --no-package-lock --no-audit --no-fund --ignore-scripts
PYTEST := $(BIN)/pytest -q --numprocesses 2 --dist loadgroup
# An --extra flag for each extra but the frameworks', which bring their own bounds on `openai` and on much else.
OWN_EXTRAS = $$($(BIN)/python tests/own_extras.py)
# Nothing, if the machine has an nginx.
NGINX := $(if $(shell PATH="$$PATH:/usr/sbin" command -v nginx),,.venv-nginx/usr/sbin/nginx)

.PHONY: demo test test-fast lint docs test-install test-neighbours test-lowest test-long test-local-model test-node bench bench-recall

demo: .venv/installed
	$(BIN)/reasoning-agent demo

test: .venv/installed-frameworks
	$(PYTEST)

# For use while working: no database server, no browser, and nothing slow.
test-fast: .venv/installed-frameworks
	$(PYTEST) -m 'not (neo4j or postgres or browser or slow or long or local_model or node)'

lint: .venv/installed-frameworks
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

# The manual, in site/. A broken link or a page left out of the menu fails it.
docs: .venv/installed-docs
	NO_MKDOCS_2_WARNING=1 PATH=$(abspath $(BIN)):$$PATH $(BIN)/mkdocs build

# The demo outside the checkout, installed from the wheel and from a git URL.
test-install: .venv/installed-dev
	tests/install.sh $(abspath $(BIN))/uv

# This package resolves beside the frameworks that its users have.
test-neighbours: .venv/installed-dev
	tests/neighbours.sh $(abspath $(BIN))/uv $(OWN_EXTRAS)

# The oldest release of each dependency that pyproject.toml admits.
test-lowest: .venv/installed-dev
	$(BIN)/uv venv --quiet --clear --python $(BIN)/python .venv-lowest
	$(BIN)/uv pip install --quiet --compile-bytecode --python .venv-lowest --resolution lowest-direct \
		--editable . --requirements pyproject.toml $(OWN_EXTRAS) --group dev
	.venv-lowest/bin/pytest -q --numprocesses 2 --dist loadgroup --ignore tests/frameworks

# What `test` leaves out, and the tests that repeat, with more repetitions.
test-long: .venv/installed-frameworks .venv-torch/installed .venv-schemathesis/installed $(NGINX)
	REASONING_MEMORY_TEST_TORCH=1 .venv-torch/bin/pytest -q tests/recall/test_subjects_and_languages.py
	REASONING_MEMORY_TEST_LONG=1 $(PYTEST) --timeout 1800 -m '(long or repeated) and not (local_model or node)'

# An environment of its own, since torch takes gigabytes.
.venv-torch/installed: pyproject.toml | .venv/installed
	$(BIN)/uv venv --quiet --clear --python $(BIN)/python .venv-torch
	$(BIN)/uv pip install --quiet --python .venv-torch --editable '.[postgres,sentence-transformers,testing]' --group dev
	touch $@

.venv-schemathesis/installed: | .venv/installed
	$(BIN)/uv venv --quiet --clear --python $(BIN)/python .venv-schemathesis
	$(BIN)/uv pip install --quiet --python .venv-schemathesis 'schemathesis>=4.32,<5'
	touch $@

# Debian's package, unpacked here. Installing it would take root, and would start a server on port 80.
.venv-nginx/usr/sbin/nginx:
	mkdir -p .venv-nginx
	cd .venv-nginx && (apt-get download -qq nginx || (apt-get update -qq && apt-get download -qq nginx))
	dpkg-deb --extract .venv-nginx/nginx_*.deb .venv-nginx

# MODEL_URL is a running server, such as llama.cpp's: http://127.0.0.1:8089/v1
test-local-model: .venv/installed-dev
	REASONING_MEMORY_TEST_MODEL_URL=$(MODEL_URL) $(BIN)/pytest -q -s -m local_model

# Node's OpenTelemetry exporters and the TypeScript example against the server.
test-node: .venv/installed-dev
	$(NPM_INSTALL) --prefix tests/server/node
	$(NPM_INSTALL) --prefix examples/typescript
	npm run check --silent --prefix examples/typescript
	$(BIN)/pytest -q -m node tests/server

# DATA is the folder that docs/performance.md describes. SUITES picks some of the benchmarks.
bench: .venv/installed $(if $(filter receiver,$(or $(SUITES),receiver)),.venv-phoenix/installed)
	$(INSTALL) --editable '.[neo4j,postgres,server,ui]' --group bench --group frameworks
	BENCH_PHOENIX_PYTHON=$(abspath .venv-phoenix/bin/python) $(BIN)/python -m benchmarks --data $(DATA) $(SUITES)

# Unpinned, the two OpenTelemetry packages resolve to releases with which Phoenix does not start.
.venv-phoenix/installed: | .venv/installed
	$(BIN)/uv venv --quiet --clear --python $(BIN)/python .venv-phoenix
	$(BIN)/uv pip install --quiet --python .venv-phoenix arize-phoenix==20.26.1 opentelemetry-sdk==1.44.0 opentelemetry-instrumentation==0.65b0
	touch $@

# MODEL_URL is one or more running servers of MODEL, which docs/performance.md describes.
bench-recall: .venv/installed
	$(BIN)/python -m benchmarks.recall_model --data $(DATA) --model $(MODEL) $(MODEL_URL)

.venv/installed: pyproject.toml
	$(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet 'uv>=0.9'
	$(INSTALL) --editable '.[ui]'
	touch $@

.venv/installed-dev: .venv/installed
	$(INSTALL) --editable '.[neo4j,otel,postgres,server,testing,ui]' --group dev
	touch $@

.venv/installed-frameworks: .venv/installed-dev
	$(INSTALL) --editable '.[neo4j,otel,postgres,server,testing,ui]' --group dev --group frameworks
	touch $@

.venv/installed-docs: .venv/installed-dev
	$(INSTALL) --group docs
	touch $@
