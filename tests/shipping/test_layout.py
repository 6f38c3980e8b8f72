"""The check of the folder rules, which `make lint` runs, can fail."""

import sys

import pytest
from support.running import ROOT, run

SOUND_FILES = {
    "agent/trace/trace.h": "",
    "agent/events/ops.c": '#include "agent/events/plan.h"\nvoid agent_op_begin(void) {\n}',
    "agent/events/plan.h": "",
    "hooks/blas/op.h": "",
    "runtime/include/tfc.h": "",
}


@pytest.mark.parametrize(
    ("file", "text", "fault"),
    [
        ("hooks/torch/a.c", '#include "agent/trace/trace.h"', "torch/ may not include agent/trace"),
        ("hooks/torch/a.c", '#include "../../agent/trace/trace.h"', "may not include agent/trace"),
        ("hooks/torch/a.c", '#include "hooks/blas/op.h"', "may not include hooks/blas/op.h"),
        ("hooks/torch/a.c", "view->notes.classes", "the agent's notes"),
        ("agent/base/a.c", "#include <tfc.h>", "agent/ may not include runtime/include/tfc.h"),
        ("agent/a.c", "", "none of the agent's layers"),
        ("agent/base/a.c", '#include "agent/trace/trace.h"', "may not use the later layer"),
        ("agent/base/a.c", "  agent_op_begin();", "later layer of agent/events/ops.c"),
        ("agent/blame/a.c", '#include "agent/trace/trace.h"', "may do no I/O"),
        ("agent/events/plan.c", "  agent_op_begin();", "form a cycle"),
        ("common/a.c", "#include <lz4.h>", "may not depend on <lz4.h>"),
        ("common/a.h", "", "does not belong in common/"),
        ("report/a.c", "\n" * 501, "over 500 lines"),
    ],
    ids=range(13),
)
def test_a_break_is_named(tmp_path, file, text, fault):
    for name, content in (SOUND_FILES | {file: text}).items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(content)
    result = run([sys.executable, ROOT / "scripts" / "check_layout.py", tmp_path])
    assert result.returncode == 1 and result.stderr.count("\n") == 2
    assert file.rsplit(".")[0] in result.stderr and fault in result.stderr
