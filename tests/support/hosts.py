"""The C programs that the end-to-end tests run under the agent."""

import re

from support.running import BUILD, ROOT

FAULTS = BUILD / "tests" / "hosts" / "faults"
AWKWARD = BUILD / "tests" / "hosts" / "awkward"
FAULTS_SOURCE = ROOT / "tests" / "hosts" / "faults.c"
AWKWARD_SOURCE = ROOT / "tests" / "hosts" / "awkward.c"
TOOLKIT = BUILD / "tests" / "hosts" / "toolkit"
TOOLKIT_SOURCE = ROOT / "tests" / "hosts" / "toolkit.c"


def headlines(text):
    """The first line of each finding in the agent's or the report's output."""
    return re.findall(r"^tfc: (?:rank \d+: )?(?:NaN|-?Inf) .*", text, re.MULTILINE)


def warnings(text):
    return re.findall(r"^tfc: warning: (.*)", text, re.MULTILINE)


def folder_size(folder):
    return sum(file.stat().st_size for file in folder.rglob("*") if file.is_file())


def process_folder(run_folder):
    (folder,) = [path for path in run_folder.iterdir() if path.is_dir()]
    return folder
