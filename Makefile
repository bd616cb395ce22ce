PYTHON ?= python3
BIN := .venv/bin
INSTALL := $(BIN)/pip install --quiet --constraint constraints.txt
# Threads that spin while they wait would take the cores from the other processes.
run_tests = OMP_WAIT_POLICY=passive $(1)/pytest -q --numprocesses auto --maxprocesses 4 --dist worksteal

.PHONY: demo test test-oldest lint docs wheel-check bench

demo: .venv/base.stamp
	$(BIN)/kanopy demo

test: .venv/dev.stamp
	$(call run_tests,$(BIN))

test-oldest: .venv-oldest/stamp
	$(call run_tests,.venv-oldest/bin)

lint: .venv/dev.stamp
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports
	@find src -name '*.py' | xargs dirname | sort | uniq -c \
		| awk '$$1 > 15 { print $$2 " has " $$1 " Python files; split it past 15"; crowded = 1 } END { exit crowded }'

docs: .venv/base.stamp
	$(BIN)/python docs/write_api.py

# Installs a built wheel into a new environment outside the checkout, and runs the demo there.
wheel-check: .venv/dev.stamp
	set -e; away=$$(mktemp -d); trap 'rm -rf "$$away"' EXIT; \
	$(BIN)/python -m build --outdir "$$away" . > /dev/null; \
	$(PYTHON) -m venv "$$away/venv"; \
	"$$away/venv/bin/pip" install --quiet --no-compile --constraint constraints.txt "$$away"/*.whl; \
	cd "$$away"; venv/bin/kanopy demo

# DATA=folder adds the benchmarks on public data; docs/performance.md says what it must hold.
bench: .venv/bench.stamp
	$(BIN)/python benchmarks/layers.py
	$(BIN)/python benchmarks/fits.py
	$(BIN)/python benchmarks/resources.py
	$(BIN)/python benchmarks/convolutions.py
	$(BIN)/python benchmarks/readable.py
	$(BIN)/python benchmarks/equations.py
	$(BIN)/python benchmarks/known_equations.py
	$(BIN)/python benchmarks/classical_solvers.py
	$(BIN)/python benchmarks/processes.py
	$(BIN)/python benchmarks/sequences.py
	$(BIN)/python benchmarks/exports.py
	$(BIN)/python benchmarks/sweep.py
	$(if $(DATA),$(BIN)/python benchmarks/hard_equations.py "$(DATA)")
	$(if $(DATA),$(BIN)/python benchmarks/graphs.py "$(DATA)")
	$(if $(DATA),$(BIN)/python benchmarks/real_data.py "$(DATA)")
	$(if $(DATA),$(BIN)/python benchmarks/tables.py "$(DATA)")
	$(BIN)/python benchmarks/formulas.py benchmarks/formulas-fresh.csv

.venv/base.stamp: pyproject.toml constraints.txt
	test -x $(BIN)/pip || $(PYTHON) -m venv .venv
	$(INSTALL) --editable .
	touch $@

.venv/dev.stamp: .venv/base.stamp
	$(INSTALL) --editable ".[dev]"
	touch $@

# Every floor in pyproject.toml becomes a pin, but for torch's: its other builds take gigabytes.
.venv-oldest/stamp: pyproject.toml constraints.txt
	test -x .venv-oldest/bin/pip || $(PYTHON) -m venv .venv-oldest
	grep -oE '"[a-z-]+>=[0-9.]+"' pyproject.toml | tr -d '"' | grep -v '^torch>' | sed 's/>=/==/' > .venv-oldest/floors.txt
	grep -E '^(torch|triton)==' constraints.txt >> .venv-oldest/floors.txt
	.venv-oldest/bin/pip install --quiet --constraint .venv-oldest/floors.txt --editable ".[dev]"
	touch $@

# convkan asks for torchvision, which its layers do not use and which would replace the pinned torch.
.venv/bench.stamp: .venv/base.stamp
	$(INSTALL) --editable ".[bench,onnx]"
	$(INSTALL) --no-deps convkan==0.0.1.2
	touch $@
