PYTHON ?= python3
BIN := .venv/bin
READY := .venv/.installed

.PHONY: demo transport test lint docs benchmarks wheel lock

demo: $(READY)
	@mkdir -p runs
	$(BIN)/reward-kernels tune examples/rooms.toml --out "$$(mktemp -d runs/rooms-XXXXXX)"

transport: $(READY)
	@mkdir -p runs
	$(BIN)/reward-kernels tune examples/transport.toml --out "$$(mktemp -d runs/transport-XXXXXX)"

test: $(READY)
	$(BIN)/python -m compileall -q reward_kernels wrappers envs
	$(BIN)/pytest -q -n 2 --dist worksteal

lint: $(READY)
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

docs: $(READY)
	$(BIN)/python .ci/site/build.py

benchmarks: $(READY)
	OMP_NUM_THREADS=1 $(BIN)/python -m benchmarks --quick

wheel: $(READY)
	$(BIN)/python .ci/wheel.py

$(READY): requirements.lock
	$(PYTHON) -m venv --clear .venv
	$(BIN)/pip install --quiet --constraint requirements.lock --editable ".[sb3,dask,dev,docs]"
	touch $@

# Pins what .venv holds now. A local version such as +cpu would not install on other machines.
lock:
	$(BIN)/pip freeze --exclude-editable | sed 's/+cpu$$//' > requirements.lock
	touch $(READY)
