import os
import subprocess
import sysconfig
from pathlib import Path

import pytest

SCALE = """\
import allo
from allo.ir.types import int8, int16


def scale(A: int8[8], k: int8) -> int16[8]:
    B: int16[8] = 0
    for i in range(8):
        B[i] = A[i] * k
    return B


s = allo.customize(scale)
s.pipeline("i")
"""


@pytest.fixture
def program():
    return Path(sysconfig.get_path("scripts")) / "allo-like"


@pytest.fixture
def command(tmp_path, program):
    def run(*words, **variables):
        return subprocess.run(
            [program, *words], cwd=tmp_path, env=os.environ | variables, capture_output=True, text=True
        )

    return run


@pytest.fixture
def scale(tmp_path):
    """A file with one schedule."""
    (tmp_path / "scale.py").write_text(SCALE)
    return tmp_path / "scale.py"
