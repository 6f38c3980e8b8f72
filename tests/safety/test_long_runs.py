"""What grows with a run is bounded: names, call stacks, and the folders of its helpers."""

import pytest
from support.hosts import folder_size
from support.running import python_with

FAULT = """
weight = torch.zeros(1, requires_grad=True)
weight.log().sum().backward()
"""
NAME_FOR_EACH_STEP = """import torch
for step in range(120_000):
    with torch.profiler.record_function(f"step {step}" if step % 2 else f"{step:x}" * 40):
        pass
"""
RECURSION = """import torch
def tree(x, depth):
    if not depth:
        return x.neg()
    left = tree(x, depth - 1)
    return left + tree(x, depth - 1)
tree(torch.ones(1), 16)
"""
EPOCHS = """import torch
class Rows(torch.utils.data.Dataset):
    epoch = 0
    def __len__(self):
        return 2
    def __getitem__(self, index):
        return torch.full([1], -1.0 if self.epoch == 3 else 1.0).log()
rows, weight = Rows(), torch.ones(1, requires_grad=True)
for rows.epoch in range(20):
    for batch in torch.utils.data.DataLoader(rows, num_workers=2):
        (weight * batch).sum().backward()
"""
KILLED_HELPERS = """import os, torch
torch.ones(1).exp().exp().exp()
for _ in range(40):
    if not os.fork():
        torch.ones(1)
        os.kill(os.getpid(), 9)
    os.wait()
print(len(os.listdir(os.environ["TFC_DIR"])))
"""

pytestmark = pytest.mark.slow


def folders(watched):
    return [path for path in watched.folder.iterdir() if path.is_dir()]


@pytest.mark.parametrize("script", [NAME_FOR_EACH_STEP, RECURSION], ids=["names", "recursion"])
def test_a_late_finding_has_its_op_and_line(runner, script):
    (runner.scratch / "job.py").write_text(script + FAULT)
    finding = runner.watch(python_with("torch"), "job.py").finding
    assert (finding["op"], finding["source"]["line"]) == ("aten::log", script.count("\n") + 3)


@pytest.mark.parametrize("limit", [{"TFC_KEEP_PROCESSES": 4}, {"TFC_KEEP_SIZE": "60KB"}], ids=str)
def test_old_workers_go_and_the_guilty_one_stays(runner, limit):
    watched = runner.watch(python_with("torch"), "-c", EPOCHS, **limit)
    report = watched.report
    assert len(folders(watched)) <= 8 and folder_size(watched.folder) < 200_000
    assert (report["pruned_processes"] + len(folders(watched)), report["doubt"]) == (41, None)
    assert (watched.finding["op"], watched.finding["source"]["line"]) == ("aten::log", 7)


def test_helpers_that_are_killed_are_pruned_while_the_job_runs(runner):
    watched = runner.watch(python_with("torch"), "-c", KILLED_HELPERS, TFC_KEEP_PROCESSES=2)
    assert int(watched.stdout) < 20
