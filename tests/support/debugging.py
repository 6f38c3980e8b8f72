"""Drives `tfc debug` through a pipe."""

import re
import subprocess

from support.running import TFC, TIME_LIMIT, environment


class Transcript:
    """The output of each command of a session, stderr included."""

    def __init__(self, result):
        self.returncode, self.text = result.returncode, result.stdout
        self.opening, *parts = re.split(r"^tfc> (.*)\n", self.text, flags=re.MULTILINE)
        self.outputs = parts[1::2]
        self.by_command = dict(zip(parts[::2], self.outputs, strict=True))

    def __getitem__(self, command):
        return self.outputs[command] if isinstance(command, int) else self.by_command[command]


def debug(arguments, *commands, cwd=None, **variables):
    result = subprocess.run(
        [str(word) for word in (TFC, "debug", *arguments)],
        input="".join(f"{command}\n" for command in commands),
        cwd=cwd,
        env=environment(**variables),
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
        errors="backslashreplace",
        timeout=TIME_LIMIT,
    )
    return Transcript(result)


def summary(output):
    """The counts that `pt -s` prints."""
    names, counts = re.search(r"^ +(nan .*total)\n(.*)", output, re.MULTILINE).groups()
    return dict(zip(names.split(), map(int, counts.split()), strict=True))
