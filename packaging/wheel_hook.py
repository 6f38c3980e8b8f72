"""Puts tfc and the agent in the wheel, as bin/ and lib/ of the environment.

`make wheel` names a tree that it has built in WHEEL_TREE. For pip, the Makefile builds one here.
"""

import os
import platform
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import Any

from hatchling.builders.hooks.plugin.interface import BuildHookInterface


class MakeHook(BuildHookInterface):  # type: ignore[misc]
    def build_tree(self) -> Path:
        if sys.platform != "linux":
            sys.exit("tfc runs only on Linux.")
        if not shutil.which("make") or not shutil.which(os.environ.get("CC", "cc").split()[0]):
            sys.exit("tfc is built from source: run `apt-get install gcc libc6-dev make`.")
        self.scratch = tempfile.TemporaryDirectory(prefix="tfc-wheel-")
        tree = Path(self.scratch.name) / "tree"
        jobs = len(os.sched_getaffinity(0))
        settings = [f"BUILD={self.scratch.name}/build", f"PREFIX={tree}", "DESTDIR="]
        if subprocess.call(["make", "-s", f"-j{jobs}", "install-tool", *settings], cwd=self.root):
            sys.exit("tfc did not build; the lines above say why.")
        return tree

    def initialize(self, version: str, build_data: dict[str, Any]) -> None:
        portable = os.environ.get("WHEEL_TREE")
        tree = Path(portable) if portable else self.build_tree()
        for file in tree.rglob("*"):
            if file.is_file():
                build_data["shared_data"][str(file)] = str(file.relative_to(tree))
        build_data["pure_python"] = False
        system = "manylinux_2_28" if portable else "linux"
        build_data["tag"] = f"py3-none-{system}_{platform.machine()}"
