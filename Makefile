# make          build every part whose dependencies are present; installs nothing
# make demo     set up, then watch a training run go NaN
# make install  into PREFIX (/usr/local), under DESTDIR; make uninstall takes it out
# make wheel    dist/*.whl, for glibc 2.28 or later, with the libraries that it needs
# make dist     a tarball of the same kind, which has the runtime too
# make check    the quick C tests
# make test     set up, then run the C tests (also under sanitizers) and the end-to-end tests
# make test-long  the slow tests, over an hour: older frameworks, other Pythons, real models
# make fuzz     run libFuzzer on each parser, for FUZZ_SECONDS (60)
# make cuda-double  a stand-in CUDA driver and cuBLAS, for testing without a GPU
# make gpu-kit  a folder that checks and times the CUDA code on a host with a GPU
# make lint     clang-format, clang-tidy, the folder rules, ruff and mypy
# make bench    the paired benchmarks; also bench-runtime, -reader, -torch, -tensorflow and -jax
# make bench-checkers  tfc and each framework's own checker, scored on tests/corpus
# make bench-null-gpu  the host's side of the cost on a GPU, measured without one
#
# BUILD=dir picks the output folder, WERROR=1 makes warnings errors, and
# SANITIZE=address,undefined or SANITIZE=thread builds with sanitizers. NVCC= leaves CUDA out.

BUILD ?= build
CFLAGS ?= -O2 -g
PROTOC ?= protoc-c
.DEFAULT_GOAL := all
.SECONDARY:
.DELETE_ON_ERROR:

NVCC ?= $(firstword $(shell command -v nvcc) $(wildcard /usr/local/cuda/bin/nvcc))
CUDA_ROOT := $(abspath $(dir $(realpath $(shell command -v $(NVCC) 2>/dev/null)))..)
# Debian keeps CUDA's headers with the system's, where naming the folder would break #include_next.
CUDA_INCLUDES := $(filter-out /usr/include,$(wildcard $(addprefix $(CUDA_ROOT)/, \
                   include extras/CUPTI/include)))
CUDA_FLAGS := -DTFC_WITH_CUDA $(addprefix -isystem ,$(CUDA_INCLUDES))
# A toolkit that is too old, or lacks a part, counts as none.
ifneq ($(and $(NVCC),$(shell $(CC) $(CUDA_FLAGS) -E $(addprefix -include ,cupti.h cublasLt.h \
         nvtx3/nvToolsExt.h) -xc /dev/null 2>/dev/null | grep -m1 -ow cuFuncGetName)),cuFuncGetName)
override NVCC :=
CUDA_FLAGS :=
endif

SANITIZER_FLAGS := $(if $(SANITIZE),-fsanitize=$(SANITIZE) -fno-sanitize-recover=all)
LANGUAGE_FLAGS := -std=c11 -D_GNU_SOURCE -I. -Iruntime/include -Icommon/include -isystem $(BUILD)/obj $(CUDA_FLAGS) \
                  -Wall -Wextra -Wshadow
COMPILE = $(CC) $(LANGUAGE_FLAGS) $(if $(WERROR),-Werror) -fPIC -fvisibility=hidden -pthread \
          $(CPPFLAGS) $(CFLAGS) $(SANITIZER_FLAGS) $(FEATURE_FLAGS) $(PART_FLAGS) -MMD -MP
LINK = $(CC) -pthread $(CFLAGS) $(SANITIZER_FLAGS) $(LDFLAGS)

# A folder that is named after a dependency is left out without it.
LEFT_OUT = $(if $(NVCC),,cuda) $(if $(PROTOBUF_LACKS),protobuf) $(if $(JANSSON_LACKS),jansson) \
           $(if $(PNG_LACKS),png) $(if $(KERAS_LACKS),hdf5)
files = $(sort $(shell find $(1) $(foreach name,$(LEFT_OUT),-name $(name) -prune -o) \
                 \( $(2) \) -print 2>/dev/null))
