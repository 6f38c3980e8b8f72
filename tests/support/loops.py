"""The same planted training loops on each host."""

import json

from support.running import BUILD, ROOT, python_with, tfc

HOSTS = "c", "torch", "tensorflow"


def loop_source(host):
    if host == "c":
        return ROOT / "tests" / "hosts" / "loops.c"
    return ROOT / "tests" / "profile" / "cases" / f"{host}_loops.py"


def loop(host, case, steps):
    if host == "c":
        return BUILD / "tests" / "hosts" / "loops", case, steps
    return python_with(host), loop_source(host), case, steps


def read_profile(folder, *flags):
    result = tfc("profile", "--json", folder, *flags)
    assert result.returncode == 0, result.stderr
    return json.loads(result.stdout)
