# The BPF programs and the static recorder. Paths are relative to the top of the checkout.

# Only the command line sets this, since other build systems leave an ARCH in the environment.
ARCH := $(shell uname -m)
ifeq ($(ARCH),$(shell uname -m))
BUILD := build
RECORDER := user/ckpttrace/bin/ckpttrace-recorder
else ifeq ($(ARCH),aarch64)
BUILD := build/$(ARCH)
RECORDER := $(BUILD)/bin/ckpttrace-recorder
TRIPLE := aarch64-linux-gnu
CROSS := $(TRIPLE)-
CC := $(CROSS)gcc
CROSS_LIBRARIES := $(BUILD)/libraries/built-using
CROSS_FLAGS := -isystem $(BUILD)/libraries/usr/include -isystem $(BUILD)/libraries/usr/include/$(TRIPLE) \
	-B $(BUILD)/libraries/usr/lib/$(TRIPLE)
else
$(error ARCH=$(ARCH) cannot be built here. Give ARCH=aarch64, or leave it out)
endif

CLANG ?= clang
BPFTOOL ?= $(firstword $(shell command -v bpftool) /usr/sbin/bpftool)
TRIPLE ?= $(shell $(CC) -dumpmachine)
BPF_ARCH := $(if $(findstring aarch64,$(TRIPLE)),arm64,x86)
# Debian keeps asm/ in the first for its own architecture, and in the second for cross-compiling.
MULTIARCH := $(subst -pc-,-,$(subst -unknown-,-,$(TRIPLE)))
SYSTEM_HEADERS := -idirafter /usr/include/$(MULTIARCH) -idirafter /usr/$(MULTIARCH)/include
RECORDER_OUT ?= $(BUILD)
RECORDER_CFLAGS ?= -O2 -g
RECORDER_LDFLAGS ?= -static
WARNINGS := -Wall -Wextra -Werror -Wno-unused-parameter

BPF_HEADERS := $(wildcard bpf/*.h)
# bpf/reading.h says why there are two builds.
BPF_BUILDS := probes direct
SKELETONS := $(BPF_BUILDS:%=$(RECORDER_OUT)/%.skel.h)
RECORDER_SOURCES := $(wildcard user/recorder/*.c user/recorder/*/*.c)
RECORDER_HEADERS := $(wildcard user/recorder/*.h user/recorder/*/*.h)
RECORDER_OBJECTS := $(RECORDER_SOURCES:user/recorder/%.c=$(RECORDER_OUT)/recorder/%.o)

.PHONY: recorder lint-c
recorder: $(RECORDER)

build/aarch64/libraries/built-using: scripts/packaging/arm64_libraries.py
	@scripts/setup.sh cross
	@PYTHONPATH=user $(PYTHON) -B $< $(@D)

# Renamed into place, since an older copy may be running.
$(RECORDER): $(RECORDER_OUT)/ckpttrace-recorder
	@mkdir -p $(@D)
	@install -s --strip-program=$(CROSS)strip $< $@.new && mv $@.new $@

$(RECORDER_OUT)/bpf/direct.o: BPF_FLAGS := -DDIRECT_READS
$(BPF_BUILDS:%=$(RECORDER_OUT)/bpf/%.o): $(wildcard bpf/*.c) $(BPF_HEADERS) $(CROSS_LIBRARIES)
	@mkdir -p $(@D)
	@echo "  BPF   $@"
	@$(CLANG) -target bpf -O2 -g $(WARNINGS) -D__TARGET_ARCH_$(BPF_ARCH) $(BPF_FLAGS) \
		-fdebug-prefix-map=$(CURDIR)=. $(SYSTEM_HEADERS) -c bpf/all.bpf.c -o $@

# Passing through the linker drops the DWARF.
$(SKELETONS): $(RECORDER_OUT)/%.skel.h: $(RECORDER_OUT)/bpf/%.o
	@$(BPFTOOL) gen object $(RECORDER_OUT)/$*.bpf.o $<
	@$(BPFTOOL) gen skeleton $(RECORDER_OUT)/$*.bpf.o name $*_bpf > $@.new && mv $@.new $@

$(RECORDER_OUT)/recorder/%.o: user/recorder/%.c $(RECORDER_HEADERS) $(BPF_HEADERS) | $(SKELETONS)
	@mkdir -p $(@D)
	@echo "  CC    $<"
	@$(CC) -std=gnu11 -D_GNU_SOURCE $(RECORDER_CFLAGS) $(WARNINGS) -Wshadow -fstack-protector-strong \
		-Iuser/recorder -Ibpf -isystem $(RECORDER_OUT) $(CROSS_FLAGS) -c $< -o $@

$(RECORDER_OUT)/recorder/probes.o $(RECORDER_OUT)/recorder/maps.o: $(SKELETONS)

$(RECORDER_OUT)/ckpttrace-recorder: $(RECORDER_OBJECTS)
	@echo "  LINK  $@"
	@$(CC) $(RECORDER_CFLAGS) $(RECORDER_LDFLAGS) $(CROSS_FLAGS) $^ -lbpf -lelf -lzstd -lz -lpthread -o $@

lint-c:
	clang-format --dry-run --Werror $$(git ls-files '*.c' '*.h')
