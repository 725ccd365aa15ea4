PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin

# Tests and benchmarks start thousands of Pythons, and each would compile its libraries again.
unexport PYTHONDONTWRITEBYTECODE

# A part of the tests that reaches every core dependency, and the probes that lean on Python's own internals.
QUICK ?= $(addprefix tests/test_,$(addsuffix .py,formats limits settings shell plan_files store_history sql_sqlite export \
	task_order thread_order memory_transparency odd_names)) -k 'not checkpointers'
QUICK_NEEDS := pytest pytest-asyncio anyio aiosqlite uvloop langchain-core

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
	$(BIN)/uv venv -q --clear -p $(BIN)/python .venv-lowest
	$(BIN)/uv pip install -q -p .venv-lowest --resolution lowest-direct -e '.[otlp]'
	$(BIN)/uv pip install -q -p .venv-lowest $(QUICK_NEEDS)
	.venv-lowest/bin/python -m pytest -q --tb=short $(QUICK)

pythons: $(VENV)/.installed-test
	@set -e; for version in 3.12 3.13; do \
		python$$version -V 2> /dev/null || { echo "python$$version is not on the PATH: skipped"; continue; }; \
		$(BIN)/uv venv -q --clear -p "$$(command -v python$$version)" .venv-$$version; \
		$(BIN)/uv pip install -q -p .venv-$$version -e '.[otlp]' $(QUICK_NEEDS); \
		.venv-$$version/bin/python -m pytest -q --tb=short $(QUICK); \
	done

# Each prints its table, and fails if it misses its target. BENCH=start_cost picks some.
BENCH ?= $(filter-out shapes,$(basename $(notdir $(wildcard benchmarks/*.py))))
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
