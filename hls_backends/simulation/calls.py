"""From the raw arguments of a call to its image, and back."""

from __future__ import annotations

import random
from collections.abc import Collection, Sequence
from dataclasses import dataclass

import numpy as np

from allo_like.errors import SimulationError
from allo_like.ir.symbols import Buffer
from allo_like.runtime import raw
from allo_like.runtime.ports import room_for
from hls_backends.manifest import Manifest
from hls_backends.simulation import host
from hls_backends.simulation.arrays import Array
from hls_backends.simulation.conditions import Conditions, failing_byte, placed
from hls_backends.simulation.image import (
    NEVER,
    Counter,
    Entry,
    Header,
    Image,
    Plan,
    Row,
    counters_of,
    room,
)
from hls_backends.simulation.outcome import Traffic

#: An output stream starts with room for this many items, and as many as the longest input has.
_FIRST_ROOM = 1024


@dataclass(frozen=True)
class Call:
    """All that decides a call, but for its arguments."""

    manifest: Manifest
    arrays: Sequence[Array]
    conditions: Conditions
    max_cycles: int
    late_writes: Sequence[host.LateWrite] = ()
    reset_at: int | None = None

    def plan(self, sizes: Sequence[int], limits: Sequence[int] = ()) -> Plan:
        """`sizes` has the bytes of each argument, and `limits` the most bytes of each output stream."""
        manifest, arrays = self.manifest, self.arrays
        mapped = {a.argument.name: sizes[a.number] for a in arrays if a.argument.interface == "m_axi"}
        addresses = placed(self.conditions, mapped)
        steps = host.script(manifest, arrays, sizes, addresses, self.late_writes, self.reset_at)
        script_at = counters_of(manifest).stop
        rows, end = [self._header(script_at)], script_at + 32 * len(steps)
        masters = {master.bundle: number for number, master in enumerate(manifest.masters, 1)}
        for array, size in zip(arrays, sizes, strict=True):
            argument, address = array.argument, addresses.get(array.argument.name, 0)
            failing = failing_byte(self.conditions, argument, size)
            fields = {
                Entry.DATA: end,
                Entry.SIZE: size,
                Entry.LIMIT: limits[array.number] if array.is_output_stream and argument.stream else NEVER,
                Entry.MASTER: masters.get(argument.bundle or "", 0),
                Entry.BUS_ADDRESS: address,
                Entry.FAILS_AT: NEVER if failing is None else address + failing,
                Entry.WRITTEN: array.is_output,
            }
            rows.append(Row([int(fields.get(field, 0)) for field in Entry], f"the entry of {array.label}"))
            # The last beat of an array on stream pins may reach past its end.
            end += room(size + array.beat_bytes)
        rows += [Row([0] * len(Counter), "the counters of a master") for _ in masters]
        return Plan(rows + [Row(step, step.action.name) for step in steps], end)

    def _header(self, script_at: int) -> Row:
        conditions = self.conditions
        fields = {
            Header.SCRIPT: script_at,
            Header.MAX_CYCLES: self.max_cycles,
            Header.READ_LATENCY: conditions.read_latency,
            Header.WRITE_LATENCY: conditions.write_latency,
            Header.MEMORY_STALLS: round(256 * conditions.memory_stalls),
            Header.STREAM_STALLS: round(256 * conditions.stream_stalls),
            Header.SEED: conditions.stall_seed,
        }
        return Row([int(fields.get(field, 0)) for field in Header], "the header")

    def plan_for(self, held: Sequence[raw.Array], items: Sequence[int]) -> Plan:
        """For arguments as their pins see them. Output stream `n` starts with room for `items[n]`."""
        sizes, limits = [value.nbytes for value in held], [0] * len(held)
        for array in (array for array in self.arrays if array.is_output_stream):
            n, most = array.number, room_for(held[array.number]) if array.argument.stream else 1
            sizes[n], limits[n] = min(items[n], most) * array.item_bytes, most * array.item_bytes
        return self.plan(sizes, limits)

    def image(self, values: Sequence[raw.Array]) -> Image:
        held = [array.held(value) for array, value in zip(self.arrays, values, strict=True)]
        longest = max((held[array.number].size for array in self.arrays if array.is_stream), default=0)
        image = Image(self.plan_for(held, [_FIRST_ROOM + longest] * len(held)), self.manifest)
        for array, value in zip(self.arrays, held, strict=True):
            if array.starts_undefined and self.reset_at is None:
                image.undefined.append(array.number)
                noise = np.frombuffer(random.Random(1).randbytes(value.nbytes), value.dtype)
                value = array.extended(noise)
            if not array.is_output_stream:
                image.items(array.number)[:] = value.reshape(-1).view(np.uint8)
        return image

    def unload(self, image: Image, values: list[raw.Array], written: Collection[Buffer]) -> None:
        """Leaves in `values` what `Module.run` has to."""
        for array in self.arrays:
            n, argument = array.number, array.argument
            items, moved = image.items(n).view(raw.storage_dtype(array.dtype)), image.entry(n, Entry.MOVED)
            if array.is_stream and argument.register:
                # Its handshake tells of a new status, or of a live value that was not taken.
                values[n] = array.extended(items[: moved & 1])
            elif array.is_stream:
                count = moved // array.item_bytes
                values[n] = array.extended(items[:count]) if argument.written else values[n][count:]
            elif argument.stream and moved < items.nbytes:
                done = "gave" if argument.stream.direction == "output" else "took"
                raise SimulationError(
                    f"the design {done} only {moved // array.item_bytes} of the {items.size} elements of "
                    f"{argument.name}",
                    array.parameter.span,
                )
            elif array.parameter in written:
                # What a master writes is what a host would find, so nothing may tidy it.
                array.restore(items if argument.interface == "m_axi" else array.extended(items), values[n])


def traffic_of(image: Image, manifest: Manifest) -> dict[str, Traffic]:
    return {
        master.bundle: Traffic(*(image[at + counter] for counter in Counter))
        for master, at in zip(manifest.masters, counters_of(manifest), strict=True)
    }
