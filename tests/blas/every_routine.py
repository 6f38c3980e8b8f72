"""Calls each BLAS routine of one library on random shapes, with NaN wherever it must not look.

usage: every_routine.py LIBRARY BITS CBLAS_PATTERN FORTRAN_PATTERN [NUMBER]

Prints each call's name, result shape and a hash. In call NUMBER, the last element overflows.
"""

import ctypes
import itertools
import sys
import zlib

import numpy as np

library, bits, cblas_pattern, fortran_pattern = sys.argv[1:5]
faulty = int(sys.argv[5]) if len(sys.argv) > 5 else -1
ctypes.CDLL(library, ctypes.RTLD_GLOBAL)
process = ctypes.CDLL(None)
Integer = ctypes.c_int64 if bits == "64" else ctypes.c_int32
TYPES = {"s": np.float32, "d": np.float64, "c": np.complex64, "z": np.complex128}
random = np.random.default_rng(0)


class Call:
    def __init__(self, dtype, is_fortran, is_faulty):
        self.dtype, self.is_fortran, self.is_faulty = dtype, is_fortran, is_faulty
        self.row_major = not is_fortran and random.random() < 0.5
        self.beta = random.choice([0, 0.5])
        self.kept = []

    def keep(self, array):
        self.kept.append(array)
        return ctypes.c_void_p(array.ctypes.data)

    def matrix(self, rows, columns, turned=False, batch=1):
        """The logical matrices, their address, their pitch and their stride."""
        dense_rows = self.row_major != turned
        lines, length = (rows, columns) if dense_rows else (columns, rows)
        memory = np.full((batch, lines + 1, length + 3), np.nan, self.dtype)
        view = memory[:, :lines, :length]
        view[...] = random.random(view.shape)
        logical = view if dense_rows else view.transpose(0, 2, 1)
        return logical, self.keep(memory), length + 3, memory[0].size

    def vector(self, length):
        step = int(random.choice([1, 2, -2]))
        memory = np.full((length - 1) * abs(step) + 1, np.nan, self.dtype)
        memory[::step] = random.random(length)
        return memory[::step], self.keep(memory), step

    def plant(self, *operands):
        for operand in operands if self.is_faulty else ():
            operand[(-1,) * operand.ndim] = np.finfo(self.dtype).max ** 0.75

    def result(self, view):
        if not self.beta:
            view[...] = np.nan
        return view

    def gemm(self, batch=1):
        m, n, k = (int(size) for size in random.integers(2, 6, 3))
        turn_a, turn_b = (bool(turn) for turn in random.integers(0, 2, 2))
        a, b = self.matrix(m, k, turn_a, batch), self.matrix(k, n, turn_b, batch)
        c = self.matrix(m, n, False, batch)
        self.plant(a[0], b[0])
        end = 4 if batch > 1 else 3
        arguments = ["NT"[turn_a], "NT"[turn_b], m, n, k, 1.0, *a[1:end], *b[1:end]]
        return [*arguments, self.beta, *c[1:end]], self.result(c[0] if batch > 1 else c[0][0])

    def gemm_batch_strided(self):
        arguments, result = self.gemm(3)
        return [*arguments, 3], result

    def gemm_batch(self):
        is_faulty, self.is_faulty = self.is_faulty, False
        first, _ = self.gemm()
        self.is_faulty = is_faulty
        second, result = self.gemm()
        return [*map(list, zip(first, second, strict=True)), 2, [1, 1]], result

    def gemv(self):
        m, n = (int(size) for size in random.integers(2, 6, 2))
        turned = random.random() < 0.5
        a, x, y = self.matrix(m, n, turned), self.vector(n), self.vector(m)
        self.plant(a[0], x[0])
        sizes = (n, m) if turned else (m, n)
        return ["NT"[turned], *sizes, 1.0, *a[1:3], *x[1:], self.beta, *y[1:]], self.result(y[0])

    def syrk(self):
        n, k = (int(size) for size in random.integers(2, 6, 2))
        turned, lower = (bool(choice) for choice in random.integers(0, 2, 2))
        a, c = self.matrix(n, k, turned), self.matrix(n, n)
        c[0][0][np.triu_indices(n, 1) if lower else np.tril_indices(n, -1)] = np.nan
        self.plant(a[0])
        arguments = ["UL"[lower], "NT"[turned], n, k, 1.0, *a[1:3], self.beta, *c[1:3]]
        return arguments, self.result(c[0][0])

    def encode(self, value):
        items = value if isinstance(value, list) else [value]
        by_value = not self.is_fortran and not isinstance(value, list)
        if isinstance(items[0], ctypes.c_void_p):
            return self.keep(np.array([p.value for p in items])) if items is value else value
        if isinstance(items[0], str):
            codes = [{"N": 111, "T": 112, "U": 121, "L": 122}[item] for item in items]
            if self.is_fortran:
                return self.keep(np.array([ord(item.lower()) for item in items], np.uint8))
            return codes[0] if by_value else self.keep(np.array(codes, np.int32))
        if isinstance(items[0], int):
            return Integer(value) if by_value else self.keep(np.array(items, Integer))
        if by_value and self.dtype in (np.float32, np.float64):
            return (ctypes.c_float if self.dtype == np.float32 else ctypes.c_double)(value)
        return self.keep(np.array(items, self.dtype))


routines = ["gemm", "gemv", "syrk", "gemm_batch", "gemm_batch_strided"]
if "scipy" in library:
    routines.remove("gemm_batch")  # it crashes on these small matrices with no agent too
number = 0
for _, routine, letter, is_fortran in itertools.product(range(3), routines, TYPES, (False, True)):
    pattern = fortran_pattern if is_fortran else cblas_pattern
    function = getattr(process, pattern.replace("*", letter + routine), None)
    if not function:
        continue
    call = Call(TYPES[letter], is_fortran, number == faulty)
    arguments, result = getattr(call, routine)()
    layout = [] if is_fortran else [101 if call.row_major else 102]
    function(*layout, *map(call.encode, arguments), 1, 1)  # the call
    name = ("" if is_fortran else "cblas_") + letter + routine
    print(name, *result.shape, zlib.crc32(result.tobytes()))
    number += 1
