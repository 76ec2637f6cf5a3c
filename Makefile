PYTHON ?= python3
BIN := .venv/bin

# Tests spend most of their time compiling. They run in parallel, so BLAS gets one thread each.
TEST_ENV := JAX_COMPILATION_CACHE_DIR=$(CURDIR)/.cache/jax \
	JAX_PERSISTENT_CACHE_MIN_COMPILE_TIME_SECS=0.1 OPENBLAS_NUM_THREADS=1

PARALLEL := -n auto --maxprocesses 8 --dist loadfile

.PHONY: demo test lint docs test-all gpu benchmark

demo: .venv/.examples
	$(BIN)/python scripts/co2_forecast.py

# Unoptimised code compiles sooner. test-all runs with JAX's usual settings.
test: .venv/.test
	$(TEST_ENV) JAX_DISABLE_MOST_OPTIMIZATIONS=1 $(BIN)/python -m pytest $(PARALLEL) $(ARGS)

lint: .venv/.lint
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy

docs: .venv/.docs
	$(BIN)/mkdocs build -q

# Every test, against the wheel, outside the checkout, on the newest JAX.
test-all:
	set -e; outside=$$(mktemp -d); trap 'rm -rf "$$outside"' EXIT; \
	$(PYTHON) -m venv "$$outside/env"; \
	"$$outside/env/bin/pip" wheel -q --no-deps -w "$$outside" .; \
	cp -r tests docs notebooks scripts README.md CHANGELOG.md LICENSE pyproject.toml "$$outside"; cd "$$outside"; \
	env/bin/pip install -q "$$(echo gaussjax-*.whl)[test]"; \
	$(TEST_ENV) env/bin/pytest $(PARALLEL) -m "" $(ARGS)

# PYTHON must already have JAX for the GPU, and the `test` extra.
gpu:
	PYTHON=$(PYTHON) scripts/gpu_check.sh

benchmark: .venv/.benchmarks
	$(BIN)/python scripts/benchmarks/run.py $(ARGS)

$(BIN)/python:
	$(PYTHON) -m venv .venv

# One stamp for each extra that is installed.
.venv/.%: pyproject.toml | $(BIN)/python
	$(BIN)/pip install -q --no-compile -e ".[$*]"
	touch $@
