import base64
from html.parser import HTMLParser
from xml.etree import ElementTree

import numpy as np
import pytest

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
    assert len(page.drawings) == 5
    assert all(output in drawing for drawing in page.drawings)
    assert valve in page.drawings[-1]


def test_a_log_at_rest_still_gets_a_report_that_says_so(tmp_path):
    found = lazyctl.diagnose(lazyctl.NARX(), np.ones(60), np.full(60, 5.0))
    lazyctl.write_report(found, tmp_path / "report.html")
    assert "u never moves" in Parsed(tmp_path / "report.html").text


def test_a_model_with_no_diagnosis_is_told_where_to_get_one(tmp_path):
    with pytest.raises(TypeError, match=r"lazyctl\.diagnose"):
        lazyctl.write_report(lazyctl.NARX().diagnosis, tmp_path / "report.html")
