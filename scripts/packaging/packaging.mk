# The wheel, and all that is made from the self-contained build. Paths are relative to the top of the checkout.

PREFIX ?= /usr/local
PACKAGING := scripts/packaging
TOOLS := build/tools
STAGE := $(BUILD)/stage
WHEEL := $(BUILD)/wheel
OWN_PYTHON := $(BUILD)/python
# It runs here, and installs and compiles for the other. They are one unless ARCH is given.
BUILD_PYTHON := build/python
PACKAGE_VERSION = $(shell sed -n 's/^__version__ = "\(.*\)"/\1/p' user/ckpttrace/__init__.py)
# apt and dnf leave alone a package of the version that is installed, and a rebuild must bring its newer libraries.
PACKAGE_REVISION = $(shell date -u $(if $(SOURCE_DATE_EPOCH),-d @$(SOURCE_DATE_EPOCH)) +%Y%m%d%H%M%S)
# Root is needed only if the nearest directory that exists on the way to the destination is not ours.
AS_OWNER = $(shell d='$(DESTDIR)$(PREFIX)'; until [ -e "$$d" ]; do d=$$(dirname "$$d"); done; [ -w "$$d" ] || echo sudo)
PACKAGED := pyproject.toml README.md LICENSE scripts/build-postgres.sh $(wildcard $(PACKAGING)/*.*) \
	$(shell find user/ckpttrace patches -name __pycache__ -prune -o -name bin -prune -o -print)

.PHONY: wheel stage standalone deb rpm image install uninstall

ifneq ($(and $(CROSS),$(filter image install,$(MAKECMDGOALS))),)
$(error image and install are for this machine only. With ARCH, make wheel, standalone, deb or rpm)
endif

wheel:
	@scripts/setup.sh build
	@$(MAKE) --no-print-directory $(WHEEL)/.built
	@mkdir -p dist && cp $(WHEEL)/*.whl dist/ && echo dist/$$(basename $(WHEEL)/*.whl)

stage:
	@scripts/setup.sh build
	@$(MAKE) --no-print-directory $(STAGE)/.built

standalone: stage
	@scripts/setup.sh standalone
	@$(PACKAGING)/standalone.sh $(STAGE) $(ARCH) $(PACKAGE_VERSION) dist

deb: stage
	@$(PACKAGING)/deb.sh $(STAGE) $(ARCH) $(PACKAGE_VERSION) $(PACKAGE_REVISION) dist $(CROSS_LIBRARIES)

rpm: stage
	@scripts/setup.sh rpm
	@$(PACKAGING)/rpm.sh $(STAGE) $(ARCH) $(PACKAGE_VERSION) $(PACKAGE_REVISION) dist

image: stage
	@scripts/setup.sh image
	@$(PACKAGING)/image.sh $(STAGE) $(PACKAGE_VERSION) dist

install: stage
	$(AS_OWNER) $(PACKAGING)/install.sh $(STAGE) '$(PREFIX)' '$(DESTDIR)'

uninstall:
	$(AS_OWNER) $(PACKAGING)/install.sh --remove '$(PREFIX)' '$(DESTDIR)'

$(TOOLS)/.installed: $(PACKAGING)/tools.txt
	@echo "Installing the packaging tools into $(TOOLS)" >&2
	@$(PYTHON) -m venv $(TOOLS)
	@$(TOOLS)/bin/pip install --quiet --disable-pip-version-check --requirement $<
	@touch $@

$(WHEEL)/.built: $(TOOLS)/.installed $(RECORDER) $(PACKAGED)
	@rm -rf $(@D)
	@CKPTTRACE_RECORDER=$(RECORDER) \
		$(TOOLS)/bin/hatchling build --target wheel --directory $(@D) >/dev/null
	@touch $@

$(sort $(BUILD_PYTHON)/.fetched $(OWN_PYTHON)/.fetched): $(PACKAGING)/python.sh
	@$< $(@D) $(if $(filter-out $(BUILD_PYTHON),$(@D)),linux-$(ARCH))
	@touch $@

$(STAGE)/.built: $(BUILD_PYTHON)/.fetched $(OWN_PYTHON)/.fetched $(WHEEL)/.built \
		$(wildcard docs/*.md scripts/deploy/*) $(if $(CROSS),.venv/.installed)
	@$(if $(CROSS),STRIP=$(CROSS)strip DEVELOPMENT_PYTHON=$(BIN)/python) \
		$(PACKAGING)/stage.sh $(ARCH) $(OWN_PYTHON) $(BUILD_PYTHON) $(TOOLS) $(WHEEL)/*.whl $(STAGE)
	@touch $@
