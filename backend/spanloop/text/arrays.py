"""Names for arrays."""

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.float32]
Doubles = NDArray[np.float64]
Bounds = NDArray[np.int64]  # text i has the words from bounds[i] up to bounds[i + 1]
