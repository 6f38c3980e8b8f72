"""The check of the folder rules, which `make lint` runs, can fail."""

import sys

import pytest
from support.running import ROOT, run


@pytest.mark.parametrize(
    ("file", "text", "fault"),
    [
        ("hooks/torch/a.c", '#include "agent/life.h"', "hooks/torch/ may not include agent/life.h"),
        ("hooks/torch/a.c", '#include "../../agent/life.h"', "may not include agent/life.h"),
        ("hooks/torch/a.c", '#include "hooks/blas/op.h"', "may not include hooks/blas/op.h"),
        ("agent/a.c", "#include <tfc.h>", "agent/ may not include runtime/include/tfc.h"),
        ("common/a.c", "#include <lz4.h>", "may not depend on <lz4.h>"),
        ("common/a.h", "", "does not belong in common/"),
        ("report/a.c", "\n" * 501, "over 500 lines"),
    ],
    ids=range(7),
)
def test_a_break_is_named(tmp_path, file, text, fault):
    for name in "agent/life.h", "hooks/blas/op.h", "runtime/include/tfc.h", file:
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(text if name == file else "")
    result = run([sys.executable, ROOT / "scripts" / "check_layout.py", tmp_path])
    assert result.returncode == 1 and result.stderr.count("\n") == 2
    assert result.stderr.startswith(file) and fault in result.stderr
