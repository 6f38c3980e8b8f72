"""Turns the repository's fixtures into first inputs for two targets: seeds.py CORPUS"""

import sys
from pathlib import Path

import lz4.frame

TESTS = Path(__file__).resolve().parents[1]
# These follow targets/trace.c.
PART_MARK, VERBS, SECOND_PROCESS = b"\xfe\xfe##", 12, 8
RAW_FILES = {"live": 4, "finding-1/output.npy": 5, "watch/21-0.npy": 6}
MOST_BYTES = 6000


def parts_of(process):
    for file in sorted(process.glob("*.lz4")):
        data = file.read_bytes()
        while data:
            chunk, used = lz4.frame.decompress(data, return_bytes_read=True)
            data = data[used:]
            if len(chunk) < MOST_BYTES:
                # Reading libc's debug information would take most of each run.
                yield chunk[6], chunk[24:].replace(b"libc.so", b"none.so")
    for name, number in RAW_FILES.items():
        if (process / name).exists():
            yield number, (process / name).read_bytes()[:MOST_BYTES]


def write(folder, name, content):
    folder.mkdir(parents=True, exist_ok=True)
    (folder / name).write_bytes(content)


def main(corpus):
    for process in TESTS.glob("trace/fixtures/*/*@*"):
        parts = list(parts_of(process))
        both = parts + [(SECOND_PROCESS, part) for number, part in parts if number == 0]
        for verb in range(VERBS):
            for chosen in parts, both:
                body = b"".join(PART_MARK + bytes([number]) + part for number, part in chosen)
                name = f"{process.parent.name}-{verb}-{len(chosen)}"
                write(corpus / "trace", name, bytes([verb]) + body[: 2 * MOST_BYTES])
    for file in TESTS.glob("toolkit/fixtures/*.safetensors"):
        data = file.read_bytes()
        end = 8 + int.from_bytes(data[:8], "little")
        write(corpus / "checkpoint", file.name, data)
        for padding in range(6):
            header = data[8:end].rstrip() + b" " * padding + b"\n"
            write(corpus / "checkpoint", f"{file.stem}-{padding}", header + data[end:])


if __name__ == "__main__":
    main(Path(sys.argv[1]))
