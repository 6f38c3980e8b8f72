"""`pytest --tfc` fails each test that has a finding."""

from collections.abc import Generator

import pytest

import tfc


def pytest_addoption(parser: pytest.Parser) -> None:
    parser.addoption(
        "--tfc", action="store_true", help="fail tests in which a NaN or Inf does harm"
    )


def pytest_configure(config: pytest.Config) -> None:
    if config.getoption("tfc"):
        config.pluginmanager.register(Watcher())


class Watcher:
    def __init__(self) -> None:
        self.folder = tfc.watch()

    @pytest.hookimpl(wrapper=True)
    def pytest_runtest_makereport(self) -> Generator[None, pytest.TestReport, pytest.TestReport]:
        report = yield
        findings = tfc._agent().tfc_agent_take_findings().decode(errors="replace")
        if findings and report.passed:
            report.outcome = "failed"
            report.longrepr = findings
        return report

    def pytest_terminal_summary(self, terminalreporter: pytest.TerminalReporter) -> None:
        terminalreporter.write_line(f"tfc report {self.folder} says what was and was not watched")
