import textwrap

import pytest


@pytest.fixture
def source(tmp_path):
    """`source("a.cpp", text)` writes the file and gives its path."""

    def write(name, text):
        path = tmp_path / name
        path.parent.mkdir(exist_ok=True)
        path.write_text(textwrap.dedent(text))
        return path

    return write
