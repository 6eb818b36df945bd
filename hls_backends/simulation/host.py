"""The script of one call: what a driver does with the register map, in order."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple

from allo_like.ir.interface import CONTROL, GLOBAL_ENABLE, INTERRUPT_ENABLE, INTERRUPT_STATUS
from hls_backends.manifest import Manifest, Register
from hls_backends.simulation.arrays import Array
from hls_backends.simulation.image import Action, Entry, Header, Step, entries_of


class LateWrite(NamedTuple):
    """A new raw value for a live register, which the host begins to write so many cycles after the start."""

    cycle: int
    register: Register
    value: int


def script(
    manifest: Manifest,
    arrays: Sequence[Array],
    sizes: Sequence[int],
    addresses: Mapping[str, int],
    late_writes: Sequence[LateWrite] = (),
    reset_at: int | None = None,
) -> list[Step]:
    """`sizes` has the bytes of each argument. With `reset_at`, the call ends in a reset at that cycle."""
    steps = [*_arguments(manifest, arrays, sizes, addresses), *_start(manifest)]
    for write in sorted(late_writes, key=lambda write: write.cycle):
        if reset_at is None or write.cycle < reset_at:
            steps.append(Step(Action.UNTIL, write.cycle))
            steps += [*_written(write.register, write.value), _commit(write.register)]
    if reset_at is not None:
        return [*steps, Step(Action.UNTIL, reset_at), Step(Action.RESET), Step(Action.END)]
    return [*steps, *_finish(manifest), *_results(manifest, arrays), Step(Action.END)]


def ends_in_interrupt(manifest: Manifest) -> bool:
    return manifest.control == "s_axilite" and not manifest.free_running


def _written(register: Register, value: int) -> list[Step]:
    words = range(register.words)
    return [Step(Action.WRITE, register.offset + 4 * n, value >> 32 * n & 0xFFFF_FFFF) for n in words]


def _commit(register: Register) -> Step:
    assert register.handshake is not None
    return Step(Action.WRITE, register.handshake, 1)


def _arguments(
    manifest: Manifest, arrays: Sequence[Array], sizes: Sequence[int], addresses: Mapping[str, int]
) -> Iterator[Step]:
    live: list[Step] = []
    for array, entry, size in zip(arrays, entries_of(manifest), sizes, strict=True):
        argument, register = array.argument, array.argument.register
        if register is None:
            continue
        send = Step(Action.SEND, register.offset, entry + Entry.DATA, register.words)
        if argument.interface == "m_axi":
            yield from _written(register, addresses[argument.name])
        elif array.is_stream:
            live += [send, _commit(register)] if size and not argument.written else []
        elif not array.is_result:
            yield send
    # A design with no control begins once it has these, and must find its other arguments then.
    yield from live


def _start(manifest: Manifest) -> Iterator[Step]:
    if ends_in_interrupt(manifest):
        yield from (Step(Action.WRITE, GLOBAL_ENABLE, 1), Step(Action.WRITE, INTERRUPT_ENABLE, 1))
    if manifest.control == "s_axilite":
        yield Step(Action.START, CONTROL, 1)
    yield Step(Action.OPEN)


def _finish(manifest: Manifest) -> Iterator[Step]:
    if not manifest.free_running:
        yield Step(Action.WAIT)
    # A stream's last items may still be on their way out after done.
    if manifest.free_running or any(a.stream and a.stream.direction == "output" for a in manifest.arguments):
        yield Step(Action.DRAIN)
    if ends_in_interrupt(manifest):
        yield from (Step(Action.READ, CONTROL, Header.CONTROL), Step(Action.WRITE, INTERRUPT_STATUS, 1))
    if manifest.slave:
        yield Step(Action.READ, manifest.slave.status, Header.STATUS)


def _results(manifest: Manifest, arrays: Sequence[Array]) -> Iterator[Step]:
    for array, entry in zip(arrays, entries_of(manifest), strict=True):
        argument, register = array.argument, array.argument.register
        if register is None or argument.interface == "m_axi":
            continue
        if register.handshake is not None:
            yield Step(Action.READ, register.handshake, entry + Entry.MOVED)
        if array.is_output:
            yield Step(Action.FETCH, register.offset, entry + Entry.DATA, register.words)
