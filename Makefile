# Each target makes .venv and installs what it needs. Pass options to the example as in: make mnist ARGS="--model cnn"
PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin
PYTEST := $(BIN)/python -m pytest -q -n auto --dist worksteal
# Packages are installed with no bytecode, and tests start hundreds of interpreters that would each compile them again.
unexport PYTHONDONTWRITEBYTECODE

.PHONY: mnist test test-slow lint bench api docs clean
.PRECIOUS: $(VENV)/%.installed

mnist: $(VENV)/mnist.installed  ## Type-check the MNIST example, then train it
	$(BIN)/mypy --follow-imports=silent examples/mnist.py
	$(BIN)/python examples/mnist.py $(ARGS)

test: lint  ## The linters, the doctests and the tests that are quick and need no large download
	$(PYTEST) -m "not slow"

test-slow: $(VENV)/slow.installed  ## The comparison with PyTorch, the CUDA checks, the sanitizers and full training runs
	$(PYTEST) -m slow

lint: $(VENV)/test.installed
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/lint-imports
	$(BIN)/mypy typedtensor examples tools/public_api.py tests/programs

bench: $(VENV)/bench.installed  ## Time typedtensor beside PyTorch and JAX
	$(BIN)/python -m benchmarks $(ARGS)

api: $(VENV)/mnist.installed  ## Record the public API in docs/public-api.txt
	$(BIN)/python -m tools.public_api

docs: api $(VENV)/docs.installed  ## Also build the manual as a site in build/site, in about half a minute
	NO_MKDOCS_2_WARNING=1 $(BIN)/mkdocs build --quiet

clean:
	rm -rf $(VENV) .mypy_cache .ruff_cache .pytest_cache .import_linter_cache

$(BIN)/python:
	$(PYTHON) -m venv $(VENV)
	$(BIN)/python -m pip install -q "pip>=25.1"

# One stamp for each dependency group in pyproject.toml.
$(VENV)/%.installed: pyproject.toml | $(BIN)/python
	$(BIN)/python -m pip install -q --no-compile -e . --group $*
	touch $@
