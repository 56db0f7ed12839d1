"""Which kind of number this machine multiplies fastest."""

import timeit
from collections.abc import Callable
from functools import cache

import torch


@cache
def fastest_float(device: torch.device) -> torch.dtype:
    """bfloat16 where the hardware has it. Many CPUs only emulate it, slowly, so time it instead of asking."""
    if device.type == "cuda":
        return torch.bfloat16 if torch.cuda.is_bf16_supported(including_emulation=False) else torch.float32
    return min((torch.float32, torch.bfloat16), key=lambda dtype: _seconds(torch.mm, dtype))


@cache
def int8_pays() -> bool:
    """Converting to and from it costs about a quarter. Older CPUs add the products in 16 bits, which overflow."""
    large = torch.full((64, 64), 127, dtype=torch.int8)
    exact = bool((torch._int_mm(large, large.T) == 64 * 127**2).all())
    return exact and _seconds(torch._int_mm, torch.int8) < 0.75 * _seconds(torch.mm, fastest_float(torch.device("cpu")))


def _seconds(multiply: Callable[[torch.Tensor, torch.Tensor], object], dtype: torch.dtype) -> float:
    inputs, weights = torch.ones(256, 768, dtype=dtype), torch.ones(768, 768, dtype=dtype)
    threads = torch.get_num_threads()
    torch.set_num_threads(1)  # on a busy machine, threads that wait for each other would drown the difference
    try:
        return min(timeit.repeat(lambda: multiply(inputs, weights.T), number=1, repeat=8))
    finally:
        torch.set_num_threads(threads)
