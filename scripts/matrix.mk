# make test-kernels   run the storage matrix on every guest kernel, or on those in KERNELS, as in KERNELS=6.1
# make support        run every test that docs/support.md rests on, and rewrite its tables

KERNELS ?= all
MATRIX_PYTEST = $(AS_ROOT) CI="$(CI)" CKPTTRACE_TEST_KERNELS="$(KERNELS)" \
	$(BIN)/pytest -p no:cacheprovider -ra --record-support $(PYTEST_FLAGS)

.PHONY: test-kernels support
test-kernels: MATRIX_TESTS = tests/matrix
support: MATRIX_TESTS = -m supports

# A failure goes into the tables too.
test-kernels support:
	@scripts/setup.sh test
	@$(MAKE) --no-print-directory .venv/.dev-installed recorder
	$(MATRIX_PYTEST) $(MATRIX_TESTS); status=$$?; $(BIN)/python scripts/support_table.py && exit $$status
