"""The one Jinja environment, over `templates/`."""

import marshal
import sys
from collections.abc import MutableMapping
from functools import cache
from pathlib import Path
from typing import Any

import jinja2

from allo_like.errors import ToolError
from hls_backends.cache import cached

_OPTIONS: dict[str, Any] = {"trim_blocks": True, "lstrip_blocks": True, "keep_trailing_newline": True}


class _Loader(jinja2.PackageLoader):
    """Keeps each template's bytecode in the cache, since compiling it would be a quarter of a small build."""

    def load(
        self, environment: jinja2.Environment, name: str, globals: MutableMapping[str, Any] | None = None
    ) -> jinja2.Template:
        source, path, is_current = self.get_source(environment, name)

        def build(folder: Path) -> None:
            (folder / "code").write_bytes(marshal.dumps(environment.compile(source, name, path)))

        key = [sys.version, jinja2.__version__, repr((_OPTIONS, environment.autoescape, path)), source]
        try:
            code = marshal.loads((cached("template", key, build) / "code").read_bytes())
        except ToolError:
            # Writing a project has to work where there is no cache to write.
            code = environment.compile(source, name, path)
        return environment.template_class.from_code(environment, code, globals or {}, is_current)


@cache
def environment() -> jinja2.Environment:
    return jinja2.Environment(
        loader=_Loader("hls_backends.templates", ""), undefined=jinja2.StrictUndefined, **_OPTIONS
    )


def render(template: str, /, **values: object) -> str:
    return environment().get_template(template).render(values)


def comment(text: str) -> str:
    """A user's text, made safe inside a `//` comment of C++ or Verilog.

    A backslash or `??/` could join the next line, and a backtick could start a Verilog directive.
    """
    printable = "".join(c if " " <= c <= "~" and c not in "\\`" else " " for c in text)
    return " ".join(printable.replace("??", "? ?").split())
