import numpy as np
import pytest
import torch

from spanloop.taggers.arithmetic import SIGNED, UNSIGNED
from spanloop.taggers.int8 import quantise
from spanloop.taggers.widening import widen


def test_every_finite_half_is_widened_exactly():
    halves = np.arange(2**16, dtype=np.uint16).view(np.float16)
    halves = halves[np.isfinite(halves)]
    assert np.array_equal(widen(halves), halves.astype(np.float32))


@pytest.mark.parametrize("product", [SIGNED, UNSIGNED])
def test_integers_survive_a_huge_dimension_and_ignore_the_batch(product):
    if product is UNSIGNED and not torch.backends.mkldnn.is_available():
        pytest.skip("this build of PyTorch has no oneDNN")
    torch.manual_seed(0)
    model = torch.nn.Sequential(torch.nn.Linear(64, 256), torch.nn.GELU(), torch.nn.Linear(256, 64))
    model[0].weight.data[:, 3] /= 50
    rows = torch.randn(1, 40, 64) + 100 * (torch.arange(64) == 3)
    exact = model(rows).detach()
    quantise(model, product, lambda: model(rows[:, :5]))
    assert model[0].weight.dtype == torch.int8 and (model(rows) - exact).std() < 0.05 * exact.std(dim=1).mean()
    torch.testing.assert_close(model(rows[:, 7:8]), model(rows)[:, 7:8])
    assert model(torch.zeros(1, 1, 64)).isfinite().all()
