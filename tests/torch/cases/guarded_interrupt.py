"""A Ctrl-C that arrives as a backward pass ends, under TFC_SCAN=guard."""

import _thread
import signal

from guarded import LATE, Net, root, train
from parts import expect


@expect()
def during_the_rerun():
    passes, is_in_backward = [], False

    def inside(h, factor):
        if len(passes) == LATE + 1 and is_in_backward:
            _thread.interrupt_main()
        return root(h, factor)

    def backward(loss):
        nonlocal is_in_backward
        passes.append(loss.item())
        is_in_backward = True
        loss.backward()
        is_in_backward = False

    signal.signal(signal.SIGINT, signal.default_int_handler)  # a background job ignores it
    try:
        train(Net(inside), backward=backward)
    except KeyboardInterrupt:
        print("interrupted at step", len(passes) - 1)
