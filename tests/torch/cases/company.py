"""Programs that must print the same with the agent as without it."""

import ctypes
import gc
import os
import signal
import sys
import threading
import time
import weakref

import torch
from parts import classify, mlp, train
from torch.utils.data import DataLoader, TensorDataset


def fingerprint(model):
    return [weight.detach().double().sum().item().hex() for weight in model.parameters()]


def loader_workers():
    data = TensorDataset(torch.randn(32, 16))
    for method in "fork", "spawn":
        model = mlp()
        for (batch,) in DataLoader(data, 8, num_workers=1, multiprocessing_context=method):
            train(model, lambda model=model, x=batch: model(x).mean(), steps=1)
        print(method, fingerprint(model))


def profiler():
    model = mlp()
    with torch.profiler.profile(record_shapes=True, profile_memory=True) as profile:
        train(model, lambda: classify(model))
    # The profiler gives memory to ops by the clock, so only the total repeats.
    events = profile.key_averages()
    print(sorted((e.key, e.count) for e in events if e.key != "[memory]"))
    print(sum(e.self_cpu_memory_usage for e in events))


def threads():
    def work(model, x):
        train(model, lambda: model(x).mean() + x.log().nan_to_num().mean(), steps=30)

    models = [mlp().eval() for _ in range(4)]
    workers = [threading.Thread(target=work, args=(each, torch.randn(8, 16))) for each in models]
    for worker in workers:
        worker.start()
    for worker in workers:
        worker.join()
    print([fingerprint(model) for model in models])


def extension_with_a_mutex():
    """One thread holds the GIL and wants the mutex. The other has it, and makes a NaN."""
    without_gil, with_gil = ctypes.CDLL(sys.argv[1]), ctypes.PyDLL(sys.argv[1])
    libtorch = os.path.join(os.path.dirname(torch.__file__), "lib", "libtorch_cpu.so")
    thread = threading.Thread(target=without_gil.run_ops_under_mutex, args=[libtorch.encode()])
    thread.start()
    without_gil.wait_until_mutex_is_held()
    print("results that overflowed:", with_gil.take_mutex())
    thread.join()


def ctrl_c():
    model, caught = mlp(), 0
    signal.signal(signal.SIGALRM, signal.default_int_handler)
    for turn in range(50):
        deadline = time.monotonic() + 10
        try:
            # The last turn is long, so that a busy machine too gets as far as the log.
            signal.setitimer(signal.ITIMER_REAL, 0.001 + turn * 0.0001 + (turn == 49))
            while time.monotonic() < deadline:
                model(torch.ones(16)).log()
        except KeyboardInterrupt:
            caught += 1
    print("interrupts caught:", caught)


def nothing_is_kept_alive():
    gc.disable()
    model = mlp()
    train(model, lambda model=model: classify(model))
    result = torch.ops.aten.log.default(model(torch.ones(16)))
    references = [weakref.ref(each) for each in (model, model[0], result)]
    del model, result
    print([reference() is None for reference in references])
    gc.enable()


def daemon_thread_at_exit():
    def idle_after_an_op():
        torch.ones(1).log()
        ready.set()
        time.sleep(600)

    ready = threading.Event()
    threading.Thread(target=idle_after_an_op, daemon=True).start()
    ready.wait()


if __name__ == "__main__":
    torch.manual_seed(0)
    loader_workers()
    profiler()
    threads()
    extension_with_a_mutex()
    ctrl_c()
    nothing_is_kept_alive()
    daemon_thread_at_exit()
