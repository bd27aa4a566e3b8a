"""Where torch computes, and with how many threads and which seed. Each setting is put back when the call ends."""

import threading
from collections.abc import Iterator
from contextlib import contextmanager

import numpy as np
import torch

CPU = torch.device("cpu")

_RANDOM = threading.RLock()
_THREADS = threading.Lock()
_threads_before: list[int] = []


def best() -> torch.device:
    return torch.device("cuda", torch.cuda.current_device()) if torch.cuda.is_available() else CPU


def has_bf16(device: torch.device) -> bool:
    return device.type == "cuda" and torch.cuda.is_bf16_supported(including_emulation=False)


def mixed_precision(device: torch.device) -> torch.autocast:
    return torch.autocast(device.type, torch.bfloat16, enabled=has_bf16(device))


def generator(rng: np.random.Generator, device: torch.device = CPU) -> torch.Generator:
    return torch.Generator(device).manual_seed(int(rng.integers(2**63)))


@contextmanager
def seeded(seed: int, device: torch.device = CPU) -> Iterator[None]:
    """Initialisation and dropout take no generator, so they borrow the global one, one thread at a time."""
    shared = [torch.default_generator, *([torch.cuda.default_generators[device.index]] if device != CPU else [])]
    with _RANDOM:
        states = [each.get_state() for each in shared]
        try:
            for each in shared:
                each.manual_seed(seed)
            yield
        finally:
            for each, state in zip(shared, states, strict=True):
                each.set_state(state)


@contextmanager
def one_thread() -> Iterator[None]:
    """torch rounds differently on each number of threads, so work is spread in fixed parts that each get one."""
    with _THREADS:
        own = torch.get_num_threads()
        _threads_before.append(own)
        torch.set_num_threads(1)
    try:
        yield
    finally:
        with _THREADS:
            # A new thread inherits the last setting of any thread, so the last one out restores what the first found.
            found = _threads_before.pop()
            torch.set_num_threads(own if _threads_before else found)


@contextmanager
def inference() -> Iterator[None]:
    with one_thread(), torch.no_grad():
        yield
