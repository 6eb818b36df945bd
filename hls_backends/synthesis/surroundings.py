"""Puts registers and memories round a design, so that the paths through its pins are timed too."""

from __future__ import annotations

import math
from collections.abc import Mapping

from hls_backends import cores
from hls_backends.manifest import Manifest
from hls_backends.rendering import render

#: One block RAM deep: as slow as a larger memory's blocks, and the arguments of any design fit the device.
_MOST_WORDS = 512


def surround(files: Mapping[str, str], manifest: Manifest) -> tuple[dict[str, str], str]:
    """The design's files with the new ones, and the new top module."""
    top = "surroundings"
    while any(name.startswith(top) for name in files):
        top += "0"
    added, rams = {}, []
    for argument in manifest.arguments:
        for bank in argument.banks:
            words = min(_MOST_WORDS, math.prod(len(range(*bounds)) for bounds in bank.slices))
            module = f"{top}_ram_{words}x{argument.width}"
            for port in bank.ports:
                rams.append((module, port, cores.address_width(words), argument.width))
                if f"{module}.v" not in added:
                    added[f"{module}.v"] = cores.ram(module, argument.width, words, ["rw"])
    answers = {port.q for _, port, _, _ in rams}
    added[f"{top}.v"] = render(
        "sim/surroundings.v.j2", top=top, manifest=manifest, rams=rams, answers=answers
    )
    return {**files, **added}, top
