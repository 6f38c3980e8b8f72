"""Where the CUDA tests run: on the double, or with TEST_REAL_GPU=1 on the installed driver."""

import os

import pytest
from support.images import DATASET
from support.running import BUILD, Runner

DOUBLE = BUILD / "cuda-double"
PROGRAMS = BUILD / "tests" / "cuda"
IS_REAL = os.environ.get("TEST_REAL_GPU") == "1"
DATA = ["--data", DATASET]

needs_gpu = pytest.mark.skipif(not IS_REAL, reason="needs a real GPU: run `make gpu-kit`'s script")
needs_double = pytest.mark.skipif(IS_REAL, reason="uses the double's own controls")


NULL_GPU = BUILD / "null-gpu"
NULL_RUNTIME = NULL_GPU / "libnullcudart.so"
# A framework's own kernels do nothing there. Copies, scans and the sample kernels run.
FOR_PYTORCH = {} if IS_REAL else {"LD_PRELOAD": NULL_RUNTIME, "LD_LIBRARY_PATH": DOUBLE}


class CudaRunner(Runner):
    def with_driver(self, variables):
        if not IS_REAL:
            path = f"{DOUBLE}:{os.environ.get('LD_LIBRARY_PATH', '')}".rstrip(":")
            return {"LD_LIBRARY_PATH": path, **variables}
        return variables

    def plain(self, *command, **variables):
        return super().plain(*command, **self.with_driver(variables))

    def watch(self, *command, **variables):
        return super().watch(*command, **self.with_driver(variables))
