# Installing and packing. The Makefile includes this.

PREFIX ?= /usr/local
VERSION := $(shell sed -n 's/.*define TFC_VERSION "\(.*\)"/\1/p' report/cli/cli.h)
ROOT = $(DESTDIR)$(PREFIX)
HEADERS := $(wildcard runtime/include/*.h common/include/*.h)
TOOL_PLUGINS := $(if $(KERAS_LACKS),,$(BUILD)/libtfckeras.so)
NEEDED_TO_INSTALL := $(sort $(AGENT_LACKS) $(TOOL_LACKS))

$(BUILD)/tfc.1: packaging/manual $(BUILD)/tfc
	$^ > $@

.PHONY: install install-tool uninstall dist wheel

# What pip installs too. tfc and the agent find each other only as bin/ and lib/ of one folder.
ifeq ($(NEEDED_TO_INSTALL),)
install-tool: $(BUILD)/tfc $(BUILD)/libtfcagent.so $(TOOL_PLUGINS) $(BUILD)/tfc.1
	install -D -t "$(ROOT)/bin" $(BUILD)/tfc
	install -D -t "$(ROOT)/lib" $(filter %.so,$^)
	install -D -m 644 -t "$(ROOT)/share/man/man1" $(BUILD)/tfc.1
	install -D -m 644 packaging/completion.bash "$(ROOT)/share/bash-completion/completions/tfc"
	install -D -m 644 packaging/completion.zsh "$(ROOT)/share/zsh/site-functions/_tfc"
else
install-tool:
	$(error tfc cannot be built without $(NEEDED_TO_INSTALL:-dev=): run `apt-get install $(NEEDED_TO_INSTALL)`, \
	  or install the wheel, which needs no library)
endif

install: install-tool $(if $(RUNTIME_LACKS),,$(BUILD)/libtfc.so)
	@: $(call warn_if_not,libtfc.so,$(RUNTIME_LACKS))
	install -D -m 644 -t "$(ROOT)/include" $(HEADERS)
	install -D -m 644 -t "$(ROOT)/share/doc/tfc" README.md
	install -D -m 644 -t "$(ROOT)/share/doc/tfc/docs" docs/*
ifeq ($(RUNTIME_LACKS),)
	install -D -t "$(ROOT)/lib" $(BUILD)/libtfc.so
	sed 's/@VERSION@/$(VERSION)/' packaging/tfc.pc.in > $(BUILD)/tfc.pc
	install -D -m 644 -t "$(ROOT)/lib/pkgconfig" $(BUILD)/tfc.pc
endif

uninstall:
	cd "$(ROOT)" && rm -f bin/tfc lib/libtfc.so lib/libtfcagent.so lib/libtfckeras.so \
	  lib/pkgconfig/tfc.pc $(addprefix include/,$(notdir $(HEADERS))) share/man/man1/tfc.1 \
	  share/bash-completion/completions/tfc share/zsh/site-functions/_tfc && rm -rf share/doc/tfc

# ---- Builds that run on old systems: against glibc 2.28, with conda-forge's libraries ----

DIST_NAME = tfc-$(VERSION)-linux-$(shell uname -m)
DIST_FOLDER ?= $(BUILD)/dist
WHEEL_FOLDER ?= dist
STAGE = $(abspath $(BUILD))/portable/$(DIST_NAME)

# $(call stage,TARGET) installs into STAGE. HDF5 would bring curl, TLS and Kerberos along, so the
# Keras writer stays out.
stage = rm -rf "$(STAGE)" && root=$$(scripts/sysroot) && PATH="$$PATH:$$root/bin" \
          $(SUBMAKE) $(1) BUILD=$(BUILD)/portable PREFIX="$(STAGE)" DESTDIR= TOOL_PLUGINS= HDF5_FLAGS= \
          CC=$(shell uname -m)-conda-linux-gnu-gcc PROTOC="$$root/bin/protoc" \
          CPPFLAGS="-isystem $$root/include" LDFLAGS="-L$$root/lib" && \
        "$$root/bin/python" packaging/bundle.py "$(STAGE)" "$$root"

wheel:
	$(if $(NVCC),,$(warning the wheel will not check GPUs: put nvcc of CUDA 12.3 or later on PATH))
	@$(call stage,install-tool)
	@WHEEL_TREE="$(STAGE)" $$(scripts/venv packaging)/bin/hatchling build -t wheel -d "$(WHEEL_FOLDER)"

dist:
	@$(call stage,install)
	@mkdir -p "$(DIST_FOLDER)"
	@tar -C "$(STAGE)/.." --owner=0 --group=0 -czf "$(DIST_FOLDER)/$(DIST_NAME).tar.gz" $(DIST_NAME)
	@echo "$(DIST_FOLDER)/$(DIST_NAME).tar.gz"
