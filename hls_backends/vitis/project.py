"""The files of an HLS project."""

from __future__ import annotations

from allo_like.ir.expr import Operation
from allo_like.ir.ops import LIBRARY_MATH
from allo_like.ir.scalars import Float
from allo_like.ir.stmt import Design
from allo_like.ir.symbols import Lifetime
from allo_like.ir.visit import all_expressions
from hls_backends.headers import find_headers
from hls_backends.vitis import compiler
from hls_backends.vitis.program import Program, translate
from hls_backends.vitis.settings import Settings
from hls_backends.vitis.sources import Sources, top_call


def vendor_commands(settings: Settings) -> list[list[str]]:
    """The ways to run `run.tcl`. Vitis 2025.1 has `vitis-run` alone."""
    if settings.is_vivado_hls:
        return [["vivado_hls", "-f", "run.tcl"]]
    return [["vitis_hls", "-f", "run.tcl"], ["vitis-run", "--mode", "hls", "--tcl", "run.tcl"]]


def _make_text(text: str) -> str:
    """The value of a Make variable. The empty reference keeps a backslash from joining lines or escaping."""
    return text.replace("$", "$$").replace("\\", "\\$()").replace("#", "\\#").replace("\n", " ")


def _is_inexact(program: Program) -> bool:
    nodes = (node for function in program.layout.functions for node in all_expressions(function.body))
    return program.layout.design.reassociated or any(
        isinstance(node, Operation) and node.op in LIBRARY_MATH and isinstance(node.dtype, Float)
        for node in nodes
    )


def project_files(program: Program, original: Design) -> dict[str, str]:
    """`original` is the design before its schedule, which the test bench takes as its reference."""
    settings = program.layout.settings
    reference = translate(original, settings, plain=True)
    sources, commands = Sources(program, [reference]), vendor_commands(settings)
    files = sources.files()
    files["host.cpp"] = sources.render(
        "host.cpp",
        reference=reference,
        call=top_call(program),
        reference_call=top_call(reference),
        state=[
            reference.layout.scope[b]
            for b in reference.layout.at_file_scope
            if b.lifetime is Lifetime.STATEFUL
        ],
        inexact=_is_inexact(program),
        xrt=False,
    )
    files["Makefile"] = sources.render(
        "Makefile",
        sources=sorted(files),
        flags=compiler.EXACT_FLAGS,
        uses_vendor_headers=bool(sources.vendor_headers),
        include=_make_text(str((sources.vendor_headers and find_headers()) or "")),
        commands=commands,
    )
    standard = "-std=c++0x" if settings.is_vivado_hls else "-std=c++14"
    files["run.tcl"] = sources.render(
        "run.tcl",
        settings=settings,
        commands=commands,
        kernel_flow=program.layout.shell.is_kernel,
        cflags=standard + " -DALLO_VENDOR_HALF" * ("narrow_floats" in sources.helpers),
    )
    return files
