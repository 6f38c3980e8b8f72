"""What each TFC_* variable does to a run."""

import re

import pytest
from support.hosts import AWKWARD, FAULTS, folder_size, headlines, warnings
from support.running import AGENT, ROOT, read_report, run, tfc
from support.trace_reader import read_ops


@pytest.mark.parametrize("mode", ["stop", "1"])
def test_stop_exits_at_the_finding_and_flushes_stdout(runner, mode):
    stopped = runner.watch(FAULTS, "log_zero", TFC_CHECK_NUMERICS=mode)
    assert stopped.returncode == 1
    assert stopped.stdout.splitlines() == runner.plain(FAULTS, "log_zero").stdout.splitlines()[:3]
    assert stopped.finding["op"] == "log"
    assert stopped.report["complete"] and stopped.report["processes"][0]["state"] == "stopped"


def test_stop_lets_a_mask_pass_and_strict_does_not(runner):
    assert runner.watch(FAULTS, "healthy_mask", TFC_CHECK_NUMERICS="stop").returncode == 0
    strict = runner.watch(FAULTS, "healthy_mask", TFC_CHECK_NUMERICS="strict")
    assert strict.returncode == 1
    assert (strict.finding["op"], strict.finding["reached"]) == ("masked_fill", "strict")


@pytest.mark.parametrize("mode", ["off", "0"])
def test_off_traces_and_says_that_it_did_not_check(runner, mode):
    traced = runner.watch(FAULTS, "log_zero", TFC_CHECK_NUMERICS=mode)
    assert traced.findings == []
    assert traced.report["ops"] == runner.watch(FAULTS, "log_zero").report["ops"]
    assert "nothing was checked" in traced.stderr


@pytest.mark.parametrize(("fault", "reached"), [("log_zero", "loss"), ("sqrt_gradient", "state")])
def test_scanning_sinks_finds_the_fault_but_not_its_origin(runner, fault, reached):
    finding = runner.watch(FAULTS, fault, TFC_SCAN="sinks").finding
    assert (finding["origin"], finding["reached"], finding["step"]) == ("unknown", reached, 3)
    assert "TFC_SCAN=all" in finding["hint"]


def test_a_step_window_limits_the_trace_but_not_the_checks(runner):
    windowed = runner.watch(FAULTS, "log_zero", TFC_STEPS="5-6")
    ops = read_ops(windowed.folder)
    assert {op["step"] for op in ops} == {5, 6}
    assert len(ops) == windowed.report["ops"] < windowed.report["ops_seen"]
    assert windowed.finding["step"] == 3
    assert windowed.report["processes"][0]["step_summaries"] == 8


@pytest.mark.parametrize(("cap", "steps"), [(64_000, 1500), (1_000_000, 15_000)])
def test_past_the_cap_the_oldest_ops_go(runner, cap, steps):
    capped = runner.watch(AWKWARD, "long_run", steps, TFC_MAX_SIZE=cap)
    assert folder_size(capped.folder) <= cap
    report, ops = capped.report, read_ops(capped.folder)
    assert capped.finding["step"] == steps // 2
    assert report["dropped"] > 0 and report["dropped"] + len(ops) == report["ops"]
    assert [op["id"] for op in ops] == list(range(report["dropped"] + 1, report["ops"] + 1))
    assert report["complete"] and warnings(capped.stderr) == []
    if cap >= 1_000_000:
        assert report["processes"][0]["step_summaries"] == steps


def logged(result):
    return re.findall(r"^\d{4}-\d\d-\d\d [\d:.]+: I dispatch] (.*)", result.stderr, re.MULTILINE)


def test_vmodule_logs_each_op(runner):
    brief = runner.watch(FAULTS, "log_zero", TFC_VMODULE="dispatch=1")
    assert len(logged(brief)) == brief.report["ops"]
    assert "step 3 forward log in term" in logged(brief)
    full = logged(runner.watch(FAULTS, "log_zero", TFC_VMODULE="other=0,d*h=2"))
    pattern = r"step 3 forward log in term \(float32\[2\]\) -> float32\[2\] .*non-finite=1 \(-Inf\)"
    assert any(re.match(pattern, line) for line in full)


@pytest.mark.parametrize(
    ("variables", "logs"),
    [
        ({"TFC_MAX_VLOG_LEVEL": 1}, True),
        ({"TFC_MAX_VLOG_LEVEL": 1, "TFC_VMODULE": "dispatch=0"}, False),
        ({"TFC_VMODULE": "dis*=0,dispatch=2"}, False),
        ({"TFC_VMODULE": "dispatch=2", "TFC_MIN_LOG_LEVEL": 1}, False),
    ],
)
def test_the_first_matching_rule_sets_the_verbosity(runner, variables, logs):
    assert bool(logged(runner.watch(FAULTS, "healthy_mask", **variables))) == logs


