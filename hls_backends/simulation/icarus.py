"""Runs a design under Icarus Verilog, whose four states show every value that was never set."""

from __future__ import annotations

import shutil
import tempfile
from itertools import chain
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from allo_like.errors import ConfigError, SimulationError
from hls_backends import tools
from hls_backends.cache import cached
from hls_backends.manifest import Rtl
from hls_backends.project import write_files
from hls_backends.simulation import hexfiles
from hls_backends.simulation.arrays import arrays_of
from hls_backends.simulation.bench import bench_name, render_bench, rtl_files
from hls_backends.simulation.image import Entry, Header, Image, Stop
from hls_backends.simulation.outcome import FifoState, Outcome, Watch

#: A bench is compiled for a power of two of words, at least this one.
_FEWEST_WORDS_LOG2 = 16


class IcarusSimulator:
    """Each call is a new process, which first repeats the earlier calls to reach the state that they left."""

    traces = True

    def __init__(self, rtl: Rtl) -> None:
        self._rtl = rtl
        self._arrays = arrays_of(rtl)
        self._compiler = tools.require("iverilog")
        self._version = tools.run([self._compiler, "-V"]).stdout
        self._files = render_bench(rtl, "icarus.v", "peers.v") | rtl_files(rtl)
        self._earlier: list[str] = []
        self._most_words = 1 << _FEWEST_WORDS_LOG2

    def call(self, image: Image, watch: Watch) -> Outcome:
        if watch.timeline:
            raise ConfigError("only Verilator records a timeline", remedy="leave `simulator` out")
        before = image.words
        while True:
            text = self._text(image)
            log, after, unknown = self._run([*self._earlier, text], len(before), watch.waveform)
            image.words = after
            if image[Header.STOP] != Stop.FULL:
                break
            filled, image.words = image.filled(), before
            for argument in filled:
                image.enlarge(argument)
            before = image.words
        self._earlier.append(text)
        outcome = _read_log(log, watch)
        if image[Header.STOP] == Stop.DONE and image[Header.STATUS] == 0:
            self._require_known(image, unknown)
        return outcome

    def _text(self, image: Image) -> str:
        """For `$readmemh`, with X for what the design has to write."""
        digits = hexfiles.digits(image.words.view(np.uint8)).reshape(-1, 2)
        for number in image.undefined:
            digits[image.span(number)] = ord("x")
        return "@0\n" + hexfiles.lines(digits.reshape(-1, 16))

    def _program(self, words: int) -> Path:
        self._most_words = max(self._most_words, 1 << words.bit_length())
        size = f"-P{bench_name(self._rtl)}.IMAGE_WORDS={self._most_words}"

        def build(folder: Path) -> None:
            write_files(folder, self._files)
            tools.run([self._compiler, "-g2005", size, "-o", "bench.vvp", *self._files], folder)

        return (
            cached("icarus-model", [self._version, size, *chain(*self._files.items())], build) / "bench.vvp"
        )

    def _run(
        self, calls: list[str], words: int, waveform: Path | None
    ) -> tuple[str, NDArray[np.uint64], NDArray[np.bool_]]:
        """The log and the image of the last call, and which of its bytes have an X."""
        options = [f"+calls={len(calls)}", f"+words={words}", *["+waveform"] * bool(waveform)]
        with tempfile.TemporaryDirectory() as scratch:
            folder = Path(scratch)
            write_files(folder, {f"{number}.hex": text for number, text in enumerate(calls, 1)})
            log = tools.run([tools.require("vvp"), "-N", self._program(words), *options], folder).stdout
            if waveform:
                shutil.copyfile(folder / "waveform.vcd", waveform)
            octets, unknown = hexfiles.parsed((folder / "out.hex").read_bytes())
        return log, octets.view(np.uint64), unknown

    def _require_known(self, image: Image, unknown: NDArray[np.bool_]) -> None:
        for array in self._arrays:
            flags = unknown[image.span(array.number)]
            if array.argument.interface == "s_axilite":
                # Registers have no word for the padding of a wide value.
                flags = flags & (np.arange(flags.size) % array.item_bytes < -(-array.dtype.bits // 8))
                if register := array.argument.register:
                    flags = flags[: 4 * register.words]
            # A status register that was never set has nothing to tell.
            if flags.any() and (not array.is_stream or image.entry(array.number, Entry.MOVED)):
                position = flags.argmax() // array.item_bytes
                raise SimulationError(
                    f"element {position} of {array.argument.name} is X when the design is done"
                )


def _read_log(log: str, watch: Watch) -> Outcome:
    fifos = []
    for line in log.partition("[bench:call]\n")[2].splitlines():
        tag, _, rest = line.partition(" ")
        if tag == "[bench:fifo]":
            fifos.append(FifoState(*(int(word) if word.isdecimal() else 0 for word in rest.split())))
        elif tag.startswith(("[allo:", "FAIL:")):
            watch.show(line)
    return Outcome(tuple(fifos))
