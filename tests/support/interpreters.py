"""Finds the Python releases that the hooks support."""

import os
import shutil
import subprocess
from functools import cache
from pathlib import Path

import pytest

VERSIONS = ["3.10", "3.11", "3.12", "3.13", "3.14", "3.13t", "3.14t"]


@cache
def interpreter(version):
    """From pyenv, PATH or else conda-forge. Skips the test if there is none to be had."""
    name = f"python{version}"
    pyenv = Path(os.environ.get("PYENV_ROOT", Path.home() / ".pyenv"))
    cached = Path(os.environ.get("XDG_CACHE_HOME", Path.home() / ".cache"), "tfc", name)
    candidates = *pyenv.glob(f"versions/{version}.*/bin/{name}"), name, cached / "bin" / name
    for path in filter(None, map(shutil.which, candidates)):
        if subprocess.run([path, "-c", "import ctypes, venv"], capture_output=True).returncode == 0:
            return path
    if not shutil.which("micromamba"):
        pytest.skip(f"needs {name}, or micromamba to install it")
    package = f"python-freethreading={version[:-1]}" if "t" in version else f"python={version}"
    create = "micromamba", "create", "-qy", "-p", cached, "-c", "conda-forge", package
    subprocess.run(create, check=True)
    return str(cached / "bin" / name)
