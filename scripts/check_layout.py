"""Checks the folder rules of docs/architecture.md: check_layout.py [ROOT]"""

import re
import sys
from collections.abc import Iterator
from graphlib import CycleError, TopologicalSorter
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
    "hooks": ("common/", "agent/api/", "hooks/kit/", "hooks/linking/"),
    "hooks/runtime": ("common/", "agent/api/", "hooks/linking/", "runtime/include/"),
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
# Each folder of agent/ may use only those before it.
LAYERS = "api base tensor trace blame explain device watch events process".split()
DOES_IO = "agent/trace/", "agent/base/journal.", "agent/base/notices.", "common/base/log."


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
        file.rsplit(".")[0]: set()
        for file in includes
        if re.match(r"common/(?!include/|filter/).*\.h", file)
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


def uses_in_agent(root: Path, includes: dict[str, list[str]]) -> dict[str, set[str]]:
    """What each file includes, and the files that define the API functions that it calls."""
    texts = {file: (root / file).read_text() for file in includes if file.startswith("agent/")}
    homes = {
        function: file
        for file, text in texts.items()
        for function in re.findall(
            r"^(?!static)\w[\w *]*\b(agent_\w+)\([^;{]*\{", text, re.MULTILINE
        )
    }
    return {
        file: {*includes[file]}
        | {homes[call] for call in re.findall(r"\b(agent_\w+)\(", text) if call in homes}
        for file, text in texts.items()
        if not file.startswith("agent/api/")
    } | {file: {*includes[file]} for file in texts if file.startswith("agent/api/")}


def check_layers(uses: dict[str, set[str]]) -> Iterator[str]:
    modules: dict[str, set[str]] = {}
    for file, others in uses.items():
        layer, module = file.split("/")[1], file.rsplit(".")[0]
        if layer not in LAYERS:
            yield f"{file}: it is in none of the agent's layers"
            continue
        later = tuple(f"agent/{name}/" for name in LAYERS[LAYERS.index(layer) + 1 :])
        for other in sorted(others):
            if other.startswith(later):
                yield f"{file}: {layer}/ may not use the later layer of {other}"
            elif layer == "blame" and other.startswith(DOES_IO):
                yield f"{file}: blame/ may do no I/O, as {other} does"
        modules.setdefault(module, set()).update(
            {other.rsplit(".")[0] for other in others} - {module}
        )
    try:
        TopologicalSorter(modules).prepare()
    except CycleError as error:
        yield f"{' <- '.join(error.args[1])}: these form a cycle"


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
                if folder == "hooks" and re.search(r"(\.|->)notes\b", file.read_text()):
                    yield f"{name}: a hook may not touch the agent's notes on a view"
            elif folder in PRODUCT and folder != "examples" and file.suffix == ".py":
                yield f"{name}: the product is C; Python is for tests, examples and packaging"
    for name, headers in includes.items():
        for header in headers:
            yield from check_include(name, header)
    yield from check_sharing(includes)
    yield from check_layers(uses_in_agent(root, includes))


def main() -> None:
    root = Path(sys.argv[1]) if len(sys.argv) > 1 else Path(__file__).parents[1]
    faults = list(check(root.resolve()))
    if faults:
        sys.exit("\n".join([*faults, "docs/architecture.md has the folder rules."]))


if __name__ == "__main__":
    main()
