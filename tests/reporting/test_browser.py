"""The page as Chromium lays it out."""

import html
import json
import os
import re
import subprocess

import pytest

import allo_like as allo
from hls_backends import tools

pytestmark = pytest.mark.system

FLAGS = [
    *["--headless", "--disable-gpu", "--disable-quic", "--no-first-run", "--disable-sync"],
    *["--disable-background-networking", "--disable-component-update"],
    *["--no-sandbox"] * (os.geteuid() == 0),
]
#: The page allows no script, so this looks at it from a page round it.
PROBE = """
const page = document.querySelector("iframe").contentDocument, all = (css) => [...page.querySelectorAll(css)];
const box = (element) => element.getBoundingClientRect();
const style = (css) => page.defaultView.getComputedStyle(page.querySelector(css));
document.body.textContent = JSON.stringify({
  overflows: page.documentElement.scrollWidth > page.documentElement.clientWidth,
  height: page.documentElement.scrollHeight,
  elements: all("*").length,
  spilled: all("#graph g").filter((g) => [...g.querySelectorAll("text")].some(
    (text) => box(text).width > box(g.querySelector(".box")).width)).map((g) => g.textContent),
  smallest: Math.min(...all("#graph text").map((text) => box(text).height)),
  maps: all(".pe-grid svg").map((svg) => box(svg).width),
  lanes: all("#timeline path.busy").map((path) => box(path).width),
  beside: all(".ii").every((ii) => Math.abs(box(ii.closest(".verdict")).top - box(ii.closest("tr")).top) < 2),
  colours: [style("section").backgroundColor, style("h2").color, style(".soft").color],
});
"""


@pytest.fixture
def rendered(tmp_path):
    def measure(report, dark=False, width=1200):
        frame = f'<iframe width={width} height=300 srcdoc="{html.escape(report.html())}"></iframe>'
        script = f"<script>onload = () => {{{PROBE}}}</script>"
        (tmp_path / "probe.html").write_text(f"<!doctype html><meta charset=utf-8>{frame}{script}", "utf-8")
        scheme = f"--blink-settings=preferredColorScheme={int(not dark)}"
        options = [*FLAGS, scheme, f"--user-data-dir={tmp_path / 'profile'}", "--dump-dom"]
        command = [tools.require("chromium"), *options, (tmp_path / "probe.html").as_uri()]
        dom = subprocess.run(command, capture_output=True, text=True, check=True, timeout=300).stdout
        found = json.loads(html.unescape(re.search(r"<body>(\{.*\})", dom)[1]))
        assert (found["overflows"], found["spilled"], found["beside"]) == (False, [], True)
        assert found["smallest"] >= 8
        return found

    return measure


def luminance(colour):
    red, green, blue = (((int(part) / 255 + 0.055) / 1.055) ** 2.4 for part in re.findall(r"\d+", colour)[:3])
    return 0.2126 * red + 0.7152 * green + 0.0722 * blue + 0.05


@pytest.mark.parametrize(("dark", "width"), [(False, 1200), (True, 1200), (False, 400)])
def test_it_reads_in_light_and_dark_and_on_a_phone(recorded, rendered, dark, width):
    found = rendered(recorded("image_pipeline"), dark, width)
    assert len(found["lanes"]) == 3 and min(found["lanes"]) > 200
    card, *texts = map(luminance, found["colours"])
    assert (card < 0.2) == dark
    assert all(max(card, text) / min(card, text) >= 4.5 for text in texts)


@pytest.mark.parametrize("side", [16, 64])
def test_a_large_array_stays_small_and_readable(rendered, side):
    report = allo.library.systolic_gemm(side, side, side, rows=side, cols=side).build("verilog").report
    found = rendered(report)
    assert len(report.html()) < 100_000 and found["elements"] < 1500 and found["height"] < 4000
    assert len(found["maps"]) == 2 and all(256 <= width <= 400 for width in found["maps"])
