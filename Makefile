PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/$(if $(filter Windows_NT,$(OS)),Scripts,bin)

# Without cached bytecode, each process that a test starts would compile the package again.
unexport PYTHONDONTWRITEBYTECODE

.PHONY: demo test test-large test-versions check bench opset rules
.PRECIOUS: $(VENV)/has-%

demo: $(VENV)/has-onnxruntime
	$(BIN)/python examples/feature_function.py
	$(BIN)/python examples/unicode_names.py
	$(BIN)/python examples/large_table.py
	$(BIN)/python examples/hashed_table.py

test: $(VENV)/has-test
	$(BIN)/python -m pytest -q -n 2 --dist worksteal

test-large: $(VENV)/has-test $(VENV)/has-large $(VENV)/has-check $(VENV)/has-test-torch
	$(BIN)/python -m pytest -q -rP -m large -n 2 --dist loadgroup

test-versions:
	$(PYTHON) tools/test_versions.py $(PYTHONS)

check: $(VENV)/has-test $(VENV)/has-large $(VENV)/has-bench $(VENV)/has-check
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

bench: $(VENV)/has-test $(VENV)/has-large $(VENV)/has-bench
	$(BIN)/python -m benchmarks $(CASES)

opset: $(VENV)/has-test
	$(BIN)/python -m tools.opset_gen

rules: $(VENV)/has-onnxruntime
	@$(BIN)/python -m tools.rules $(OP)

$(VENV)/pyvenv.cfg:
	$(PYTHON) -m venv $(VENV)

# Each extra of pyproject.toml is installed when a target first needs it.
$(VENV)/has-%: pyproject.toml src/spoxlite/_version.py | $(VENV)/pyvenv.cfg
	$(BIN)/python -m pip install --quiet --editable ".[$*]"
	touch $@
