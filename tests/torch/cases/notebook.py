"""Runs a faulty cell twice in a real kernel, after any cells given as arguments."""

import os
import sys

from jupyter_client.manager import start_new_kernel

FAULTY = "weight = torch.zeros(2, requires_grad=True)\nloss = weight.log().sum()\nloss.backward()"


def show(message):
    content = message["content"]
    print(content.get("text", "") + content.get("evalue", ""), end="")


os.environ.pop("PYTEST_CURRENT_TEST", None)  # with it, a kernel shows no output of C code
manager, client = start_new_kernel(extra_arguments=["--ip=127.0.0.1"])
for cell in "import torch", *sys.argv[1:], FAULTY, FAULTY, "import time; time.sleep(1)":
    client.execute_interactive(cell, output_hook=show)
manager.shutdown_kernel()
