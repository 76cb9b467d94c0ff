import time

import pytest

from lazyctl.validation.parallel import Runner


def late_square(value):
    time.sleep(0.002 * (value % 3))
    return value**2


@pytest.mark.parametrize("jobs", [1, 2, -1])
@pytest.mark.parametrize("progress", [None, True, False])
def test_results_keep_their_order_and_the_bar_shows_when_asked(jobs, progress, capsys):
    runner = Runner("Squaring", jobs=jobs, progress=progress)
    assert runner.map(late_square, zip(range(12))) == [i**2 for i in range(12)]
    assert runner.map(late_square, []) == []
    output = capsys.readouterr()
    assert not output.out
    assert ("Squaring" in output.err) == bool(progress)


def test_a_tasks_error_reaches_the_caller():
    with pytest.raises(ZeroDivisionError):
        Runner(jobs=2).map(divmod, [(1, 1), (1, 0)])


def test_no_workers_is_refused():
    with pytest.raises(ValueError, match="jobs"):
        Runner(jobs=0)
