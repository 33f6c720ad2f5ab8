# make test-kernels   run the storage matrix on every guest kernel, or on those in KERNELS, as in KERNELS=6.1
#                     or KERNELS=arm64-6.12. The packages for arm64 need micromamba
# make test-versions  run PostgreSQL 13 to 19, the deployments and the faults. Needs micromamba
# make support        run every test that docs/support.md rests on, and rewrite its tables

KERNELS ?= all
MATRIX_PYTEST = $(AS_ROOT) CI="$(CI)" CKPTTRACE_TEST_KERNELS="$(KERNELS)" \
	$(BIN)/pytest -p no:cacheprovider -ra --record-support $(PYTEST_FLAGS)

.PHONY: test-kernels test-versions support
test-kernels: MATRIX_TESTS = tests/matrix
test-versions: MATRIX_TESTS = --lengthy tests/matrix/versions tests/live/faults tests/unit/recorder tests/unit/trace
support: MATRIX_TESTS = --lengthy -m supports

# A failure goes into the tables too.
test-kernels test-versions support:
	@scripts/setup.sh test
	@$(if $(filter-out test-versions,$@),$(if $(filter all,$(KERNELS))$(findstring arm64,$(KERNELS)),scripts/setup.sh arm64))
	@$(MAKE) --no-print-directory .venv/.dev-installed recorder
	$(MATRIX_PYTEST) $(MATRIX_TESTS); status=$$?; $(BIN)/python scripts/support_table.py && exit $$status
