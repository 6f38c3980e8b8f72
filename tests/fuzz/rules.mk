# The fuzz targets. The Makefile includes this. With LIBFUZZER=1 they are fuzzers; otherwise they
# replay tests/fuzz/inputs, as C tests.

FUZZ_TARGETS ?= $(basename $(notdir $(wildcard tests/fuzz/targets/*.c)))
FUZZ_SECONDS ?= 60
FUZZ_PROGRAMS := $(addprefix $(BUILD)/tests/fuzz/,$(FUZZ_TARGETS))

# Clang alone objects to NULL + 0, which is how an empty list ends.
SANITIZER_FLAGS += $(if $(LIBFUZZER),-fsanitize=fuzzer-no-link -fno-sanitize=pointer-overflow)

# Linked apart, so that the wrapping does not reach libFuzzer's own files.
$(BUILD)/obj/tests/fuzz/product.o: $(COMMON_OBJECTS) $(filter-out %/main.o,$(REPORT_OBJECTS)) \
                                   $(call objects,tests/fuzz/harness.c examples/support/idx.c)
	$(CC) -r -nostdlib $^ -Wl,--wrap=fopen,--wrap=dlopen -o $@

$(FUZZ_PROGRAMS): $(BUILD)/tests/fuzz/%: $(BUILD)/obj/tests/fuzz/targets/%.o \
                  $(BUILD)/obj/tests/fuzz/product.o $(if $(LIBFUZZER),,$(BUILD)/obj/tests/fuzz/replay.o)
	@mkdir -p $(@D)
	$(LINK) $^ $(if $(LIBFUZZER),-fsanitize=fuzzer,-lcmocka) $(TOOL_LIBRARIES) -lz -o $@

.PHONY: fuzz run-fuzzers
fuzz:
	@scripts/setup build test fuzz
	@$(TOOLS)/python tests/fuzz/seeds.py $(BUILD)/fuzz/corpus
	@$(SUBMAKE) -k BUILD=$(BUILD)/fuzz CC=clang NVCC= LIBFUZZER=1 SANITIZE=address,undefined \
	  run-fuzzers

run-fuzzers: $(addprefix run-fuzzer-,$(FUZZ_TARGETS))

# A parser's own strings are its dictionary.
WORDS_OF_options := common/settings/option_values.c
WORDS_OF_filter := common/filter
WORDS_OF_debugger := report/debug common/filter
WORDS_OF_checkpoint := runtime/io/jansson report/convert

# An input that is slow or takes much memory counts as a fault too.
run-fuzzer-%: $(BUILD)/tests/fuzz/%
	@mkdir -p $(BUILD)/corpus/$*
	@grep -rohE '"[a-z_.]{2,24}"' tests/fuzz/targets/$*.c $(WORDS_OF_$*) | sort -u >$(BUILD)/$*.dict
	@$< $(BUILD)/corpus/$* tests/fuzz/inputs/$* -max_total_time=$(FUZZ_SECONDS) -timeout=10 -close_fd_mask=3 \
	  -malloc_limit_mb=512 -artifact_prefix=$(BUILD)/$*- -dict=$(BUILD)/$*.dict \
	  >$(BUILD)/$*.log 2>&1 </dev/null || { grep -v -e '^#[0-9]' -e NEW_FUNC $(BUILD)/$*.log | cut -c-200; exit 1; }
	@echo "$*: $$(tail -1 $(BUILD)/$*.log)"
