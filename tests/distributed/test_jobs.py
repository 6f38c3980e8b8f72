"""Jobs of several ranks, under real launchers and on loopback."""

import json
import shutil
import subprocess
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest
from support.jobs import LOOPBACK, free_port, torchrun_flags
from support.native import build
from support.running import (
    AGENT,
    BUILD,
    ROOT,
    TRAIN,
    environment,
    marked_line,
    python_with,
    read_report,
    run,
    tfc,
)

HERE = Path(__file__).parent


def torchrun(runner, trouble, **variables):
    command = python_with("torch"), *torchrun_flags(), HERE / "ddp.py", trouble
    return runner.watch(*command, **LOOPBACK, **variables)


@pytest.fixture(scope="module")
def mpi_program(tmp_path_factory):
    flags = [f"-I{ROOT}/runtime/include", f"-L{BUILD}", f"-Wl,-rpath,{BUILD}", "-ltfc"]
    return build(tmp_path_factory.mktemp("mpi"), HERE / "all_reduce.c", *flags, compiler="mpicc")


def mpirun(runner, *command, **variables):
    launcher = "mpirun --allow-run-as-root --oversubscribe -np 2 --mca btl self,vader".split()
    return runner.watch(*launcher, *command, OMPI_MCA_oob_tcp_if_include="lo", **variables)


def profile_of(watched):
    return json.loads(tfc("profile", "--json", watched.folder).stdout)


@pytest.mark.parametrize("trouble", ["log", "data"])
def test_torchrun_puts_the_guilty_rank_first(runner, trouble):
    watched = torchrun(runner, trouble)
    finding = watched.finding
    assert (finding["rank"], finding["step"], finding["received_by"]) == (1, 4, [0])
    assert finding["source"]["line"] == marked_line(HERE / "ddp.py", f"# the {trouble}")
    assert watched.report["complete"] and watched.report["missing_ranks"] == []
    assert "rank 0 received it" in tfc("report", watched.folder).stdout


def test_mpirun_puts_the_guilty_rank_first(runner, mpi_program):
    finding = mpirun(runner, mpi_program, "log").finding
    assert (finding["rank"], finding["step"], finding["received_by"]) == (1, 4, [0])
    assert finding["source"]["line"] == marked_line(HERE / "all_reduce.c", "the log")


@pytest.mark.slow
def test_tf_config_puts_the_guilty_worker_first(tmp_path):
    cluster = {"worker": [f"127.0.0.1:{free_port()}" for _ in range(2)]}

    def work(index):
        config = json.dumps({"cluster": cluster, "task": {"type": "worker", "index": index}})
        command = [python_with("tensorflow"), HERE / "mirrored.py"]
        return run(command, TF_CONFIG=config, LD_PRELOAD=AGENT, TFC_DIR=tmp_path).returncode

    with ThreadPoolExecutor(2) as pool:
        assert list(pool.map(work, range(2))) == [0, 0]
    (finding,) = read_report(tmp_path)["findings"]
    assert (finding["rank"], finding["step"], finding["received_by"]) == (1, 3, [0])
    assert finding["source"]["line"] == marked_line(HERE / "mirrored.py", "# the log")


@pytest.mark.slow
def test_the_profile_names_the_straggler_and_shows_its_own_profile(runner, mpi_program):
    for watched in torchrun(runner, "slow"), mpirun(runner, mpi_program, "slow"):
        profile = profile_of(watched)
        assert watched.findings == []
        assert (profile["straggler"]["rank"], profile["rank"]) == (1, 1)
        assert tfc("profile", watched.folder).stdout.startswith("straggler: rank 1 on ")


@pytest.mark.slow
def test_ranks_that_are_slow_alike_have_no_straggler(runner):
    profile = profile_of(torchrun(runner, "even"))
    assert profile["straggler"] is None and len(profile["ranks"]) == 2


def test_stop_ends_the_whole_job(runner, mpi_program):
    stop = {"TFC_CHECK_NUMERICS": "stop"}
    for watched in torchrun(runner, "log", **stop), mpirun(runner, mpi_program, "log", **stop):
        assert watched.returncode != 0 and watched.findings[0]["rank"] == 1


