"""A transformer's matrix products in 8-bit integers, which some CPUs multiply twice as fast as any float.

PyTorch's own dynamic quantisation has one scale for a whole batch, and that ruins the vectors: a few of their
dimensions are a hundred times larger than the rest. Here each piece has its own range, and so its batch cannot
affect it, and the large dimensions are first evened out (SmoothQuant, Xiao et al. 2023).
"""

from collections.abc import Callable

import numba
import numpy as np
import torch
from numpy.typing import NDArray

from spanloop.taggers.arithmetic import Product
from spanloop.text.arrays import Floats


def quantise(model: torch.nn.Module, product: Product, run_sample: Callable[[], object]) -> None:
    """Replace the float32 model's linear layers. `run_sample` shows which dimensions are large; any text does."""
    peaks: dict[torch.nn.Module, torch.Tensor] = {}

    def record(layer: torch.nn.Module, inputs: tuple[torch.Tensor, ...]) -> None:
        peaks[layer] = inputs[0].abs().flatten(0, -2).amax(dim=0)

    layers = {name: layer for name, layer in model.named_modules() if isinstance(layer, torch.nn.Linear)}
    hooks = [layer.register_forward_pre_hook(record) for layer in layers.values()]
    with torch.no_grad():
        run_sample()
    for hook in hooks:
        hook.remove()
    for name, layer in layers.items():
        if layer in peaks:
            model.set_submodule(name, _Linear(layer, peaks[layer], product))


class _Linear(torch.nn.Module):
    def __init__(self, layer: torch.nn.Linear, peaks: torch.Tensor, product: Product) -> None:
        super().__init__()
        # After an activation, which dimensions are large depends on the text.
        activated = layer.in_features > layer.out_features
        evening = torch.ones_like(peaks) if activated else peaks.clamp(min=float(peaks.median()) or 1).sqrt()
        levels, scales = product.round(layer.weight.detach() * evening)
        self._multiply, self._zero = product.bind(levels), product.zero
        self.weight = torch.empty(0, dtype=torch.int8)  # some models ask for its type
        bias = torch.zeros_like(scales) if layer.bias is None else layer.bias.detach()
        self._shrink = (1 / evening).numpy()
        self._columns = torch.stack([scales, levels.sum(dim=1) * scales, bias]).numpy()

    def forward(self, inputs: torch.Tensor) -> torch.Tensor:
        rows = inputs.flatten(0, -2).contiguous().numpy()
        levels, ranges = np.empty(rows.shape, np.int8), np.empty((len(rows), 2), np.float32)
        _to_levels(rows, self._shrink, self._zero, levels, ranges)
        products = self._multiply(torch.from_numpy(levels))
        floats = products.view(torch.float32)
        _to_floats(products.numpy(), ranges, self._columns, floats.numpy())
        return floats.view(*inputs.shape[:-1], -1)


@numba.njit("void(f4[:,::1], f4[::1], i4, i1[:,::1], f4[:,::1])", cache=True, nogil=True, error_model="numpy")
def _to_levels(rows: Floats, shrink: Floats, zero: int, levels: NDArray[np.int8], ranges: Floats) -> None:
    """A row is about its levels times its range's step, plus its range's middle."""
    row, ends = np.empty(rows.shape[1], np.float32), np.empty(2, np.float32)
    bits, end_bits = row.view(np.int32), ends.view(np.int32)
    for index in range(len(rows)):
        for column in range(len(row)):
            row[column] = rows[index, column] * shrink[column]
        # Compared by their bits, since a minimum of floats is not vectorised. Negative floats run backwards.
        low, high = np.uint32(0x80000000), np.int32(0)
        for column in range(len(row)):
            low, high = max(low, np.uint32(bits[column])), max(high, bits[column])
        end_bits[0], end_bits[1] = low, high
        step = np.float32((ends[1] - ends[0]) / 253 + 1e-20)
        # Zero must be a level. Most of an activation's values are next to it, and their errors would add up.
        middle = np.float32(np.rint((ends[1] + ends[0]) / 2 / step) * step)
        ranges[index, 0], ranges[index, 1], per_step = step, middle, np.float32(1) / step
        for column in range(len(row)):
            levels[index, column] = np.int32(np.rint((row[column] - middle) * per_step)) + zero


@numba.njit([f"void({kind}[:,::1], f4[:,::1], f4[:,::1], f4[:,::1])" for kind in ("i4", "f4")], cache=True, nogil=True)
def _to_floats(products: NDArray[np.int32 | np.float32], ranges: Floats, columns: Floats, floats: Floats) -> None:
    """Perhaps in place. `columns` has each output's scale, the sum of its weights, and its bias."""
    row = np.empty(products.shape[1], np.float32)
    scales, sums, bias = columns[0], columns[1], columns[2]
    for index in range(len(products)):
        step, middle = ranges[index, 0], ranges[index, 1]
        for column in range(len(row)):
            row[column] = np.float32(products[index, column]) * step * scales[column] + middle * sums[column]
        for column in range(len(row)):
            floats[index, column] = row[column] + bias[column]
