"""Compares the stack that hooks/kit reads without the GIL with Python's own account of it."""

import asyncio
import ctypes
import dataclasses
import os
import threading
import traceback

LIBRARY = os.environ["STACK_PRINTER"]
ctypes.PyDLL(LIBRARY).learn()
printer = ctypes.CDLL(LIBRARY)  # releases the GIL for each call
printer.describe_site.restype = ctypes.c_char_p


def check():
    read, truth = printer.describe_site(), traceback.extract_stack()
    frames = [line.split("\t") for line in os.fsdecode(read).splitlines()]
    expected = [[frame.filename, str(frame.lineno), frame.name] for frame in reversed(truth)]
    assert [frame[:3] for frame in frames] == expected, (frames, expected)
    return [frame[3] for frame in frames]


def run_as(file, source="roles = check()"):
    variables = {"check": check}
    exec(compile(source, file, "exec"), variables)
    return variables.get("roles")


def role_of(file):
    return run_as(file)[1]


def check_kinds_of_frame():
    class Built:
        def __init__(self):
            check()

    async def coroutine():
        await asyncio.sleep(0)
        check()

    for _ in range(100):  # until the interpreter has specialised these calls
        Built()
        list(check() for _ in range(2))
        sorted([1], key=lambda _: check())
    asyncio.run(coroutine())
    results = []
    thread = threading.Thread(target=lambda: results.append(check()))
    thread.start()
    thread.join()
    assert results


def check_file_names():
    for name in "é.py", "/données/模型/train.py", "/🙂/a.py", os.fsdecode(b"/caf\xe9/a.py"), "":
        run_as(name, "def größe():\n    check()\ngröße()")


def check_cells_at_one_address():
    for cell in range(50):
        run_as(f"/tmp/ipykernel/{cell}.py", "\n" * cell + "check()")


def check_sites_are_reused():
    counts = []
    for _ in range(200):
        check()
        counts.append(printer.sites_made())
    assert counts[-1] == counts[100]


def check_generated_code_is_not_the_users():
    @dataclasses.dataclass
    class Point:
        def __post_init__(self):
            assert check()[1:4] == ["user", "system", "user"]

    Point()
