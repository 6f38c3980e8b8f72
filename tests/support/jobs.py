"""Starts jobs of two ranks on loopback."""

import socket

LOOPBACK = {"GLOO_SOCKET_IFNAME": "lo", "OMP_NUM_THREADS": 1}


def free_port():
    with socket.socket() as listener:
        listener.bind(("127.0.0.1", 0))
        return listener.getsockname()[1]


def torchrun_flags():
    """What goes between `python` and the script."""
    place = ["--master-addr", "127.0.0.1", "--master-port", free_port()]
    return ["-m", "torch.distributed.run", "--nproc-per-node", 2, *place]
