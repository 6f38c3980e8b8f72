"""Small parts of Fashion-MNIST (Zalando Research, MIT licence)."""

import gzip
import os
import struct
from pathlib import Path

DATASET = Path(os.environ.get("TEST_DATA", "/usr/share/datasets/fashion-mnist"))


def write_first_images(folder: Path, training: int, testing: int) -> Path:
    folder.mkdir(exist_ok=True)
    for path in DATASET.glob("*.gz"):
        data = gzip.decompress(path.read_bytes())
        start, count = 4 + 4 * data[3], training if path.name.startswith("train") else testing
        item_bytes = (len(data) - start) // struct.unpack_from(">I", data, 4)[0]
        kept = data[:4] + struct.pack(">I", count) + data[8 : start + count * item_bytes]
        (folder / path.name).write_bytes(gzip.compress(kept, 6))
    return folder
