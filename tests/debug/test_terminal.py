"""The prompt in a real terminal, which tmux provides."""

import shlex
import subprocess
import time

import pytest
from support.running import TFC, TRAIN, Runner, environment


class Terminal:
    def __init__(self, folder):
        self.folder = folder
        self.tmux = ["tmux", "-u", "-f", "/dev/null", "-S", "tmux"]

    def call(self, *words):
        variables = environment(XDG_STATE_HOME=self.folder, LC_ALL="C.UTF-8", NO_COLOR="")
        return subprocess.run(
            [*self.tmux, *words], cwd=self.folder, env=variables, capture_output=True, text=True
        ).stdout

    def start(self, *arguments):
        self.call("kill-server")
        self.tmux[-1] += "x"
        command = shlex.join(map(str, (TFC, "debug", *arguments)))
        self.call(
            "new-session", "-d", "-x", "140", "-y", "30", f"{command}; echo status $?; sleep 600"
        )
        self.expect_line("tfc>")

    def press(self, *keys):
        self.call("send-keys", *keys)

    def type(self, text):
        self.call("send-keys", "-l", text)

    def screen(self, *flags):
        return self.call("capture-pane", "-p", *flags).rstrip()

    def wait(self, condition):
        deadline = time.monotonic() + 60
        while not condition(self.screen()):
            assert time.monotonic() < deadline, self.screen()
            time.sleep(0.02)

    def expect(self, text):
        self.wait(lambda screen: text in screen)

    def expect_line(self, line):
        self.wait(lambda screen: screen.split("\n")[-1] == line)

    def enter(self, line, answer):
        self.press("C-l")
        self.wait(lambda screen: screen == "tfc>")
        self.type(line)
        self.press("Enter")
        self.wait(lambda screen: answer in screen.partition("\n")[2] and screen.endswith("tfc>"))


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return Runner(tmp_path_factory.mktemp("run")).watch(TRAIN, "--bug", "log0", "--steps", 5).folder


@pytest.fixture
def terminal(tmp_path):
    terminal = Terminal(tmp_path)
    yield terminal
    terminal.call("kill-server")


def test_editing(terminal, folder):
    terminal.start(folder)
    terminal.type("i sofmaxé junk")
    terminal.press("C-w", "BSpace", "BSpace", "Left", "Left", "Left", "t", "C-a", "n")
    terminal.expect_line("tfc> ni softmax")
    terminal.press("Enter")
    terminal.expect("loss/softmax: softmax")
    terminal.type("half a line")
    terminal.expect_line("tfc> half a line")
    terminal.press("C-c")
    terminal.expect_line("tfc>")
    terminal.press("C-d")
    terminal.expect("status 0")


def test_completion(terminal, folder):
    terminal.start(folder)
    for typed, completed in {
        "print_t": "print_tensor",
        "pt loss/so": "pt loss/softmax:0",
        "pt one_": "pt one_hot:0",
        "ni @": "ni @origin",
        "lt --sort": "lt --sort_by",
        "run -f has_inf_": "run -f has_inf_or_nan",
        "ps tr": "ps train.c",
        "eval np.sum(`loss/l": "eval np.sum(`loss/log:0`",
        "ni den": "ni dense",
    }.items():
        terminal.press("C-u")
        terminal.type(typed)
        terminal.press("Tab")
        terminal.expect_line(f"tfc> {completed}")
    terminal.press("Tab")
    terminal.expect("dense1/add  dense1/matmul  dense1/relu")
    terminal.expect_line("tfc> ni dense")


def test_history_is_searched_by_prefix_and_outlasts_the_session(terminal, folder):
    terminal.start(folder)
    for line, answer in (
        ("ni log", "1 input"),
        ("help ni", "--dumps"),
        ("ni one_hot", "int32"),
        ("ver", "tfc 0"),
    ):
        terminal.enter(line, answer)
    terminal.start(folder)
    terminal.press("Up")
    terminal.expect_line("tfc> ver")
    terminal.press("C-u", "n", "i")
    for key, line in ("Up", "ni one_hot"), ("Up", "ni log"), ("Down", "ni one_hot"), ("Down", "ni"):
        terminal.press(key)
        terminal.expect_line(f"tfc> {line}")


def test_paging_and_colour(terminal, folder):
    terminal.start(folder)
    terminal.type("pt @origin")
    terminal.press("Enter")
    terminal.expect("q to stop")
    assert "[13, 5]" in terminal.screen() and "[14, 0]" not in terminal.screen()
    assert "\x1b[31m-inf" in terminal.screen("-e").replace("1;31m", "31m")
    terminal.press("Enter")
    terminal.expect("[14, 0]")
    terminal.press("Space")
    terminal.expect("[28, 5]")
    terminal.press("q")
    terminal.expect_line("tfc>")
    assert "[29, 0]" not in terminal.screen()


def test_ctrl_c_pauses_the_program(terminal):
    terminal.start("--", TRAIN, "--steps", 1000000)
    terminal.type("continue")
    terminal.press("Enter")
    terminal.expect("steps/s")
    terminal.press("C-c")
    terminal.expect_line("tfc>")
    terminal.enter("run -n", "paused after step")
    terminal.type("exit")
    terminal.press("Enter")
    terminal.expect("status 0")
