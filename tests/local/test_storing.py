import numpy as np
import pytest

from lazyctl.local.rule import Rule
from lazyctl.local.storing import distinct_samples, new_memory


@pytest.mark.parametrize("most", [1, 2])
def test_distinct_samples_equal_a_greedy_pass(most):
    rows = np.c_[np.random.default_rng(0).normal(size=(300, 3)), np.zeros(300)]
    memory, kept = new_memory(Rule(), rows[:, :2], rows[:, 2:3]), []
    for row in rows[::-1]:
        gaps = [np.linalg.norm((row - other)[:2] * memory.tree.metric) for other in kept]
        if sum(gap <= 0.2 for gap in gaps) < most:
            kept.append(row)
    np.testing.assert_array_equal(distinct_samples(memory, 0.2, most), kept[::-1])
