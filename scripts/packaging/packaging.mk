# The wheel, `make install` and the Debian package. Paths are relative to the top of the checkout.

PREFIX ?= /usr/local
PACKAGING := scripts/packaging
TOOLS := build/tools
STAGE := build/stage
# Root is needed only if the nearest directory that exists on the way to the destination is not ours.
AS_OWNER = $(shell d='$(DESTDIR)$(PREFIX)'; until [ -e "$$d" ]; do d=$$(dirname "$$d"); done; [ -w "$$d" ] || echo sudo)
PACKAGED := pyproject.toml README.md LICENSE scripts/build-postgres.sh $(wildcard $(PACKAGING)/*.*) \
	$(shell find user/ckpttrace patches -name __pycache__ -prune -o -name bin -prune -o -print)

.PHONY: wheel stage deb install uninstall

wheel:
	@scripts/setup.sh build
	@$(MAKE) --no-print-directory build/wheel/.built
	@mkdir -p dist && cp build/wheel/*.whl dist/ && echo dist/$$(basename build/wheel/*.whl)

stage:
	@scripts/setup.sh build
	@$(MAKE) --no-print-directory $(STAGE)/.built

deb: stage
	@$(PACKAGING)/deb.sh $(STAGE) dist

install: stage
	$(AS_OWNER) $(PACKAGING)/install.sh $(STAGE) '$(PREFIX)' '$(DESTDIR)'

uninstall:
	$(AS_OWNER) $(PACKAGING)/install.sh --remove '$(PREFIX)' '$(DESTDIR)'

$(TOOLS)/.installed: $(PACKAGING)/tools.txt
	@echo "Installing the packaging tools into $(TOOLS)" >&2
	@$(PYTHON) -m venv $(TOOLS)
	@$(TOOLS)/bin/pip install --quiet --disable-pip-version-check --requirement $<
	@touch $@

build/wheel/.built: $(TOOLS)/.installed user/ckpttrace/bin/ckpttrace-recorder $(PACKAGED)
	@rm -rf $(@D)
	@CKPTTRACE_RECORDER=user/ckpttrace/bin/ckpttrace-recorder \
		$(TOOLS)/bin/hatchling build --target wheel --directory $(@D) >/dev/null
	@touch $@

$(STAGE)/.built: build/wheel/.built $(wildcard docs/*.md scripts/deploy/*)
	@$(PACKAGING)/stage.sh $(PYTHON) $(TOOLS) build/wheel/*.whl $(STAGE)
	@touch $@
