"""The runtime's toolkit on tensors that live on a GPU."""

import re

from support.cuda import DATA
from support.hosts import TOOLKIT
from support.running import TRAIN


def test_checks_and_printing_say_what_they_say_on_the_cpu(gpu):
    for mode in "checks", "healthy":
        on_cpu, on_gpu = (gpu.plain(TOOLKIT, mode, "", *device) for device in ([], ["cuda"]))
        assert on_gpu.stdout == on_cpu.stdout
        assert re.findall(r"\] (.*)", on_gpu.stderr) == re.findall(r"\] (.*)", on_cpu.stderr)
    assert gpu.watch(TOOLKIT, "checks", "", "cuda").finding["reached"] == "check"


def test_a_run_resumes_bit_for_bit(gpu):
    train = [TRAIN, *DATA, "--device", "cuda", "--batch", 8]
    gpu.plain(*train, "--steps", 4, "--save", "whole")
    gpu.plain(*train, "--steps", 2, "--save", "parts")
    gpu.plain(*train, "--steps", 4, "--resume", "parts", "--save", "parts", "--logdir", "logs")
    assert (gpu.scratch / "parts").read_bytes() == (gpu.scratch / "whole").read_bytes()
