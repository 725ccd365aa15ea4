PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin

# Tests and benchmarks start thousands of Pythons, and each would compile its libraries again.
unexport PYTHONDONTWRITEBYTECODE

.PHONY: demo dashboard test lint transparency packaging lowest pythons bench docs

demo: $(VENV)/.installed
	@$(BIN)/agentsan run examples/transfer_cleanup.py; test $$? -eq 66
	@$(BIN)/agentsan run examples/transfer_cleanup.py --fixed
	@$(BIN)/agentsan demo
	@echo "From this checkout, \`make dashboard\` installs what the dashboard needs and starts it."

dashboard: $(VENV)/.installed-dashboard
	$(BIN)/agentsan dashboard

test: $(VENV)/.installed-test
	$(BIN)/python -m pytest -n auto -q $(TESTS)

lint: $(VENV)/.installed-test
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

transparency: $(VENV)/.installed
	$(BIN)/python tests/cpython_suite.py

packaging: $(VENV)/.installed-test
	$(BIN)/python tests/installs.py $(WAYS)

lowest: $(VENV)/.installed-test
	$(BIN)/python tests/lowest.py $(PARTS)

# Each is a command or a path, and gets an environment named after its version.
PYTHONS ?= python3.12 python3.13 python3.14 python3.15

pythons:
	@set -e; for python in $(PYTHONS); do \
		version=$$($$python -c 'import sysconfig; print(sysconfig.get_python_version())') \
			|| { echo "Put $$python on the PATH, or name others in PYTHONS."; exit 1; }; \
		$(MAKE) --no-print-directory PYTHON=$$python VENV=.venv-$$version transparency test; \
	done

# Each prints its table, and fails if it misses its target. BENCH=start_cost picks some.
BENCH ?= $(filter-out shapes floors,$(basename $(notdir $(wildcard benchmarks/*.py))))
PEERS := --with logfire --with langfuse --with openinference-instrumentation

bench: $(VENV)/.installed-test
	@missed=; for name in $(BENCH); do \
		echo; echo "## $$name"; echo; python="$(BIN)/python"; \
		[ $$name != decorator_cost ] || python="$(BIN)/uv run -q --isolated --no-project $(PEERS) --with-editable .[otlp] python"; \
		$$python benchmarks/$$name.py || missed="$$missed $$name"; \
	done; [ -z "$$missed" ] || { echo "Missed a target:$$missed"; exit 1; }

docs: $(VENV)/.installed
	$(BIN)/python -c 'from agentsan.analysis.rules.catalogue import manual; print(manual(), end="")' > docs/rules.md

$(BIN)/python:
	$(PYTHON) -m venv $(VENV)

$(VENV)/.installed: pyproject.toml | $(BIN)/python
	$(BIN)/python -m pip install -q -e .
	@touch $@

$(VENV)/.installed-dashboard: pyproject.toml | $(BIN)/python
	$(BIN)/python -m pip install -q -e '.[dashboard]'
	@touch $@

$(VENV)/.installed-test: pyproject.toml | $(BIN)/python
	$(BIN)/python -m pip install -q uv
	$(BIN)/uv pip install -q -p $(BIN)/python -e '.[test,lint]' || $(BIN)/python -m pip install -q -e '.[test,lint]'
	@touch $@ $(VENV)/.installed
