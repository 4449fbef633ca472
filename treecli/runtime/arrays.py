"""Array types. Each carries its dtype, which is how the model file knows what to accept."""

from typing import Annotated

import numpy as np
from numpy.typing import NDArray

Floats = Annotated[NDArray[np.float64], np.dtype(np.float64)]
Floats32 = Annotated[NDArray[np.float32], np.dtype(np.float32)]
Ints = Annotated[NDArray[np.int64], np.dtype(np.int64)]
Ints32 = Annotated[NDArray[np.int32], np.dtype(np.int32)]
Words = Annotated[NDArray[np.uint64], np.dtype(np.uint64)]
Bytes = Annotated[NDArray[np.uint8], np.dtype(np.uint8)]
Bools = Annotated[NDArray[np.bool_], np.dtype(np.bool_)]

# In inner loops indices are unsigned, which spares numba's check for negative ones.
Index = int | np.integer
