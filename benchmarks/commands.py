"""The command line and the pytest fixture, each beside a script that does the same from Python."""

import sys
import sysconfig
from collections.abc import Iterator
from pathlib import Path

from benchmarks.bench import Bench, Row, label, print_table
from hls_backends import tools

_DESIGNS = [("fir", (100, 32)), ("systolic_gemm", (16, 16, 16))]
_DESIGN_FILE = """
from allo_like.designs import catalog
example = catalog.load({name!r}, {size})
"""
_TEST_FILE = """
from design import example
def test_design(cosim):
    cosim(example, seed=0)
"""
_REPORT = """
hw = example.schedule().build("verilog", configs={"record_timeline": True})
hw(*example.inputs())
hw.report.save("page.html")
"""
_ONE_AT_A_TIME = """
import allo_like as allo
s = example.schedule()
for seed in range(20):
    allo.cosim(s, *example.inputs(seed))
"""


def _rows(bench: Bench, name: str, size: tuple[int, ...]) -> Iterator[Row]:
    folder = bench.scratch / name
    folder.mkdir()
    (folder / "design.py").write_text(_DESIGN_FILE.format(name=name, size=size))
    (folder / "test_design.py").write_text(_TEST_FILE)
    program = Path(sysconfig.get_path("scripts"), "allo-like")

    def seconds(*words: str | Path) -> float:
        tools.run(words, folder)
        return bench.median(lambda: tools.run(words, folder))

    def script(text: str) -> float:
        return seconds(sys.executable, "-c", f"from design import example\n{text}")

    def row(job: str, command: float, python: float) -> Row:
        return [label(name, size), job, command, python]

    emitting = script("example.schedule().build('verilog', project='python.prj')")
    yield row("`allo-like build`", seconds(program, "build", "design.py"), emitting)
    yield row("`allo-like report`", seconds(program, "report", "design.py"), script(_REPORT))
    looping = script(_ONE_AT_A_TIME)
    yield row("`allo-like cosim`", seconds(program, "cosim", "design.py"), looping)
    yield row("`pytest` with the fixture", seconds(sys.executable, "-m", "pytest", "-q"), looping)


def commands(bench: Bench) -> None:
    rows = (row for name, size in _DESIGNS for row in _rows(bench, name, size))
    print_table(["Design", "Job", "Seconds", "From Python"], rows)