sources = $(call files,$(1),-name '*.c' -o -name '*.cu' -o -name '*.proto')
objects = $(patsubst %.proto,$(BUILD)/obj/%.pb-c.o, \
            $(patsubst %.cu,$(BUILD)/obj/%.ptx.o,$(patsubst %.c,$(BUILD)/obj/%.o,$(1))))

# ---- Dependencies: each variable names the Debian packages that are missing ----

lacks = $(shell $(CC) $(CPPFLAGS) -E -include $(1) -xc /dev/null >/dev/null 2>&1 || echo $(2))
LACKS_LZ4 := $(call lacks,lz4frame.h,liblz4-dev)
AGENT_LACKS := $(strip $(LACKS_LZ4) $(call lacks,libunwind.h,libunwind-dev))
TOOL_LACKS := $(strip $(LACKS_LZ4) $(call lacks,elfutils/libdwfl.h,libdw-dev))
RUNTIME_LACKS := $(call lacks,openblas_config.h,libopenblas-dev)
EXAMPLES_LACKS := $(strip $(RUNTIME_LACKS) $(call lacks,zlib.h,zlib1g-dev))

# Without one of these, only a feature is missing.
EDIT_LACKS := $(call lacks,histedit.h,libedit-dev)
PROTOBUF_LACKS := $(strip $(call lacks,protobuf-c/protobuf-c.h,libprotobuf-c-dev) \
                    $(if $(shell command -v $(PROTOC)),,protobuf-c-compiler))
JANSSON_LACKS := $(strip $(call lacks,jansson.h,libjansson-dev) $(call lacks,zlib.h,zlib1g-dev))
PNG_LACKS := $(call lacks,png.h,libpng-dev)
HDF5_FLAGS := $(patsubst -I%,-isystem %,$(shell pkg-config --cflags hdf5 2>/dev/null))
KERAS_LACKS := $(strip $(call lacks,hdf5.h $(HDF5_FLAGS),libhdf5-dev pkg-config) \
                 $(call lacks,zip.h,libzip-dev))
FEATURE_FLAGS := $(if $(EDIT_LACKS),,-DTFC_WITH_EDIT) $(if $(PROTOBUF_LACKS),,-DTFC_WITH_PROTOBUF) \
                 $(if $(JANSSON_LACKS),,-DTFC_WITH_JANSSON) $(if $(PNG_LACKS),,-DTFC_WITH_PNG) $(HDF5_FLAGS)
IO_LIBRARIES := $(if $(PROTOBUF_LACKS),,-lprotobuf-c) $(if $(JANSSON_LACKS),,-ljansson -lz)
TOOL_LIBRARIES := -ldw -lelf -llz4 -ldl -lm $(IO_LIBRARIES) $(if $(EDIT_LACKS),,-ledit)

