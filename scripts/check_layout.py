"""Checks the folder rules of docs/architecture.md: check_layout.py [ROOT]"""

import re
import sys
from collections.abc import Iterator
from pathlib import Path

MOST_LINES = 500
C_SUFFIXES = {".c", ".h", ".cu", ".cuh"}
PUBLIC_HEADERS = "runtime/include/", "common/include/"

# The starts of the paths that each folder may include, besides its own.
MAY_USE = {
    "runtime": (),
    "common": (),
    "symbolize": ("common/",),
    "agent": ("common/", "symbolize/capture", "symbolize/child", "symbolize/jit"),
    "hooks": ("common/", "agent/events.h", "hooks/kit/", "hooks/linking/"),
    "hooks/runtime": ("common/", "agent/events.h", "hooks/linking/", "runtime/include/"),
    "report": ("common/", "symbolize/", "runtime/io/"),
    "examples": PUBLIC_HEADERS,
}
PRODUCT = sorted({folder.split("/")[0] for folder in MAY_USE})
# What is linked into a host may include these libraries' headers only where the second says.
LIBRARIES = {
    r"lz4": "agent/trace/",
    r"libunwind": "symbolize/",
    r"elfutils/|dwarf|gelf|libelf": "symbolize/resolver/",
    r"cuda\.h|cublas|cupti|nvtx": "/cuda/",
    r"Python|cblas|jansson|protobuf-c|png|zlib|zip|hdf5|histedit": "nowhere",
}
IN_THE_HOST = "agent/", "hooks/", "common/", "symbolize/"


def includes_of(root: Path, file: Path) -> list[str]:
    """Each as a path from the root, or as written if it is a system header."""
    names = re.findall(r'^\s*#\s*include\s*["<]([^">]+)', file.read_text(), re.MULTILINE)
    places = "", *PUBLIC_HEADERS, f"{file.parent.relative_to(root)}/"
    return [
        next(
            (
                str((root / at / name).resolve().relative_to(root))
                for at in places
                if (root / at / name).exists()
            ),
            name,
        )
        for name in names
    ]


def check_include(file: str, header: str) -> Iterator[str]:
    top, second = file.split("/")[:2]
    own = f"hooks/{second}" if top == "hooks" else top
    if header.split("/")[0] in (*PRODUCT, "tests"):
        if not header.startswith((f"{own}/", *MAY_USE.get(own, MAY_USE[top]))):
            yield f"{file}: {own}/ may not include {header}"
    elif file.startswith(IN_THE_HOST):
        for pattern, place in LIBRARIES.items():
            if re.match(pattern, header) and place not in file:
                yield f"{file}: the agent may not depend on <{header}> here"


def check_sharing(includes: dict[str, list[str]]) -> Iterator[str]:
    """Each module of common/ is needed by two folders, directly or through another module."""
    users: dict[str, set[str]] = {
        file.rsplit(".")[0]: set() for file in includes if re.match(r"common/(?!include/|filter/).*\.h", file)
    }
    for folder in set(PRODUCT) - {"common"}:
        pending = [file for file in includes if file.startswith(f"{folder}/")]
        seen = set(pending)
        while pending:
            for header in includes.get(pending.pop(), []):
                stem = header.rsplit(".")[0]
                if header.startswith("common/") and header not in seen:
                    users.get(stem, set()).add(folder)
                    seen.add(header)
                    pending += [header, f"{stem}.c"]
    for module, folders in users.items():
        if len(folders) < 2:
            yield f"{module}.h: only {sorted(folders)} use it, so it does not belong in common/"


def check(root: Path) -> Iterator[str]:
    includes = {}
    for folder in *PRODUCT, "tests", "packaging", "scripts":
        for file in sorted((root / folder).rglob("*")):
            name = str(file.relative_to(root))
            if (
                file.suffix in {*C_SUFFIXES, ".py", ".js"}
                and file.read_text().count("\n") > MOST_LINES
            ):
                yield f"{name}: it has over {MOST_LINES} lines; split it by its jobs"
            if folder in PRODUCT and file.suffix in C_SUFFIXES:
                includes[name] = includes_of(root, file)
            elif folder in PRODUCT and folder != "examples" and file.suffix == ".py":
                yield f"{name}: the product is C; Python is for tests, examples and packaging"
    for name, headers in includes.items():
        for header in headers:
            yield from check_include(name, header)
    yield from check_sharing(includes)


def main() -> None:
    root = Path(sys.argv[1]) if len(sys.argv) > 1 else Path(__file__).parents[1]
    faults = list(check(root.resolve()))
    if faults:
        sys.exit("\n".join([*faults, "docs/architecture.md has the folder rules."]))


if __name__ == "__main__":
    main()
