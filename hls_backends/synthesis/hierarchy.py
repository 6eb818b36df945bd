"""How large a design is once flattened, which decides whether Yosys gets it whole."""

import re
from collections.abc import Mapping
from functools import cache

#: Characters of Verilog: about 80,000 LUTs of arithmetic, over which Yosys takes ten minutes and more.
_LARGEST_FLAT = 3_000_000
_INSTANCE = re.compile(r"^\s*(\w+)\s+\w+\s*\(", re.MULTILINE)


def flat_size(files: Mapping[str, str], top: str) -> int:
    """The length of the Verilog if each instance had its module's text to itself. A file holds one module."""

    @cache
    def size(module: str) -> int:
        text = files.get(f"{module}.v", "")
        return len(text) + sum(map(size, _INSTANCE.findall(text)))

    return size(top)


def is_worth_splitting(files: Mapping[str, str], top: str) -> bool:
    """Whether the design is large, and mostly copies of a few modules."""
    return flat_size(files, top) > max(_LARGEST_FLAT, 2 * sum(map(len, files.values())))
