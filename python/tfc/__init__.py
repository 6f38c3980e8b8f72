"""Starts tfc's agent in a running interpreter, as in a notebook."""

import ctypes
import os
import time
from functools import cache
from importlib import metadata
from pathlib import Path

__all__ = ["watch"]

# These follow common/protocols/attach_link.h.
_DONE, _WAS_PRELOADED, _WAS_RECORDING = range(3)


class _Answer(ctypes.Structure):
    _fields_ = [
        ("outcome", ctypes.c_uint32),
        ("calls_redirected", ctypes.c_uint32),
        ("has_python", ctypes.c_bool),
        ("is_ready", ctypes.c_bool),
        ("folder", ctypes.c_char * 4096),
    ]


@cache
def _agent() -> ctypes.CDLL:
    agent = ctypes.CDLL(None)
    if not hasattr(agent, "tfc_agent_attach_1"):
        (file,) = [each for each in metadata.files("tfc") or [] if each.name == "libtfcagent.so"]
        agent = ctypes.CDLL(str(Path(file.locate()).resolve()))
    agent.tfc_agent_attach_1.restype = ctypes.POINTER(_Answer)
    agent.tfc_agent_take_findings.restype = ctypes.c_char_p
    return agent


def watch(**options: object) -> Path:
    """Watches this process from now on, and returns the run folder.

    Options are the TFC_* variables, as in `watch(check_numerics="stop")`. It sees PyTorch and
    NumPy, and JAX if that is imported later. TensorFlow needs `tfc run`.
    """
    settings = {name: value for name, value in os.environ.items() if name.startswith("TFC_")}
    settings |= {f"TFC_{name.upper()}": str(value) for name, value in options.items()}
    entries = b"".join(os.fsencode(f"{name}={value}\0") for name, value in settings.items())
    answer = _agent().tfc_agent_attach_1(entries).contents
    if answer.outcome not in (_DONE, _WAS_PRELOADED, _WAS_RECORDING):
        raise RuntimeError("tfc cannot start now, as Python is busy or shutting down")
    if answer.outcome != _DONE and options:
        raise RuntimeError("tfc is watching already; restart Python to change its options")
    if answer.outcome == _WAS_PRELOADED:
        return Path(os.environ["TFC_DIR"])
    # The agent comes in on the main thread, between two of its instructions.
    deadline = time.monotonic() + 3
    while not answer.is_ready and time.monotonic() < deadline:
        time.sleep(0.001)
    return Path(os.fsdecode(answer.folder))


def load_ipython_extension(shell: object) -> None:
    print(f"tfc is watching; its run folder is {watch()}")
