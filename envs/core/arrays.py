"""Names for the kinds of array that pass between simulators, drivers and trainers."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

Array = NDArray[Any]
Mask = NDArray[np.bool_]
Observation = dict[str, Array]
# One element of a structured array. Kernels read and write its fields as attributes.
Record = Any
