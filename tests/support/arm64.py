"""Debian's Python for aarch64 with PyPI's PyTorch, to run under QEMU."""

import os
import subprocess
import sys
from functools import cache
from pathlib import Path

PACKAGES = "python3-minimal libpython3-stdlib libstdc++6 liblz4-dev libunwind-dev".split()
# The last release whose aarch64 wheel needs no CUDA libraries.
TORCH = "torch==2.9.1", "numpy==2.2.6"
# Listed here because pip would choose the dependencies of this machine's architecture.
NEEDS = "filelock fsspec jinja2 markupsafe mpmath==1.3.0 networkx sympy typing-extensions".split()


def unpack_debian(root):
    apt = root / "apt"
    for folder in "lists/partial", "archives/partial":
        (apt / folder).mkdir(parents=True, exist_ok=True)
    (apt / "status").touch()
    settings = "APT::Architecture=arm64", "APT::Architectures=arm64", "Debug::NoLocking=1"
    settings += f"Dir::State={apt}", f"Dir::State::status={apt}/status", f"Dir::Cache={apt}"
    command = ["apt-get", "-qq", *(f"-o{setting}" for setting in settings)]
    subprocess.run([*command, "update"])
    subprocess.run([*command, "install", "-dy", "--no-install-recommends", *PACKAGES], check=True)
    for package in apt.glob("archives/*.deb"):
        subprocess.run(["dpkg", "-x", package, root], check=True)


@cache
def arm64_root():
    root = Path(os.environ.get("XDG_CACHE_HOME", Path.home() / ".cache"), "tfc", "arm64")
    if not (root / "ready").exists():
        unpack_debian(root)
        version = (root / "usr/bin/python3").readlink().name.removeprefix("python")
        target = f"--target={root}/usr/lib/python3/dist-packages", f"--python-version={version}"
        platforms = (f"--platform=manylinux{tag}_aarch64" for tag in ("_2_28", "_2_17"))
        pip = sys.executable, "-m", "pip", "install", "-q", "--only-binary=:all:", "--no-deps"
        subprocess.run([*pip, *target, *platforms, *TORCH, *NEEDS], check=True)
        (root / "ready").touch()
    return root
