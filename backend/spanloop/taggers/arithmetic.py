"""Which kind of number this machine multiplies fastest."""

import timeit
from collections.abc import Callable
from contextlib import suppress
from functools import cache, partial
from typing import NamedTuple

import torch

Multiply = Callable[[torch.Tensor], torch.Tensor]


class Product(NamedTuple):
    """A way to multiply 8-bit levels [row, input] by fixed weights [output, input]."""

    adds_pairs: bool  # in 16 bits, as CPUs without VNNI do: two neighbouring weights must then fit in 8 together
    zero: int  # the level that stands for 0
    bind: Callable[[torch.Tensor], Multiply]

    def round(self, weights: torch.Tensor) -> tuple[torch.Tensor, torch.Tensor]:
        """As integers, with each output's scale."""
        reach = weights.abs().amax(dim=1)
        if self.adds_pairs:
            reach = reach.maximum((weights[:, :-1:2] + weights[:, 1::2]).abs().amax(dim=1))
        scales = reach.clamp(min=1e-12) / 127
        return (weights / scales[:, None]).round_().to(torch.int8), scales


def _unsigned(weights: torch.Tensor) -> Multiply:
    packed, ones = torch.ops.onednn.qlinear_prepack(weights, None), torch.ones(len(weights))
    zeros = torch.zeros_like(ones, dtype=torch.long)
    return lambda levels: torch.ops.onednn.qlinear_pointwise(
        levels.view(torch.uint8), 1.0, 128, packed, ones, zeros, None, 1.0, 0, torch.float32, "none", [], ""
    )


SIGNED = Product(False, 0, lambda weights: lambda levels: torch._int_mm(levels, weights.T))
UNSIGNED = Product(True, 128, _unsigned)


@cache
def fastest_float(device: torch.device) -> torch.dtype:
    """bfloat16 where the hardware has it. Many CPUs only emulate it, slowly, so time it instead of asking."""
    if device.type == "cuda":
        return torch.bfloat16 if torch.cuda.is_bf16_supported(including_emulation=False) else torch.float32
    return min((torch.float32, torch.bfloat16), key=_float_seconds)


@cache
def fastest_integers() -> Product | None:
    """None if floats do as well. Converting to and from integers costs about a quarter."""
    floats = _float_seconds(fastest_float(torch.device("cpu")))
    sample = torch.rand(768, 768, generator=torch.Generator().manual_seed(0))
    for product in SIGNED, UNSIGNED:
        weights, _ = product.round(sample)
        with suppress(AttributeError, RuntimeError):  # the calls are private, and a build may lack oneDNN
            multiply = partial(product.bind(weights), torch.full((256, 768), 127 + product.zero).to(torch.int8))
            if _seconds(multiply) < 0.75 * floats and (multiply() - 127 * weights.sum(dim=1)).abs().max() < 127:
                return product
    return None


def _float_seconds(dtype: torch.dtype) -> float:
    return _seconds(partial(torch.mm, torch.ones(256, 768, dtype=dtype), torch.ones(768, 768, dtype=dtype).T))


def _seconds(multiply: Callable[[], object]) -> float:
    threads = torch.get_num_threads()
    torch.set_num_threads(1)  # on a busy machine, threads that wait for each other would drown the difference
    try:
        times: list[float] = []
        while len(times) < 8 and sum(times[1:]) < 0.03:  # an emulated product takes a tenth of a second
            times.append(timeit.timeit(multiply, number=1))
        return min(times)
    finally:
        torch.set_num_threads(threads)
