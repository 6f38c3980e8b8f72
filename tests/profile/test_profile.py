"""tfc profile. The planted delays are many times the work, so no verdict depends on the machine."""

import subprocess
import time

import pytest
from support.loops import HOSTS, loop, loop_source, read_profile
from support.running import AGENT, TRAIN, environment, marked_line, tfc
from support.trace_reader import read_events, read_ops, read_steps


def line_of(host, mark):
    return marked_line(loop_source(host), f"/* {mark} */" if host == "c" else f"# {mark}")


@pytest.mark.parametrize(
    "host, case, mark",
    [*((host, "slow_input", "input") for host in HOSTS), ("torch", "slow_generator", "generated")],
)
def test_a_slow_input_pipeline(runner, host, case, mark):
    folder = runner.watch(*loop(host, case, 14)).folder
    profile = read_profile(folder)
    assert profile["bound"] == "input-bound", profile["verdict"]
    assert profile["phases"]["input"]["ns_per_step"] > 30e6
    assert profile["verdict"].endswith(f"waiting at {loop_source(host).name}:{line_of(host, mark)}")
    assert tfc("profile", folder).stdout.startswith(profile["verdict"])


@pytest.mark.parametrize("host", HOSTS)
def test_a_compute_bound_run(runner, host):
    profile = read_profile(runner.watch(*loop(host, "compute", 12)).folder)
    assert profile["bound"] == "compute-bound", profile["verdict"]
    assert profile["lines"][0]["source"]["line"] == line_of(host, "compute")
    assert profile["ops"][0]["name"] in ("matmul", "aten::mm", "aten::linear", "MatMul")
    assert sum(phase["share"] for phase in profile["phases"].values()) == pytest.approx(1, 1e-3)
    assert profile["step_time"]["warm_up_steps"] >= 1 and profile["warnings"] == []


def test_time_outside_ops_is_placed_between_its_lines(runner):
    profile = read_profile(runner.watch(*loop("c", "slow_logging", 8)).folder)
    assert profile["bound"] == "host-bound" and "between loops.c:" in profile["verdict"]
    assert "tfc_optimizer_step" in profile["phases"]["idle"]["source"]["text"]


def test_the_figures_are_those_of_the_trace(runner):
    folder = runner.watch(TRAIN, "--steps", 30, TFC_STEPS="20-24").folder
    profile = read_profile(folder, "--steps", "12-22")
    durations = sorted(step["duration_ns"] for step in read_steps(folder)[12:23])
    matmuls = [op for op in read_ops(folder) if op["op"] == "matmul" and op["step"] <= 22]
    (row,) = [row for row in profile["ops"] if row["name"] == "matmul"]
    assert (profile["step_time"]["median_ns"], profile["step_time"]["traced_steps"]) == (
        durations[5],
        3,
    )
    assert (row["calls"], row["self_ns"]) == (
        len(matmuls),
        sum(op["duration_ns"] for op in matmuls),
    )
    assert {"dense1", "loss", "(optimizer)"} < {row["name"] for row in profile["scopes"]}
    assert read_profile(folder, "--steps", "1-9")["bound"] == "unknown"
    assert "none in that window" in tfc("profile", folder, "--steps", "90-").stderr


def test_the_time_that_a_finding_takes_is_left_out(runner):
    profile = read_profile(
        runner.watch(TRAIN, "--bug", "log0", "--steps", 20).folder, "--steps", "2-4"
    )
    assert profile["step_time"]["traced_steps"] + profile["step_time"]["warm_up_steps"] == 2


def test_a_running_job_records_a_window_when_asked(tmp_path):
    variables = environment(LD_PRELOAD=AGENT, TFC_DIR=tmp_path, TFC_STEPS="none")
    with subprocess.Popen([*map(str, loop("c", "slow_input", 100000))], env=variables) as job:
        try:
            while tfc("report", tmp_path).returncode:
                time.sleep(0.05)
            assert read_profile(tmp_path)["bound"] == "unknown"
            profile = read_profile(tmp_path, "--record", 12)
        finally:
            job.kill()
    steps = profile["step_time"]
    assert (
        steps["traced_steps"] + steps["warm_up_steps"] == 12 and profile["bound"] == "input-bound"
    )
    assert "needs a job that is running" in tfc("profile", tmp_path, "--record", 1).stderr


def test_the_peak_is_that_of_the_events(runner):
    folder = runner.watch(TRAIN, "--steps", 3).folder
    live = peak = 0
    for event in read_events(folder):
        live += {"allocate": 1, "free": -1}.get(event["event"], 0) * event.get("bytes", 0)
        peak = max(peak, live)
    (memory,) = read_profile(folder)["memory"]
    assert memory["peak_bytes"] == peak == max(memory["live_bytes"]) and not memory["estimated"]
    assert 0.9 * peak < sum(holder["bytes"] for holder in memory["holders"]) <= peak


@pytest.mark.slow
@pytest.mark.parametrize("host", HOSTS)
def test_running_out_of_memory_is_explained(runner, host):
    watched = runner.watch(*loop(host, "leak", 100))
    shortage = read_profile(watched.folder)["out_of_memory"]
    assert watched.returncode == 1 and "it ran out of memory" in watched.stderr
    assert shortage["source"]["line"] == line_of(host, "leaks" if host == "c" else "too much")
    assert shortage["text"] in tfc("report", watched.folder).stdout
    if host != "tensorflow":
        top = shortage["holders"][0]
        assert top["source"]["line"] == line_of(host, "leaks")
        assert top["bytes"] == 1_000_000 * top["tensors"] > 0.9 * shortage["live_bytes"]
        assert top["largest"] == "float32[1000, 250]" and top["tensors"] >= 15


def test_tensorflows_memory_is_an_estimate_and_says_so(runner):
    folder = runner.watch(*loop("tensorflow", "compute", 3)).folder
    (memory,) = read_profile(folder)["memory"]
    activation = 2048 * 256 * 4
    assert memory["estimated"] and 8 * activation <= memory["peak_bytes"] <= 20 * activation
    assert "an estimate" in tfc("profile", folder).stdout
