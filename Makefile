# make           build; the command is then .venv/bin/ckpttrace
# make demo      record and explain the checkpoints of a throwaway server
# make test      run the tests, the live ones included; PYTEST_FLAGS=--lengthy adds the slowest
# make test-unit run only those that need no root and no server
# make bench     measure what tracing costs, beside other tracers; BENCH_FLAGS=--help lists its parts
# make trial     score the diagnosis on 68 drawn scenarios; SEED=N is the first, and TRIAL=DIR is where they go
# make lint      run the linters and the type checker
# make wheel     build a wheel with the recorder inside, into dist/
# make standalone
#                build one file that is the command and needs no Python, into dist/
# make deb       build a Debian package of the same, into dist/; `make rpm` and `make image` (OCI) do likewise
# make install   install under PREFIX, by default /usr/local; `make uninstall` removes it
# make clean     remove what was built, but no recordings
#
# Each installs the Debian packages that it lacks, saying so first, and uses sudo only where it needs root.
# standalone, deb, rpm, image and install also need micromamba, as docs/install.md explains.

PYTHON ?= $(firstword $(wildcard /usr/bin/python3) python3)
BIN := .venv/bin
# What runs as root must leave no files of root's in the checkout.
AS_ROOT := $(if $(filter 0,$(shell id -u)),,sudo) env PYTHONDONTWRITEBYTECODE=1

.DEFAULT_GOAL := all
.PHONY: all demo test test-unit bench trial lint clean

include user/recorder/recorder.mk
include scripts/packaging/packaging.mk
-include scripts/matrix.mk

# The second make starts once the compilers are installed, also under -j.
all:
	@scripts/setup.sh build
	@$(MAKE) --no-print-directory .venv/.installed recorder

.venv/.installed: pyproject.toml
	@echo "Installing ckpttrace and its Python libraries into .venv" >&2
	@test -x $(BIN)/pip || $(PYTHON) -m venv .venv
	@$(BIN)/pip install --quiet --disable-pip-version-check --editable .
	@touch $@

.venv/.dev-installed: .venv/.installed
	@echo "Installing the test tools into .venv" >&2
	@$(BIN)/pip install --quiet --disable-pip-version-check --editable '.[dev]'
	@touch $@

demo:
	@scripts/setup.sh demo
	@$(MAKE) --no-print-directory all
	$(AS_ROOT) $(BIN)/ckpttrace lab demo

test-unit: .venv/.dev-installed
	$(BIN)/pytest -p no:cacheprovider -n auto --dist worksteal tests/unit $(PYTEST_FLAGS)

test:
	@scripts/setup.sh test
	@$(MAKE) --no-print-directory .venv/.dev-installed recorder
	$(AS_ROOT) CI="$(CI)" scripts/run-tests.sh $(PYTEST_FLAGS)

bench:
	@scripts/setup.sh bench
	@$(MAKE) --no-print-directory all
	$(AS_ROOT) $(BIN)/python -m scripts.bench.cost $(BENCH_FLAGS)

SEED ?= 0
TRIAL ?= /var/tmp/ckpttrace-trial
trial:
	@scripts/setup.sh test
	@$(MAKE) --no-print-directory all
	$(AS_ROOT) $(BIN)/python scripts/bench/trial.py $(TRIAL) --first-seed $(SEED)

lint:
	@scripts/setup.sh test
	@$(MAKE) --no-print-directory .venv/.dev-installed lint-c
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports
	shellcheck .ci/run $$(find scripts tests user -name '*.sh')

clean:
	rm -rf build dist .venv user/ckpttrace/bin user/*.egg-info .*_cache .hypothesis
	find scripts tests user -name __pycache__ -prune -exec rm -rf {} +
