"""For on_cuda.py. Triton reads a kernel's source, and finds its names among the module's."""

import triton
import triton.language as tl


@triton.jit
def reciprocal_of(source, target, count: tl.constexpr):
    offsets = tl.arange(0, count)
    tl.store(target + offsets, 1 / tl.load(source + offsets))