@pytest.mark.slow
def test_a_rank_that_waits_for_a_stopped_one_says_so_and_leaves(tmp_path):
    job = {"MASTER_ADDR": "127.0.0.1", "MASTER_PORT": free_port(), "WORLD_SIZE": 2, **LOOPBACK}
    agent = {"LD_PRELOAD": AGENT, "TFC_DIR": tmp_path, "TFC_CHECK_NUMERICS": "stop"}
    waiting, stuck = (
        subprocess.Popen(
            [python_with("torch"), HERE / "ddp.py", "stuck"],
            env=environment(RANK=rank, **job, **agent),
            stderr=subprocess.PIPE,
            text=True,
        )
        for rank in range(2)
    )
    try:
        _, said = waiting.communicate(timeout=200)
    finally:
        waiting.kill(), stuck.kill(), stuck.communicate()
    assert waiting.returncode == 1 and "rank 1 has stopped: -Inf born in aten::log" in said
    # With no launcher, each made its own launch id.
    assert [process["rank"] for process in read_report(tmp_path)["processes"]] == [0, 1]


@pytest.mark.parametrize("context", ["fork", "spawn"])
def test_a_birth_in_a_worker_is_the_trainers_finding(runner, context):
    watched = runner.watch(python_with("torch"), HERE / "workers.py", context)
    finding = watched.finding
    assert (finding["op"], finding["step"], finding["reached"]) == ("aten::div", 4, "loss")
    assert finding["source"]["line"] == marked_line(HERE / "workers.py", "the fault")
    assert "DataLoader worker" in finding["note"] and len(watched.report["harmless"]) == 1


TABLE = """import torch
from torch.utils.data import DataLoader
if __name__ == "__main__":
    table, model = torch.ones(8, 2), torch.nn.Linear(2, 1)
    table.numpy()[5, 1] = float("nan")
    for x in DataLoader(table, 2, num_workers=1, multiprocessing_context="forkserver"):
        model(x).mean().backward()
"""


@pytest.mark.slow
def test_a_table_that_is_pickled_for_a_worker_comes_in_at_the_loop(runner):
    (runner.scratch / "job.py").write_text(TABLE)
    finding = runner.watch(python_with("torch"), "job.py").finding
    assert (finding["source"]["line"], finding["sample"]) == (6, 5)


CLUSTER = '"cluster": {"worker": ["a:1", "[::1]:2"], "ps": ["c:3"], "chief": [ "d:4" ]}'


@pytest.mark.parametrize(
    ("variables", "rank", "size"),
    [
        ({"TF_CONFIG": f'{{{CLUSTER}, "task": {{"type": "worker", "index": 1}}}}'}, 2, 4),
        ({"TF_CONFIG": f'\n{{"task":{{"index":"0","type":"chief"}},\n{CLUSTER}}}'}, 0, 4),
        ({"TF_CONFIG": f'{{"x": "\\"}}", {CLUSTER}, "task": {{"type":"ps","index":0}}}}'}, 3, 4),
        ({"TF_CONFIG": '{"cluster": {"worker": ["a', "PMI_RANK": 1, "PMI_SIZE": 2}, 1, 2),
        ({"SLURM_PROCID": 2, "SLURM_STEP_NUM_TASKS": 3}, 2, 3),
        ({"SLURM_PROCID": 0, "SLURM_NTASKS": 8}, 0, 1),
        ({"SLURM_PROCID": 2, "SLURM_STEP_NUM_TASKS": 3, "RANK": 5, "WORLD_SIZE": 6}, 5, 6),
    ],
)
def test_the_rank_comes_from_the_innermost_launcher(runner, variables, rank, size):
    report = runner.watch(TRAIN, "--steps", 1, **variables).report
    assert report["processes"][0]["rank"] == rank
    assert report["missing_ranks"] == [other for other in range(size) if other != rank]


def test_folders_from_several_machines_merge_and_other_jobs_stay_out(runner, tmp_path):
    def run_rank(rank, port, *arguments):
        job = {"RANK": rank, "WORLD_SIZE": 3, "MASTER_PORT": port}
        return runner.watch(TRAIN, "--steps", 12, *arguments, **job).folder

    other_job = run_rank(2, 2)
    earlier_launch = run_rank(0, 1, "--steps", 1)
    machines = [run_rank(1, 1, "--bug", "log0"), run_rank(0, 1)]
    for folder in other_job, earlier_launch, *machines:
        shutil.copytree(folder, tmp_path / "side-by-side" / folder.name)
        shutil.copytree(folder, tmp_path / "poured-together", dirs_exist_ok=True)
    for gathered in "side-by-side", "poured-together":
        report = read_report(tmp_path / gathered)
        assert [(p["rank"], p["steps"]) for p in report["processes"]] == [(0, 12), (1, 12)]
        assert (report["findings"][0]["rank"], report["missing_ranks"]) == (1, [2])
        assert "no trace of rank 2" in tfc("report", tmp_path / gathered).stdout
