"""Has the Makefile build tfc and the agent, and puts them in the wheel as bin/ and lib/."""

import os
import shutil
import subprocess
import sys
import sysconfig
import tempfile
from pathlib import Path
from typing import Any

from hatchling.builders.hooks.plugin.interface import BuildHookInterface


class MakeHook(BuildHookInterface):  # type: ignore[misc]
    def initialize(self, version: str, build_data: dict[str, Any]) -> None:
        if sys.platform != "linux":
            sys.exit("tfc runs only on Linux.")
        if not shutil.which("make") or not shutil.which(os.environ.get("CC", "cc").split()[0]):
            sys.exit("tfc is built from source: run `apt-get install gcc libc6-dev make`.")
        self.scratch = tempfile.TemporaryDirectory(prefix="tfc-wheel-")
        prefix = Path(self.scratch.name) / "prefix"
        jobs = len(os.sched_getaffinity(0))
        settings = [f"BUILD={self.scratch.name}/build", f"PREFIX={prefix}", "DESTDIR="]
        if subprocess.call(["make", "-s", f"-j{jobs}", "install-tool", *settings], cwd=self.root):
            sys.exit("tfc did not build; the lines above say why.")
        build_data["shared_scripts"][str(prefix / "bin" / "tfc")] = "tfc"
        for file in *prefix.glob("lib/*"), *prefix.glob("share/**/*"):
            if file.is_file():
                build_data["shared_data"][str(file)] = str(file.relative_to(prefix))
        build_data["pure_python"] = False
        build_data["tag"] = "py3-none-" + sysconfig.get_platform().replace("-", "_")

    def finalize(self, version: str, build_data: dict[str, Any], artifact_path: str) -> None:
        self.scratch.cleanup()
