"""Packs what the CUDA tests and benchmarks need into one folder: pack.py BUILD KIT"""

import re
import shutil
import subprocess
import sys
import tarfile
from pathlib import Path

from support.images import write_first_images

ROOT = Path(__file__).resolve().parents[3]
MOST_BYTES = 50_000_000
PROGRAMS = """libtfcagent.so libtfc.so tfc examples/train examples/transformer cuda-double/*
    tests/hosts/faults tests/hosts/toolkit
    tests/runtime/*_test tests/cuda/*_test tests/cuda/scan_speed tests/cuda/tfc
    tests/cuda/chevrons-* tests/cuda/hosts/* tests/cuda/plugins/*"""
SOURCES = """pyproject.toml tests/conftest.py tests/support/*.py tests/corpus/torch_*
    tests/corpus/cases.tsv tests/cuda/*.py tests/cuda/hosts/* tests/cuda/kit/*.cu
    tests/torch/cases/*.py tests/jax/cases/*.py tests/bench/*.py"""
# These are pure Python, so that the host's own can run them.
PACKAGES = ["pytest", "pytest-xdist"]
FOR_OLD_PYTHONS = ["exceptiongroup", "tomli==2.0.2"]
HOSTS_OWN = re.compile(r"lib(c|m|dl|pthread|rt|gcc_s|stdc\+\+|tfc|cuda\w*|cublas\w*)\.so|ld-linux")


def copy(patterns: str, source: Path, target: Path) -> list[Path]:
    paths = [path for pattern in patterns.split() for path in source.glob(pattern)]
    for path in paths:
        copied = target / path.relative_to(source)
        copied.parent.mkdir(parents=True, exist_ok=True)
        shutil.copy(path, copied, follow_symlinks=False)
    return paths


def pack_libraries(programs: list[Path], archive: Path) -> None:
    listing = subprocess.check_output(["ldd", *programs], text=True)
    needed = dict(re.findall(r"^\t(\S+) => (/\S+)", listing, re.MULTILINE))
    installed = subprocess.check_output(["/sbin/ldconfig", "-p"], text=True)
    for loaded_late in "libunwind.so.8", "liblz4.so.1":
        needed[loaded_late] = re.findall(rf"{loaded_late} .* => (\S+)", installed)[0]
    with tarfile.open(archive, "w:gz", compresslevel=6, dereference=True) as libraries:
        for name, path in sorted(needed.items()):
            if not HOSTS_OWN.match(name):
                libraries.add(path, name)


def shrink_programs(folder: Path) -> None:
    for path in folder.rglob("*"):
        if path.is_file() and not path.is_symlink() and path.read_bytes().startswith(b"\x7fELF"):
            # Each of the C tests here holds a copy of the agent, and none needs source lines.
            is_c_test = path.match("tests/cuda/*_test") or path.name == "scan_speed"
            option = "--strip-debug" if is_c_test else "--compress-debug-sections"
            subprocess.run(["objcopy", option, path], check=True)


def pack_python(folder: Path) -> None:
    pins = (ROOT / "tests/requirements/tools.txt").read_text().split()
    wanted = [pin for pin in pins if pin.split("==")[0] in PACKAGES] + FOR_OLD_PYTHONS
    tools = subprocess.check_output([ROOT / "scripts/venv", "tools"], text=True).strip()
    print("Installing from PyPI into the kit:", *wanted, file=sys.stderr)
    options = ["--quiet", "--disable-pip-version-check", "--no-compile", "--target", str(folder)]
    subprocess.run([f"{tools}/bin/pip", "install", *options, *wanted], check=True)


def main(build: Path, kit: Path) -> None:
    shutil.rmtree(kit, ignore_errors=True)
    programs = copy(PROGRAMS, build, kit / "build")
    copy("tests/cuda/samples.ptx", build, kit / "build")
    shrink_programs(kit / "build")
    copy(SOURCES, ROOT, kit)
    shutil.copy(ROOT / "tests/cuda/kit/run", kit)
    pack_libraries(programs, kit / "libraries.tar.gz")
    write_first_images(kit / "data", 8000, 1000)
    pack_python(kit / "python")
    size = sum(path.lstat().st_size for path in kit.rglob("*"))
    print(f"{kit} holds {size / 1e6:.0f} MB. Copy it to a host with a GPU, and run ./run in it.")
    if size > MOST_BYTES:
        sys.exit("That is over the limit of 50 MB.")


if __name__ == "__main__":
    main(*map(Path, sys.argv[1:]))
