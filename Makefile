PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin
ESTIMATORS ?= Tree or Forest
BACKENDS := .venv-backends

.PHONY: demo test lint test-estimators test-backends test-install test-runtimes test-browser test-cluster

demo: $(VENV)/.installed
	$(BIN)/softtree train --out runs/demo --overwrite
	$(BIN)/softtree explain runs/demo digits --out runs/demo/report.html

# A third worker uses the time that two cores would spend waiting for files and child processes.
test: lint
	$(BIN)/pytest -n 3 --dist loadfile

lint: $(VENV)/.installed-dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

# scikit-learn's checks, for the estimators whose names fit ESTIMATORS.
test-estimators: $(VENV)/.installed-dev
	$(BIN)/pytest tests/system/check_estimators.py -k '$(ESTIMATORS)'

# The layers on JAX and PyTorch, and their outputs against TensorFlow's.
test-backends: $(VENV)/.installed-dev $(BACKENDS)/.installed
	KERAS_BACKEND=jax $(BACKENDS)/bin/python -m pytest tests/layers -n 2
	KERAS_BACKEND=torch $(BACKENDS)/bin/python -m pytest tests/layers
	OTHER_PYTHON=$(BACKENDS)/bin/python $(BIN)/pytest tests/system/check_backends.py

# The oldest stack, the newest and Colab's, each in a new environment outside the checkout.
# Needs `micromamba`, for the other versions of Python.
test-install: $(VENV)/.installed-dev
	$(BIN)/pytest tests/system/check_install.py

# Exports with no Keras: LiteRT alone, TensorFlow alone, and C. Needs a C compiler.
test-runtimes: $(VENV)/.installed-dev
	$(BIN)/pytest tests/system/check_runtimes.py

# The report in a real browser. Needs `chromium` on the PATH, or in CHROMIUM.
test-browser: $(VENV)/.installed-dev
	mkdir -p build
	$(BIN)/pytest tests/system/check_browser.py --basetemp build/browser

# Two workers. TensorFlow listens on every interface, so they get a network of their own.
# Needs Linux, `unshare` and `ip`.
test-cluster: $(VENV)/.installed-dev
	unshare --map-root-user --net sh -c 'ip link set lo up && $(BIN)/pytest -s tests/system/check_cluster.py'

$(BIN)/python:
	$(PYTHON) -m venv $(VENV)

$(VENV)/.installed: pyproject.toml | $(BIN)/python
	$(BIN)/python -m pip install --quiet --editable .
	touch $@

$(VENV)/.installed-dev: pyproject.toml | $(BIN)/python
	$(BIN)/python -m pip install --quiet --editable '.[dev]'
	touch $@ $(VENV)/.installed

# No TensorFlow here, which shows that the layers do not need it.
$(BACKENDS)/.installed: tests/system/backends.txt
	$(PYTHON) -m venv $(BACKENDS)
	$(BACKENDS)/bin/python -m pip install --quiet --no-compile -r $<
	touch $@
