import numpy as np
import pytest

from log_files import assert_reads_as, noted, plant_log, read

LOG = plant_log()
LINES = LOG.to_csv(index=False, lineterminator="\n").encode("cp1252").splitlines()


@pytest.mark.parametrize("seed", range(20))
def test_noise_on_the_line_costs_that_line(tmp_path, seed):
    random = np.random.default_rng(seed)
    row, lines = random.integers(40), list(LINES)
    lines[row + 1] = lines[row + 1][: random.integers(30)] + random.bytes(60).replace(b"\n", b"")
    log = read(tmp_path, b"\n".join([*lines, b""]))
    np.testing.assert_allclose(log.data.dropna(how="all"), LOG.drop(index=row).iloc[:, 1:])


def test_noise_in_utf8_is_read_once_the_encoding_is_stated(tmp_path):
    raw = "u,ΔP\n1,−2\n".encode() + b"3,\xff4\n5,6\n"
    assert noted(read(tmp_path, raw), "`encoding`")
    np.testing.assert_equal(read(tmp_path, raw, encoding="utf-8")["ΔP"].tolist(), [-2, np.nan, 6])


def test_stray_quotation_marks_swallow_no_rows(tmp_path):
    log = read(tmp_path, 'u,y\n1,2\n3,"4\n5,6\n7,"8\n9,10\n')
    np.testing.assert_equal(log["u"].tolist(), [1, np.nan, 5, np.nan, 9])
    assert noted(log, "lines 3, 5")


@pytest.mark.parametrize("row", [20, 39])
def test_a_row_cut_anywhere_gives_no_wild_reading(tmp_path, row):
    whole = LINES[row + 1]
    # In the middle of a file, a cut in the last cell leaves no trace.
    for length in range(1, len(whole) if row == 39 else whole.rindex(b",")):
        lines = [*LINES[: row + 1], whole[:length], *LINES[row + 2 :]]
        data = read(tmp_path, b"\n".join(lines)).data
        assert len(data.dropna()) >= 39
        assert not (abs(data - LOG.set_index("Time").loc[data.index]) >= 1).any(axis=None)


@pytest.mark.parametrize("last", ["98", "1000", "Bad"])
def test_a_whole_last_row_needs_no_line_end(tmp_path, last):
    assert len(read(tmp_path, "u,y\n" + "1,101.5\n" * 9 + f"1,{last}")) == 10


def test_rows_may_leave_out_their_empty_cells(tmp_path):
    frame = LOG.assign(Remark=np.where(LOG.index % 2, "", "checked"))
    text = frame.to_csv(index=False, lineterminator="\n").replace(",\n", "\n")
    assert_reads_as(read(tmp_path, text), LOG)


def test_a_stump_that_was_saved_again_is_pointed_out(tmp_path):
    log = read(tmp_path, "y,u\n" + "1234.5,1\n" * 9 + "12,1\n")
    assert len(log) == 10
    assert noted(log, "If line 11 was cut short")


@pytest.mark.parametrize("quote", ["", '"'])
def test_a_header_that_a_cut_row_runs_into_still_counts(tmp_path, quote):
    text = "'u1','u2','y'\n1,2,3\n4,5,6\n7,8\ufeff'y','u2','u1'\n9,8,7\n'u1','u2','y'\n1,2,3\n"
    log = read(tmp_path, text.replace("'", quote))
    assert log.data.to_numpy().tolist() == [[1, 2, 3], [4, 5, 6], [7, 8, 9], [1, 2, 3]]
    assert noted(log, "1 row(s) that run into a header: line 4")
