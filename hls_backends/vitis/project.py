"""The files of an HLS project."""

from __future__ import annotations

from allo_like.ir.expr import Operation
from allo_like.ir.interface import item_bytes, words_for
from allo_like.ir.ops import LIBRARY_MATH
from allo_like.ir.scalars import Float
from allo_like.ir.stmt import Design
from allo_like.ir.symbols import Lifetime
from allo_like.ir.visit import all_expressions
from hls_backends.headers import find_headers
from hls_backends.vitis.expressions import symbol_type
from hls_backends.vitis.flows import Flow
from hls_backends.vitis.program import Program, translate
from hls_backends.vitis.settings import EXACT_FLAGS
from hls_backends.vitis.shell import lengths
from hls_backends.vitis.sources import Sources, top_call


def _make_text(text: str) -> str:
    """The value of a Make variable. The empty reference keeps a backslash from joining lines or escaping."""
    return text.replace("$", "$$").replace("\\", "\\$()").replace("#", "\\#").replace("\n", " ")


def _is_inexact(program: Program) -> bool:
    nodes = (node for function in program.layout.functions for node in all_expressions(function.body))
    return program.layout.design.reassociated or any(
        isinstance(node, Operation) and node.op in LIBRARY_MATH and isinstance(node.dtype, Float)
        for node in nodes
    )


def project_files(program: Program, flow: Flow, original: Design) -> dict[str, str]:
    """`original` is the design before its schedule, which the test bench takes as its reference."""
    reference = translate(original, flow.settings, reference_of=program)
    sources = Sources(program, [reference])
    kernel = sources.files()
    bench = {"host.cpp": _test_bench(sources, reference, flow)}
    if flow.has_host:
        bench["xrt_host.h"] = _xrt_host(sources)
    files = kernel | bench | _scripts(sources, flow, sorted(kernel), sorted(bench))
    if flow.has_drivers or flow.has_overlay:
        from hls_backends.vitis.overlay import board_files

        files |= board_files(flow, program.layout)
    return files


def _test_bench(sources: Sources, reference: Program, flow: Flow) -> str:
    layout = reference.layout
    return sources.render(
        "host.cpp",
        reference=reference,
        call=top_call(sources.program),
        reference_call=top_call(reference),
        state=[layout.scope[b] for b in layout.at_file_scope if b.lifetime is Lifetime.STATEFUL],
        inexact=_is_inexact(sources.program),
        xrt=flow.has_host,
    )


def _xrt_host(sources: Sources) -> str:
    layout = sources.program.layout
    params = [port.param for port in layout.shell.ports]
    measured = {}
    for symbol, array in lengths(layout.design.top).items():
        row = array.size // array.shape[0] * item_bytes(array.dtype)
        measured[params.index(symbol)] = (
            f"{symbol_type(symbol)}(values[{params.index(array)}].size() / {row})"
        )
    return sources.render(
        "xrt_host.h",
        ports=layout.shell.ports,
        names=layout.port_names,
        measured=measured,
        words_for=words_for,
    )


def _scripts(sources: Sources, flow: Flow, kernel: list[str], bench: list[str]) -> dict[str, str]:
    settings = flow.settings
    # The vendor's tools have classes that the open headers lack.
    macros = {"narrow_floats": " -DALLO_VENDOR_HALF", "axis": " -DALLO_VENDOR_AXIS"}
    defines = "".join(macro for helper, macro in macros.items() if helper in sources.helpers)
    # The kernel flow takes every array to start on a beat of 512 bits.
    widest = max((port.interface.width or 0 for port in flow.shell.masters.values()), default=0)
    values = {
        "flow": flow,
        "settings": settings,
        "cflags": ("-std=c++0x" if settings.is_vivado_hls else "-std=c++14") + defines,
        # The loops that the tool pipelines unasked have no pragma to say so.
        "drains": sources.program.layout.drains,
        "package": "xo" if flow.shell.is_kernel else "ip_catalog",
        "alignment": widest // 8 if widest > 512 * flow.shell.is_kernel else 0,
    }
    files = {"run.tcl": sources.render("run.tcl", **values)}
    if not settings.is_vivado_hls:
        files["hls_config.cfg"] = sources.render("hls_config.cfg", **values)
    if flow.banks:
        files[f"{flow.top}.cfg"] = sources.render("link.cfg", **values)
    files["Makefile"] = sources.render(
        "Makefile",
        **values,
        sources=sorted(kernel + bench),
        kernel_sources=[name for name in kernel if name != "allo_bench.h"],
        flags=EXACT_FLAGS,
        uses_vendor_headers=bool(sources.vendor_headers),
        include=_make_text(str((sources.vendor_headers and find_headers()) or "")),
        platform=_make_text(settings.platform),
        hertz=round(settings.megahertz * 1e6),
        defines=defines,
    )
    return files
