"""tfc report --html, in a real browser."""

import pytest
from support.browser import chromium
from support.loops import loop
from support.running import ROOT, TRAIN, Runner, python_with, read_report, tfc
from support.torch_cases import cases_in, watch_case

HOSTILE = "</script><img src=x onerror=window.hit=1>\"'&amp;<!--"


@pytest.fixture(scope="module")
def browser():
    with chromium() as browser:
        yield browser


@pytest.fixture
def show(browser, tmp_path):
    """Opens a run's page, and fails the test on an error or a request for anything else."""
    troubles = []

    def open_page(folder, **settings):
        path = tmp_path / "report.html"
        assert tfc("report", folder, "--html", path).returncode == 0
        page = browser.new_page(**settings)
        page.on("pageerror", troubles.append)
        page.on("console", lambda message: troubles.append(message.text))
        page.on(
            "request", lambda request: request.url == path.as_uri() or troubles.append(request.url)
        )
        page.goto(path.as_uri())
        return page

    yield open_page
    assert troubles == []


@pytest.fixture(scope="module")
def faulty(tmp_path_factory):
    return Runner(tmp_path_factory.mktemp("faulty")).watch(TRAIN, "--bug", "log0", "--steps", 12)


def colours_in(canvas):
    return canvas.evaluate(
        """canvas => {
          const pixels = canvas.getContext('2d').getImageData(0, 0, canvas.width, canvas.height);
          return new Set(new Uint32Array(pixels.data.buffer)).size;
        }"""
    )


def test_a_faulty_run(show, faulty):
    page = show(faulty.folder)
    assert page.inner_text("h1") == "-Inf born in log at step 3 reached the loss"
    assert page.locator("h2").all_inner_texts() == [
        "Findings", "Steps", "Magnitudes", "Timeline", "Time", "Memory", "Processes"
    ]  # fmt: skip
    assert "tfc_log(probs)" in page.inner_text("#findings .source")
    assert page.locator(".path code").all_inner_texts() == [
        "log",
        "mul",
        "sum",
        "div_scalar",
        "the loss",
    ]
    assert f"{faulty.finding['output']['counts']['-inf']} × -Inf" in page.inner_text(
        "#findings table"
    )
    assert all(colours_in(canvas) > 3 for canvas in page.locator("canvas").all())


def test_the_keyboard_reaches_everything(show, faulty):
    page = show(faulty.folder)
    reached = set()
    for _ in range(40):
        page.keyboard.press("Tab")
        reached.add(
            page.evaluate("[...document.querySelectorAll('*')].indexOf(document.activeElement)")
        )
    assert len(reached) >= page.locator("a, button, summary, canvas").count()

    timeline = page.locator("#timeline canvas")
    timeline.press("0")
    whole = int(timeline.get_attribute("data-window").split()[1])
    for key in "+", "+", "ArrowRight", "ArrowDown":
        timeline.press(key)
    start, span = map(int, timeline.get_attribute("data-window").split())
    assert span == pytest.approx(whole / 4, abs=1) and start > 0
    assert page.inner_text("#timeline .readout")

    heat = page.locator("#magnitudes canvas")
    for key in "ArrowRight", "ArrowDown", "End":
        heat.press(key)
    assert page.inner_text("#magnitudes .readout") == "dense1, forward, step 12: NaN"


def test_light_dark_and_narrow(show, faulty):
    def brightness():
        return page.evaluate("+getComputedStyle(document.body).backgroundColor.match(/\\d+/)[0]")

    page = show(faulty.folder, color_scheme="dark", viewport={"width": 400, "height": 800})
    assert brightness() < 40 and page.evaluate("document.documentElement.scrollWidth") <= 400
    page.press("#theme", "Enter")
    assert brightness() > 200


def test_a_healthy_run_folds_its_harmless_births(show, runner):
    script = "import torch\nfor _ in range(3): torch.zeros(2).log().exp()"
    page = show(runner.watch(python_with("torch"), "-c", script).folder)
    assert page.inner_text(".verdict .label") == "HEALTHY"
    assert not page.is_visible("#harmless li")
    page.press("#harmless summary", "Enter")
    assert "born in aten::log" in page.inner_text("#harmless li")


@pytest.mark.parametrize(
    "case, steps, variables, label",
    [
        ("diverge", 300, {}, "EARLY WARNING"),
        ("leak", 50, {}, "OUT OF MEMORY"),
        ("compute", 2, {"TFC_CHECK_NUMERICS": "off", "TFC_STEPS": "none"}, "NO FINDING, WITH GAPS"),
    ],
)
def test_the_verdict_comes_first(show, runner, case, steps, variables, label):
    page = show(runner.watch(*loop("c", case, steps), **variables).folder)
    assert page.inner_text("main > section >> nth=0").startswith(label)


@pytest.mark.parametrize(
    "fixture", sorted((ROOT / "tests/trace/fixtures").iterdir()), ids=lambda p: p.name
)
def test_folders_of_every_format(show, fixture):
    assert read_report(fixture)["findings"][0]["headline"] in show(fixture).inner_text("h1")


@pytest.mark.parametrize(
    ("name", "section", "shown"),
    [
        ("prediction_is_returned", "findings", ["the model's output", "did not harm the weights"]),
        ("distribution_refuses_a_sample", "findings", ["an error"]),
        ("guard_drops_every_gradient", "findings", ["dropped updates", "the update was skipped"]),
        ("buffer_is_rebound", "findings", ["1.mean", "poisoned since step 0"]),
        ("metric_is_zero_over_zero", "warnings", ["was read by the program", "Precision"]),
    ],
)
def test_each_kind_of_harm(show, name, section, shown):
    (case,) = [case for case in cases_in("harms") if case.name == name]
    page = show(watch_case(case, python_with("torch")).folder)
    assert [text for text in shown if text not in page.inner_text(f"#{section}")] == []
    assert bool(page.locator(".path .last").count()) == (section == "findings")


def test_names_and_source_lines_stay_text(show, runner):
    script = runner.scratch / "<b>'\x1b[31m.py"
    script.write_text(
        "import sys, torch\n"
        "weight = torch.zeros(2, requires_grad=True)\n"
        "with torch.profiler.record_function(sys.argv[1]):\n"
        f"    weight.log().sum().backward()  # {HOSTILE} \x1b[2J \u202e\n"
    )
    page = show(runner.watch(python_with("torch"), script, HOSTILE + "\x1b]0;").folder)
    assert page.evaluate("window.hit") is None and page.locator("img, main script").count() == 0
    assert f"{HOSTILE} \\x1b[2J \\u202e" in page.inner_text("#findings pre")
    assert "<b>'\\x1b[31m.py:4" in page.inner_text("#findings .source div")
    assert f"({HOSTILE}\\x1b]0;)" in page.inner_text("#findings .source div")
    assert b"\x1b" not in (runner.scratch / "report.html").read_bytes()


def test_a_path_that_cannot_be_written(faulty, tmp_path):
    result = tfc("report", faulty.folder, "--html", tmp_path / "no" / "x.html")
    assert result.returncode == 2 and "cannot write" in result.stderr