EXAMPLES := $(patsubst %.c,$(BUILD)/%,$(wildcard examples/*.c))
FILTER_EXAMPLES := $(patsubst %.c,$(BUILD)/%.so,$(wildcard examples/filters/*.c))

# $(call each_part,F) calls F with each part's targets and its missing packages.
each_part = $(call $(1),$(BUILD)/libtfcagent.so,$(AGENT_LACKS)) \
            $(call $(1),$(BUILD)/tfc $(FILTER_EXAMPLES),$(TOOL_LACKS)) \
            $(call $(1),$(BUILD)/libtfckeras.so,$(KERAS_LACKS)) \
            $(call $(1),$(BUILD)/libtfc.so,$(RUNTIME_LACKS)) \
            $(call $(1),$(EXAMPLES),$(EXAMPLES_LACKS))
if_buildable = $(if $(2),,$(1))
warn_if_not = $(if $(2),$(warning not building $(1): run `apt-get install $(2)`))

.PHONY: all clean
all: $(call each_part,if_buildable)
	$(if $(NVCC),,$(warning not building CUDA support: put nvcc of CUDA 12.3 or later on PATH))
	@: $(call each_part,warn_if_not) $(call warn_if_not,line editing,$(EDIT_LACKS)) \
	  $(call warn_if_not,TensorFlow's formats,$(PROTOBUF_LACKS)) \
	  $(call warn_if_not,checkpoints,$(JANSSON_LACKS)) $(call warn_if_not,image summaries,$(PNG_LACKS))

clean:
	rm -rf $(BUILD)

$(BUILD)/obj/%.o: %.c
	@mkdir -p $(@D)
	$(COMPILE) -c $< -o $@

PROTO_HEADERS := $(patsubst %.proto,$(BUILD)/obj/%.pb-c.h,$(call files,runtime report,-name '*.proto'))

$(BUILD)/obj/%.pb-c.c $(BUILD)/obj/%.pb-c.h: %.proto
	@mkdir -p $(@D)
	$(PROTOC) --c_out=$(BUILD)/obj $<

$(BUILD)/obj/%.pb-c.o: $(BUILD)/obj/%.pb-c.c $(PROTO_HEADERS)
	$(COMPILE) -c $< -o $@

$(call objects,$(call files,runtime report,-path '*/protobuf/*.c')): $(PROTO_HEADERS)

# Kernels are embedded as PTX, which the driver compiles for the GPU at hand. nvcc stamps it with
# a version that older drivers refuse, so it is stamped again, less a hint that they do not know;
# ptxas proves that stamp true. Fused multiply-adds would move where values overflow.
$(BUILD)/obj/%.ptx: %.cu
	@mkdir -p $(@D)
	$(NVCC) -arch=compute_75 -ptx -fmad=false -I. -Iruntime/include $(if $(WERROR),-Werror all-warnings) \
	  -MMD -MP -MF $@.d $< -o $@
	sed -i -e 's/^\.version .*/.version 6.3/' -e '/\.pragma "used_bytes_mask/d' $@
	$(CUDA_ROOT)/bin/ptxas -arch=sm_75 $@ -o /dev/null

# $(call embed,SYMBOL) makes an object in which SYMBOL is the first prerequisite, as a string.
embed = printf '%s\n' '.section .rodata' '.globl $(1)' '.hidden $(1)' '$(1):' '.incbin "$<"' \
          '.byte 0' '.section .note.GNU-stack,"",%progbits' | $(CC) -xassembler -c - -o $@

$(BUILD)/obj/%.ptx.o: $(BUILD)/obj/%.ptx
	$(call embed,$(*F)_ptx)

$(BUILD)/obj/page.js: $(sort $(wildcard report/html/scripts/*.js))
	cat $^ > $@

$(BUILD)/obj/page.js.o: $(BUILD)/obj/page.js
	$(call embed,page_js)

$(BUILD)/obj/page.%.o: report/html/page.%
	$(call embed,page_$*)

$(BUILD)/obj/repro_%.o: report/repro/%.txt
	$(call embed,repro_$*)

-include $(shell find $(BUILD)/obj -name '*.d' 2>/dev/null)

# ---- The runtime and its examples ----

RUNTIME_OBJECTS := $(call objects,$(call sources,runtime))
EXAMPLE_SUPPORT := $(call objects,$(call sources,examples/support))
USE_RUNTIME = -L$(BUILD) -ltfc -lm -Wl,-rpath,'$$ORIGIN/$(1)'

# These two flags let loops vectorise and change no value, unlike -ffast-math.
$(RUNTIME_OBJECTS): PART_FLAGS := -O3 -fno-math-errno -fno-trapping-math

# `make dist` puts the libraries that it bundles in lib/tfc. An RPATH serves their dependencies too.
use_bundled = -Wl,--disable-new-dtags,-rpath,'$$ORIGIN/$(1)'

$(BUILD)/libtfc.so: $(RUNTIME_OBJECTS)
	$(LINK) -shared -Wl,-soname,libtfc.so -Wl,-z,defs $(call use_bundled,tfc) $^ -lopenblas -lm -ldl $(IO_LIBRARIES) \
	  $(if $(PNG_LACKS),,-lpng) -o $@

$(BUILD)/examples/%: $(BUILD)/obj/examples/%.o $(EXAMPLE_SUPPORT) $(BUILD)/libtfc.so
	@mkdir -p $(@D)
	$(LINK) $(filter %.o,$^) $(call USE_RUNTIME,..) -lz -o $@

$(FILTER_EXAMPLES): $(BUILD)/%.so: $(BUILD)/obj/%.o
	@mkdir -p $(@D)
	$(LINK) -shared $< -o $@

# ---- The agent and the tfc command ----

COMMON_OBJECTS := $(call objects,$(call sources,common))
AGENT_OBJECTS := $(call objects,$(call sources,agent) $(wildcard symbolize/*.c))
# HOOKS picks the hosts to build in, by folder name.
HOOKS ?= $(notdir $(wildcard hooks/*))
HOOK_OBJECTS := $(call objects,$(call sources,$(addprefix hooks/,$(sort kit linking $(HOOKS)))))
KERAS_OBJECTS := $(call objects,$(wildcard report/convert/hdf5/*.c))
REPORT_OBJECTS := $(filter-out $(KERAS_OBJECTS), \
                    $(call objects,$(call sources,report symbolize/resolver runtime/io))) \
                  $(patsubst %,$(BUILD)/obj/page.%.o,html css js) \
                  $(patsubst report/repro/%.txt,$(BUILD)/obj/repro_%.o,$(wildcard report/repro/*.txt))

$(BUILD)/obj/agent/tensor/kernels.o: PART_FLAGS := -O3

$(BUILD)/obj/report/read/events.o: PART_FLAGS := -O3

# The file changes when a library is installed or removed, so that its feature is built again.
$(REPORT_OBJECTS) $(RUNTIME_OBJECTS): $(BUILD)/obj/features
$(shell mkdir -p $(BUILD)/obj && echo '$(FEATURE_FLAGS)' | cmp -s - $(BUILD)/obj/features || \
        echo '$(FEATURE_FLAGS)' > $(BUILD)/obj/features)

# Newer distributions build LZ4 against a separate xxHash.
STATIC_LZ4 = -l:liblz4.a $(filter /%,$(shell $(CC) -print-file-name=libxxhash.a))

# The agent links only libc and a hidden LZ4, so that it cannot clash with its host's libraries.
# It binds eagerly, since lazy binding is not safe in signal handlers or after vfork.
$(BUILD)/libtfcagent.so: $(AGENT_OBJECTS) $(HOOK_OBJECTS) $(COMMON_OBJECTS)
	$(LINK) -shared -Wl,-z,defs,-z,now,-z,nodelete,--exclude-libs,ALL $(call use_bundled,tfc) \
	  $^ $(STATIC_LZ4) -ldl -o $@

$(BUILD)/tfc: $(REPORT_OBJECTS) $(COMMON_OBJECTS)
	$(LINK) $(call use_bundled,../lib/tfc) $^ $(TOOL_LIBRARIES) -o $@

# HDF5 brings some thirty libraries, which only `tfc convert --to keras` should have to load.
$(BUILD)/libtfckeras.so: $(KERAS_OBJECTS)
	$(LINK) -shared -Wl,-z,defs $^ $(or $(shell pkg-config --libs hdf5 2>/dev/null),-lhdf5) -lzip -o $@

include packaging/rules.mk

# ---- C tests: tests/PART/NAME_test.c is a program; other C files there are its support ----

tests_of = $(patsubst %.c,$(BUILD)/%,$(wildcard tests/$(1)/*_test.c))
support_of = $(call objects,$(filter-out %_test.c,$(wildcard tests/$(1)/*.c)))

$(BUILD)/tests/runtime/%: $(BUILD)/obj/tests/runtime/%.o $(call support_of,runtime) \
                          $(EXAMPLE_SUPPORT) $(BUILD)/libtfc.so
	@mkdir -p $(@D)
	$(LINK) $(filter %.o,$^) $(call USE_RUNTIME,../..) -lz -lopenblas -lcmocka -o $@

$(BUILD)/tests/common/%: $(BUILD)/obj/tests/common/%.o $(COMMON_OBJECTS)
	@mkdir -p $(@D)
	$(LINK) $^ -lcmocka -lm -ldl -o $@

SCAN_OBJECTS := $(call objects,$(addprefix agent/tensor/,digest.c kernels.c scan.c view.c))

$(BUILD)/tests/scan/%: $(BUILD)/obj/tests/scan/%.o $(call support_of,scan) $(SCAN_OBJECTS) \
                       $(COMMON_OBJECTS)
	@mkdir -p $(@D)
	$(LINK) $^ -lcmocka -lm -o $@

# These hold the agent and the reader, and find the tfc command beside them as the agent would.
$(BUILD)/tests/agent/%: $(BUILD)/obj/tests/agent/%.o $(call support_of,agent) $(AGENT_OBJECTS) \
                        $(filter-out %/main.o,$(REPORT_OBJECTS)) $(COMMON_OBJECTS) | $(BUILD)/tfc
	@mkdir -p $(@D) && ln -sf ../../tfc $(@D)/tfc
	$(LINK) $^ -lcmocka $(TOOL_LIBRARIES) -o $@

# Programs on the runtime that the end-to-end tests and the benchmarks run under the agent.
HOST_PROGRAMS := $(patsubst %.c,$(BUILD)/%,$(wildcard tests/hosts/*.c) tests/bench/tiny_ops.c)

$(HOST_PROGRAMS): $(BUILD)/%: $(BUILD)/obj/%.o $(BUILD)/libtfc.so
	@mkdir -p $(@D)
	$(LINK) $< $(call USE_RUNTIME,../..) -o $@

$(BUILD)/tests/bench/scan_speed: $(BUILD)/obj/tests/bench/scan_speed.o $(SCAN_OBJECTS) \
                                 $(COMMON_OBJECTS)
	@mkdir -p $(@D)
	$(LINK) $^ -o $@

C_TEST_PARTS := common scan agent runtime
# These must come out the same on every back end.
SCENARIOS := findings hidden origins ranks regions replaced shared threads

.PHONY: check $(addprefix check-,$(C_TEST_PARTS))
check: $(foreach part,$(C_TEST_PARTS),$(call tests_of,$(part)))
	@scripts/run-c-tests $^
	@TFC_LATE_CPU=1 scripts/run-c-tests $(SCENARIOS:%=$(BUILD)/tests/agent/%_test)

# ---- Targets that do their own set-up ----

# Each builds in a second make, which looks for the dependencies afresh.
SUBMAKE = MAKEFLAGS= $(MAKE) --no-print-directory -s -j$(shell nproc) $(MAKEOVERRIDES)
TOOLS = $$(scripts/venv tools)/bin
PYTEST = TEST_BUILD_DIR=$(BUILD) $(TOOLS)/pytest -q -n auto --dist loadfile
C_FOLDERS := agent common examples hooks report runtime symbolize tests

.PHONY: demo test test-long test-programs lint run-linters bench bench-runtime bench-reader bench-torch bench-tensorflow \
        bench-jax bench-checkers

demo:
	@scripts/setup build demo
	@$(SUBMAKE) all
	LD_PRELOAD=$(BUILD)/libtfcagent.so $(BUILD)/examples/train --bug log0 --steps 50

test-programs: all $(HOST_PROGRAMS) $(if $(NVCC),cuda-programs)

.PHONY: cuda-double cuda-programs check-cuda gpu-kit bench-null-gpu
ifneq ($(NVCC),)
include tests/cuda/rules.mk
else
cuda-double check-cuda gpu-kit bench-null-gpu:
	$(error $@ needs the CUDA toolkit, 12.3 or later: put its nvcc on PATH)
endif

include tests/fuzz/rules.mk
check: $(if $(filter thread,$(SANITIZE)),,$(FUZZ_PROGRAMS))

SANITIZED_CHECKS = check $(if $(NVCC),check-cuda DRIVER=$(BUILD)/cuda-double)

.PHONY: check-asan check-tsan
check-asan:
	@$(SUBMAKE) BUILD=$(BUILD)/asan SANITIZE=address,undefined $(SANITIZED_CHECKS)

check-tsan:
	@$(SUBMAKE) BUILD=$(BUILD)/tsan SANITIZE=thread $(SANITIZED_CHECKS)

test:
	@scripts/setup build demo test
	@$(SUBMAKE) test-programs check
	@$(SUBMAKE) --output-sync check-asan check-tsan
	@$(PYTEST) -m 'not slow'

test-long:
	@scripts/setup build demo test long
	@$(SUBMAKE) test-programs
	@$(PYTEST) -m slow

lint:
	@scripts/setup build test lint
	@$(SUBMAKE) run-linters

# The steps that the static analyzer may take in one function. Its default, 225000, doubles the time.
ANALYZER_STEPS ?= 75000
TIDY_FLAGS = $(LANGUAGE_FLAGS) $(FEATURE_FLAGS) $(addprefix -isystem ,$(shell mpicc --showme:incdirs)) \
             -Xclang -analyzer-config -Xclang max-nodes=$(ANALYZER_STEPS)

run-linters: $(PROTO_HEADERS)
	@clang-format --dry-run --Werror \
	  $(shell find $(C_FOLDERS) -name '*.[ch]' -o -name '*.cu' -o -name '*.cuh' -o -name '*.cpp')
	@printf '%s\n' $(filter %.c,$(call sources,$(C_FOLDERS))) | xargs -P $(shell nproc) -I{} \
	  sh -c 'out=$$(clang-tidy --quiet {} -- $(TIDY_FLAGS) 2>&1) || { echo "$$out"; exit 1; }'
	@python3 scripts/check_layout.py
	@$(TOOLS)/ruff check --quiet . && $(TOOLS)/ruff format --quiet --check .
	@$(TOOLS)/mypy tests/bench examples packaging python scripts
	@MYPYPATH=tests $(TOOLS)/mypy tests/cuda/kit/pack.py

bench:
	@$(MAKE) --no-print-directory -j1 bench-runtime bench-reader bench-torch bench-tensorflow bench-jax

bench-checkers:
	@scripts/setup build test
	@$(SUBMAKE) all
	PYTHONPATH=tests TEST_BUILD_DIR=$(BUILD) $(TOOLS)/python tests/bench/checkers.py

bench-reader:
	@scripts/setup build test
	@$(SUBMAKE) test-programs
	python3 tests/bench/reader.py --build $(BUILD)

bench-runtime:
	@scripts/setup build demo test
	@$(SUBMAKE) test-programs $(BUILD)/tests/bench/scan_speed
	python3 tests/bench/runtime.py --build $(BUILD) --torch-python $$(scripts/venv torch)/bin/python

bench-torch:
	@scripts/setup build test
	@$(SUBMAKE) all
	$$(scripts/venv torch)/bin/python tests/bench/overhead.py torch --agent $(BUILD)/libtfcagent.so
	$$(scripts/venv torch)/bin/python tests/bench/overhead.py torch --agent $(BUILD)/libtfcagent.so --compiled

bench-jax:
	@scripts/setup build test
	@$(SUBMAKE) all
	$$(scripts/venv jax)/bin/python tests/bench/overhead.py jax --agent $(BUILD)/libtfcagent.so
	$$(scripts/venv jax)/bin/python tests/bench/overhead.py numpy --agent $(BUILD)/libtfcagent.so

bench-tensorflow:
	@scripts/setup build test
	@$(SUBMAKE) all
	$$(scripts/venv tensorflow)/bin/python tests/bench/overhead.py tf --agent $(BUILD)/libtfcagent.so
	$$(scripts/venv tensorflow)/bin/python tests/bench/overhead.py tf --agent $(BUILD)/libtfcagent.so --compiled
	$$(scripts/venv tensorflow)/bin/python tests/bench/graph_building.py --agent $(BUILD)/libtfcagent.so

.SECONDEXPANSION:
$(addprefix check-,$(C_TEST_PARTS)): check-%: $$(call tests_of,$$*)
	@scripts/run-c-tests $^
