"""float16 to float32. NumPy converts one number at a time, which took as long as all the rest of reading."""

import numba
import numpy as np
from numpy.typing import NDArray

from spanloop.text.arrays import Floats


def widen(halves: NDArray[np.float16]) -> Floats:
    """They must be finite."""
    return _widen(halves.view(np.int16).ravel()).reshape(halves.shape)


@numba.njit("f4[::1](i2[::1])", cache=True, nogil=True)
def _widen(bits: NDArray[np.int16]) -> Floats:
    moved = np.empty(len(bits), np.int32)
    for index in range(len(bits)):
        moved[index] = (np.int32(bits[index]) << 13) & ~0x70000000  # the sign, the exponent and the fraction
    floats = moved.view(np.float32)
    for index in range(len(floats)):
        floats[index] *= np.float32(2.0**112)  # the two types' exponents are counted from different zeros
    return floats
