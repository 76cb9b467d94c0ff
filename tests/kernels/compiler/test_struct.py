import copy

import numpy as np
import pytest

from lazyctl.kernels.neighbours.search import new_neighbours


@pytest.mark.parametrize(
    "array", [np.zeros(8, np.float32), np.zeros((2, 4)), np.zeros(16)[::2], np.broadcast_to(0.0, 1)]
)
def test_an_array_that_a_kernel_would_misread_is_refused(array):
    with pytest.raises(TypeError, match="distances"):
        new_neighbours(4).distances = array


def test_addresses_are_never_copied():
    with pytest.raises(TypeError, match="addresses"):
        copy.deepcopy(new_neighbours(4))
