"""The one Jinja environment, over `templates/`."""

from functools import cache

import jinja2


@cache
def environment() -> jinja2.Environment:
    return jinja2.Environment(
        loader=jinja2.PackageLoader("hls_backends.templates", ""),
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        keep_trailing_newline=True,
    )


def render(template: str, /, **values: object) -> str:
    return environment().get_template(template).render(values)


def comment(text: str) -> str:
    """A user's text, made safe inside a `//` comment of C++ or Verilog.

    A backslash or `??/` could join the next line, and a backtick could start a Verilog directive.
    """
    printable = "".join(c if " " <= c <= "~" and c not in "\\`" else " " for c in text)
    return " ".join(printable.replace("??", "? ?").split())