@pytest.mark.parametrize("level", range(4))
def test_log_levels_hide_information_then_warnings_then_findings(runner, level):
    quiet = runner.watch(FAULTS, "log_zero", TFC_MIN_LOG_LEVEL=level, TFC_SCAN="nonsense")
    shown = ["1 finding in" in quiet.stderr, warnings(quiet.stderr), headlines(quiet.stderr)]
    assert [bool(part) for part in shown] == [level < 1, level < 2, level < 3]
    assert quiet.finding["op"] == "log"


def test_device_placement_is_logged(runner):
    placed = runner.watch(FAULTS, "log_zero", TFC_LOG_DEVICE_PLACEMENT="true")
    assert "Executing op log in device /device:CPU:0" in placed.stderr
    assert placed.stderr.count("Executing op") == placed.report["ops"]


def test_a_mistyped_option_costs_one_warning(runner):
    mistyped = runner.watch(FAULTS, "log_zero", TFC_CHECK_NUMERIC="stop")
    assert warnings(mistyped.stderr) == [
        "TFC_CHECK_NUMERIC is not an option; did you mean TFC_CHECK_NUMERICS?"
    ]
    assert mistyped.returncode == 0


def test_children_share_the_default_folder_wherever_they_run(tmp_path):
    script = f"mkdir sub; '{FAULTS}' log_zero; cd sub; RANK=1 '{FAULTS}' log_zero"
    run(["bash", "-c", script], cwd=tmp_path, LD_PRELOAD=AGENT)
    (folder,) = (tmp_path / "tfc-runs").iterdir()
    report = read_report(folder)
    assert [process["rank"] for process in report["processes"]] == [0, 1]
    assert [finding["ranks"] for finding in report["findings"]] == [[0, 1]]
    assert list((tmp_path / "sub").iterdir()) == []


@pytest.mark.parametrize(
    ("variables", "name"),
    [
        ({"TFC_RUN_ID": "../try 1"}, "_._try_1"),
        ({"SLURM_JOB_ID": 41, "SLURM_STEP_ID": 0}, "slurm-41.0"),
    ],
)
def test_the_run_id_names_the_default_folder(tmp_path, variables, name):
    run([FAULTS, "log_zero"], cwd=tmp_path, LD_PRELOAD=AGENT, **variables)
    assert read_report(tmp_path / "tfc-runs" / name)["run_id"] == name


def test_the_docs_list_every_option():
    in_help = set(re.findall(r"TFC_[A-Z_]+", tfc("run", "--help").stdout))
    page = (ROOT / "docs" / "options.md").read_text()
    assert in_help == set(re.findall(r"^\| `(TFC_[A-Z_]+)`", page, re.MULTILINE))


@pytest.mark.parametrize(
    "dress", ["{}\r", " {}\t", '"{}"\r', "' {} '", "\u201c{}\u201d", "{}\u00a0"], ids=ascii
)
def test_values_work_as_people_type_and_paste_them(tmp_path, dress):
    typed = {
        "TFC_DIR": "~/mes données/run 1",
        "TFC_CHECK_NUMERICS": "On",
        "TFC_MAX_SIZE": "500 mb",
        "TFC_STEPS": "2 - 3",
        "TFC_LOG_DEVICE_PLACEMENT": "TRUE",
    }
    variables = {name: dress.format(value) for name, value in typed.items()}
    result = run([FAULTS, "log_zero"], cwd="/", LD_PRELOAD=AGENT, HOME=tmp_path, **variables)
    assert (result.returncode, warnings(result.stderr)) == (1, [])
    assert "Executing op" in result.stderr
    assert {op["step"] for op in read_ops(tmp_path / "mes données" / "run 1")} == {2, 3}


@pytest.mark.parametrize(
    ("name", "value", "cause"),
    [
        ("TFC_MAX_SIZE", "500", "a size of 64KB or more"),
        ("TFC_MAX_SIZE", "1,5GB", "such as 500MB"),
        ("TFC_MAX_SIZE", "500MB # cap", "'500MB # cap'"),
        ("TFC_STEPS", "20-10", "a window such as"),
        ("TFC_TRAP", "maybe", "expected 1 or 0"),
        ("tfc_steps", "1-2", "did you mean TFC_STEPS?"),
        ("TFC_STEPS ", "1-2", "did you mean TFC_STEPS?"),
    ],
)
def test_a_value_that_cannot_be_used_is_named(runner, name, value, cause):
    (warning,) = warnings(runner.watch(FAULTS, "log_zero", **{name: value}).stderr)
    assert name in warning and cause in warning
