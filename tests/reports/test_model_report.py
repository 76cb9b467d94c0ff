import base64
import re
from html.parser import HTMLParser
from xml.etree import ElementTree

import numpy as np
import pytest

import backbones
import lazyctl
from small_plants import first_order, steps


class Parsed(HTMLParser):
    def __init__(self, path):
        super().__init__()
        self.tags, self.text, self.drawings = set(), "", []
        self.feed(path.read_text(encoding="utf-8"))

    def handle_starttag(self, tag, attributes):
        self.tags.add(tag)
        assert {name for name, _ in attributes}.isdisjoint({"href", "onload"})
        if source := dict(attributes).get("src"):
            svg = base64.b64decode(source.removeprefix("data:image/svg+xml;base64,"), validate=True)
            self.drawings.append("".join(ElementTree.fromstring(svg).itertext()))

    def handle_data(self, data):
        self.text += data


@pytest.mark.filterwarnings("error")
def test_the_report_is_one_file_in_which_names_stay_text(tmp_path):
    output, valve, idle = '<b>"level" onload="x', "$\\oops{$ 温度 & <i>", "<script>\x01"
    u = np.c_[steps(200), steps(200, 1)]
    model = lazyctl.NARX(y_lags=1, u_lags=[1, 0], y_names=[output], u_names=[valve, idle])
    found = lazyctl.diagnose(model, u, first_order(u[:, 0], bend=0.5, noise=0.02))
    lazyctl.write_report(found, tmp_path / "report.html", title="</title><u>", notes=["<s>a note"])
    page = Parsed(tmp_path / "report.html")
    assert page.tags.isdisjoint({"b", "i", "u", "s", "script", "link"})
    for text in (output, valve, f"{idle} is not used", "</title><u>", "<s>a note"):
        assert text in page.text
    assert f"{found.rmse[0]:.3g}" in page.text
    assert len(page.drawings) == 7
    assert all(output in drawing for drawing in page.drawings)
    assert valve in page.drawings[-1]


def test_a_log_at_rest_still_gets_a_report_that_says_so(tmp_path):
    found = lazyctl.diagnose(lazyctl.NARX(), np.ones(60), np.full(60, 5.0))
    lazyctl.write_report(found, tmp_path / "report.html")
    assert "u never moves" in Parsed(tmp_path / "report.html").text


def test_a_model_with_no_diagnosis_is_told_where_to_get_one(tmp_path):
    with pytest.raises(TypeError, match=r"lazyctl\.diagnose"):
        lazyctl.write_report(lazyctl.NARX().diagnosis, tmp_path / "report.html")


def test_a_unit_gets_its_gain_matrix_real_time_and_spoiled_rows(tmp_path):
    u = backbones.steps(900, hold=25, inputs=2)
    paths = [
        [(0, 2.0, [10, 1], 3.0), (1, 1.0, [10, 1], 0.0)],
        [(0, 1.0, [8, 1], 0.0), (1, 2.0, [5, 1], 1.0)],
    ]
    y = backbones.noisy(np.transpose([backbones.answer(backbones.response(*p), u) for p in paths]))
    y[400, 1] += 30
    with pytest.warns(UserWarning, match="Spoiled"):
        found = lazyctl.identify(u, y, dt=60, effort=0.01, jobs=1).diagnosis
    lazyctl.write_report(found, tmp_path / "report.html")
    page = Parsed(tmp_path / "report.html")
    assert "15 h in all" in page.text and "y2spike4006.67 h" in page.text
    assert re.search(r"y11\.3\d \(.*?\)-0\.3\d", page.text)  # relative gains of 4/3 and -1/3
    assert "time (min)" in page.drawings[0] and "rad/min" in page.drawings[1]
