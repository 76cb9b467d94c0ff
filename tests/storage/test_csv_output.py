import csv
import io

import numpy as np
import pandas as pd
import pytest

from lazyctl import read_log
from lazyctl.cli.terminal import escape_what_cannot_be_shown
from lazyctl.storage.csv_output import write_csv


@pytest.mark.parametrize("text", ["=1+1", "+24V", "-dP", "@tank", " =1", "\t=1", "a;=1"])
@pytest.mark.parametrize("separator", ",;")
def test_text_stays_text(tmp_path, text, separator):
    frame = pd.DataFrame({text: [-1.5], "file": [text]}, pd.Index([text], name=text))
    write_csv(frame, tmp_path / "out.csv")
    lines = (tmp_path / "out.csv").read_text().splitlines()
    cells = [cell for row in csv.reader(lines, delimiter=separator) for cell in row]
    assert {cell for cell in cells if cell.strip().startswith(tuple("=+-@"))} <= {"-1.5"}
    assert ",-1.5," in lines[1]


def test_a_written_file_reads_back(tmp_path):
    time = pd.date_range("2024-01-01", periods=3, freq="s", name="Time")
    frame = pd.DataFrame({"-dP": [1 / 3, np.nan, -2], "T °C": [1, 2, 3]}, time)
    write_csv(frame, tmp_path / "out.csv")
    log = read_log(tmp_path / "out.csv", columns=list(frame))
    np.testing.assert_allclose(log.data, frame, rtol=1e-15)
    assert (log.data.index == time).all()


def test_an_input_is_not_overwritten(tmp_path):
    source = tmp_path / "log.csv"
    source.write_text("y\n1\n")
    with pytest.raises(ValueError, match="is an input"):
        write_csv(
            pd.DataFrame({"y": [2]}), tmp_path / ".." / tmp_path.name / "log.csv", inputs=[source]
        )
    assert source.read_text() == "y\n1\n"


def test_standard_output(capsys):
    write_csv(pd.DataFrame({"y": [1, 2]}), None)
    assert capsys.readouterr().out == "y\n1\n2\n"


def test_standard_output_in_a_windows_code_page(monkeypatch):
    monkeypatch.setattr("sys.stdout", stdout := io.TextIOWrapper(io.BytesIO(), "cp1252"))
    write_csv(pd.DataFrame({"ΔP": [1]}), None)
    escape_what_cannot_be_shown()
    print("ΔP", end="", flush=True)
    assert stdout.buffer.getvalue().decode() == "ΔP\n1\n\\u0394P"
