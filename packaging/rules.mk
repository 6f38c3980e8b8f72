# Installing and packing. The Makefile includes this.

PREFIX ?= /usr/local
VERSION := $(shell sed -n 's/.*define TFC_VERSION "\(.*\)"/\1/p' report/cli/cli.h)
ROOT = $(DESTDIR)$(PREFIX)
HEADERS := $(wildcard runtime/include/*.h common/include/*.h)
TOOL_PLUGINS := $(if $(KERAS_LACKS),,$(BUILD)/libtfckeras.so)
NEEDED_TO_INSTALL := $(sort $(AGENT_LACKS) $(TOOL_LACKS))

$(BUILD)/tfc.1: packaging/manual $(BUILD)/tfc
	$^ > $@

.PHONY: install install-tool uninstall dist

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
	$(error tfc cannot be built here yet: run `apt-get install $(NEEDED_TO_INSTALL)`)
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

DIST_NAME = tfc-$(VERSION)-linux-$(shell uname -m)
DIST_FOLDER ?= $(BUILD)/dist

# HDF5 would bring curl, TLS and Kerberos along, so the Keras writer stays out.
dist:
	rm -rf "$(DIST_FOLDER)/$(DIST_NAME)"
	$(MAKE) --no-print-directory install TOOL_PLUGINS= DESTDIR= PREFIX="$(DIST_FOLDER)/$(DIST_NAME)"
	packaging/bundle "$(DIST_FOLDER)/$(DIST_NAME)" "$$($(CC) -print-file-name=libunwind.so.8)"
	tar -C "$(DIST_FOLDER)" --owner=0 --group=0 -czf "$(DIST_FOLDER)/$(DIST_NAME).tar.gz" $(DIST_NAME)
	rm -rf "$(DIST_FOLDER)/$(DIST_NAME)"
	@echo "wrote $(DIST_FOLDER)/$(DIST_NAME).tar.gz"
