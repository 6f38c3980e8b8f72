# The double, and the programs that test the CUDA code on it or on a GPU. The Makefile includes this.

DOUBLE := $(BUILD)/cuda-double
DOUBLE_LIBRARIES := $(addprefix $(DOUBLE)/,libcuda.so.1 libcublas.so.13 libcublasLt.so.13 \
                      libcupti.so.13)
HOST_KERNELS := $(patsubst %.cu,$(BUILD)/obj/%.host.o,$(filter %.cu,$(call sources,agent runtime)) \
                  tests/cuda/samples.cu)
LINK_DOUBLE = $(LINK) -shared -Wl,-soname,$(@F),-Bsymbolic,-z,defs,-z,nodelete,-rpath,'$$ORIGIN' $^

$(BUILD)/obj/%.host.o: %.cu
	@mkdir -p $(@D)
	$(CXX) -std=c++17 -O2 -g -fPIC -fvisibility=hidden -fno-exceptions -fno-strict-aliasing \
	  -ffp-contract=off -Wall -Wextra -Wno-unknown-pragmas $(if $(WERROR),-Werror) -I. \
	  -Iruntime/include -include tests/cuda/double/simt.h -MMD -MP -xc++ -c $< -o $@

$(DOUBLE)/libcuda.so.1: $(call objects,$(wildcard tests/cuda/double/*.c)) $(HOST_KERNELS)
	@mkdir -p $(@D)
	$(LINK_DOUBLE) -lm -ldl -o $@

$(DOUBLE)/libcublas.so.13 $(DOUBLE)/libcublasLt.so.13: \
    $(BUILD)/obj/tests/cuda/double/libraries/cublas.o $(DOUBLE)/libcuda.so.1
	$(LINK_DOUBLE) -Wl,--no-as-needed -lopenblas -ldl -o $@

$(DOUBLE)/libcupti.so.13: $(BUILD)/obj/tests/cuda/double/libraries/cupti.o $(DOUBLE)/libcuda.so.1
	$(LINK_DOUBLE) -o $@

NULL_GPU := $(addprefix $(BUILD)/null-gpu/,libnullcudart.so libcuda.so.1)

$(BUILD)/null-gpu/libnullcudart.so: \
    $(call objects,tests/cuda/null/runtime.c tests/cuda/null/blas.c tests/cuda/samples.cu)
	@mkdir -p $(@D)
	$(LINK_DOUBLE) -ldl -o $@

$(BUILD)/null-gpu/libcuda.so.1: $(BUILD)/obj/tests/cuda/null/driver.o
	@mkdir -p $(@D)
	$(LINK_DOUBLE) -o $@

# These link the double's sonames and get no path to it, so they take whichever driver is at hand.
CUDA_HOSTS := $(patsubst %.c,$(BUILD)/%,$(wildcard tests/cuda/hosts/*.c))
CUDA_PLUGINS := $(patsubst %.c,$(BUILD)/%.so,$(wildcard tests/cuda/plugins/*.c))
CUDA_SUPPORT := $(call objects,tests/cuda/gpu.c tests/cuda/samples.cu)
USE_DRIVER = -Wl,--as-needed $(filter-out %cupti.so.13,$(DOUBLE_LIBRARIES)) -ldl -lm

$(CUDA_HOSTS): $(BUILD)/%: $(BUILD)/obj/%.o $(CUDA_SUPPORT) $(BUILD)/libtfc.so $(DOUBLE_LIBRARIES)
	@mkdir -p $(@D)
	$(LINK) $(filter %.o,$^) $(USE_DRIVER) $(call USE_RUNTIME,../../..) -o $@

$(CUDA_PLUGINS): $(BUILD)/%.so: $(BUILD)/obj/%.o $(DOUBLE_LIBRARIES)
	@mkdir -p $(@D)
	$(LINK) -shared $< $(USE_DRIVER) -o $@

# The scenarios of tests/agent, with their tensors on a device.
CUDA_SCENARIOS := $(SCENARIOS:%=$(BUILD)/tests/cuda/%_test)

$(CUDA_SCENARIOS): $(BUILD)/tests/cuda/%: $(BUILD)/obj/tests/agent/%.o $(call support_of,agent) \
                   $(BUILD)/obj/tests/cuda/placement.o $(CUDA_SUPPORT) $(AGENT_OBJECTS) \
                   $(COMMON_OBJECTS) $(filter-out %/main.o,$(REPORT_OBJECTS)) $(DOUBLE_LIBRARIES) \
                   $(BUILD)/tfc
	@mkdir -p $(@D) && ln -sf ../../tfc $(@D)/tfc
	$(LINK) $(filter %.o,$^) $(USE_DRIVER) -lcmocka $(TOOL_LIBRARIES) -o $@

CUDA_SCANNERS := $(addprefix $(BUILD)/tests/cuda/,scan_test scan_speed)

$(CUDA_SCANNERS): $(BUILD)/%: $(BUILD)/obj/%.o $(CUDA_SUPPORT) $(AGENT_OBJECTS) $(COMMON_OBJECTS) \
                  $(DOUBLE_LIBRARIES)
	@mkdir -p $(@D)
	$(LINK) $(filter %.o,$^) $(USE_DRIVER) -lcmocka -llz4 -o $@

$(BUILD)/tests/cuda/chevrons-%: tests/cuda/kit/chevrons.cu
	@mkdir -p $(@D)
	$(NVCC) -g -O2 -arch=compute_75 -cudart=$* $< -o $@

$(BUILD)/tests/cuda/samples.ptx: $(BUILD)/obj/tests/cuda/samples.ptx
	@mkdir -p $(@D)
	cp $< $@

cuda-double: $(DOUBLE_LIBRARIES)

cuda-programs: $(CUDA_HOSTS) $(CUDA_PLUGINS) $(CUDA_SCENARIOS) $(CUDA_SCANNERS) $(NULL_GPU) \
               $(BUILD)/tests/cuda/samples.ptx $(call tests_of,runtime)

# The double's fibers defeat sanitizers, so a sanitized build names a plain one in DRIVER. It never
# frees a handle, so leaks are not looked for.
DRIVER ?= $(DOUBLE)
check-cuda: $(CUDA_SCENARIOS) $(BUILD)/tests/cuda/scan_test $(BUILD)/tests/runtime/ops_test
	@TEST_DEVICE=cuda LD_LIBRARY_PATH=$(abspath $(DRIVER)) ASAN_OPTIONS=detect_leaks=0 \
	  scripts/run-c-tests $^

gpu-kit:
	@scripts/setup build demo test
	@$(SUBMAKE) test-programs $(addprefix $(BUILD)/tests/cuda/chevrons-,static shared)
	PYTHONPATH=tests python3 tests/cuda/kit/pack.py $(BUILD) $(BUILD)/gpu-kit

bench-null-gpu:
	@scripts/setup build test
	@$(SUBMAKE) all $(NULL_GPU)
	@$$(scripts/venv torch)/bin/python tests/bench/null_gpu.py --build $(BUILD)
