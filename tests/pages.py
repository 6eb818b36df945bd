"""The manual's pages, and the code in them."""

import re
from pathlib import Path

DOCS = Path(__file__).parents[1] / "docs"


def text_of(page):
    return (DOCS / page).read_text("utf-8")


def blocks(text, language="python"):
    return re.findall(rf"(?ms)^```{language}\n(.*?)^```", text)
