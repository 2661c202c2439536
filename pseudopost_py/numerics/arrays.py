"""Array types for annotations, and the sizes of the blocks that large arrays are worked in."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

type Floats = NDArray[np.float64]
type Ints = NDArray[np.integer[Any]]
type Bools = NDArray[np.bool_]

VALUES_AT_ONCE = 1 << 22  # 32 MB: little memory, yet enough to outweigh the cost of a call.
CACHED_VALUES = 1 << 20  # For work that passes over a block many times, and gains from the cache.
