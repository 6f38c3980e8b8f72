"""lz4.frame.decompress through liblz4, for a Python that lacks the package."""

import ctypes

LZ4F_VERSION = 100
MOST_BYTES = 1 << 21


def decompress(data, return_bytes_read):
    assert return_bytes_read
    library, context = ctypes.CDLL("liblz4.so.1"), ctypes.c_void_p()
    library.LZ4F_createDecompressionContext(ctypes.byref(context), LZ4F_VERSION)
    content = ctypes.create_string_buffer(MOST_BYTES)
    written, read = ctypes.c_size_t(MOST_BYTES), ctypes.c_size_t(len(data))
    left = library.LZ4F_decompress(
        context, content, ctypes.byref(written), data, ctypes.byref(read), None
    )
    library.LZ4F_freeDecompressionContext(context)
    assert left == 0, "not a whole frame"
    return content.raw[: written.value], read.value
