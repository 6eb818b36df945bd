"""The words of a deadlock, which are the same on every target."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from allo_like.errors import GENERATED, DeadlockError, Span

_MOST_SHOWN = 12
#: The search for depths that cure a deadlock gives up after about this many looks at a process.
_MOST_GROWTH = 1 << 16


@dataclass(frozen=True)
class Wait:
    """A process that is blocked on a FIFO."""

    process: str
    fifo: str
    #: It waits for room, and otherwise for an item.
    puts: bool
    fill: int
    depth: int
    #: The process at the FIFO's other end, if there is one. If it has no wait, it has finished.
    partner: str = ""
    #: The `put` or the `get`; or, where a target knows only that, the process's "file:line".
    at: Span | str = GENERATED
    #: The other end is the caller's: a top-level stream. With no `fifo`, the process polls in vain.
    outside: bool = False


def fifo_name(stream: str, index: Sequence[int]) -> str:
    return f"{stream}[{', '.join(map(str, index))}]" if index else stream


def stuck(waits: Sequence[Wait]) -> list[Wait]:
    """The waits that no later call can end. A free-running design with none is only idle."""
    waiting_for: dict[str, list[str]] = defaultdict(list)
    for wait in waits:
        waiting_for[wait.partner].append(wait.process)
    pending, idle = [wait.process for wait in waits if wait.outside], set[str]()
    while pending:
        if (process := pending.pop()) not in idle:
            idle.add(process)
            pending += waiting_for[process]
    return [wait for wait in waits if wait.process not in idle]


def blocking(waits: Sequence[Wait]) -> list[Wait]:
    """The waits that hold up the first: a cycle, or one wait for a process that will never act."""
    # In hardware a process can wait for several FIFOs at once. Any one of them is enough to stop it.
    by_process = {wait.process: wait for wait in reversed(waits)}
    chain: dict[str, Wait] = {}
    wait = waits[0]
    while wait.process not in chain:
        chain[wait.process] = wait
        if wait.outside or wait.partner not in by_process:
            return [wait]
        wait = by_process[wait.partner]
    return list(chain.values())[list(chain).index(wait.process) :]


class Cure:
    """Parks's algorithm: at each deadlock, deepen the shallowest full FIFO of the cycle and run on."""

    def __init__(self) -> None:
        self._depths: dict[str, int] = {}
        self._effort = 0
        self._hopeless = False

    def next_to_deepen(self, waits: Sequence[Wait], processes: int) -> Wait | None:
        """The wait whose FIFO is to get one more place. None ends the search."""
        full = [wait for wait in blocking(waits) if wait.puts and not wait.outside]
        self._hopeless = not full
        if not full or self._effort > _MOST_GROWTH:
            return None
        self._effort += processes
        wait = min(full, key=lambda wait: wait.depth)
        self._depths[wait.fifo] = max(wait.depth + 1, self._depths.get(wait.fifo, 0))
        return wait

    def outcome(self, finished: bool) -> dict[str, int] | None:
        """The `cure` of `deadlock`."""
        return self._depths if finished else {} if self._hopeless else None


def deadlock(
    top: str, waits: Sequence[Wait], cure: Mapping[str, int] | None = None, when: str = ""
) -> DeadlockError:
    """`cure` gives the depths with which the run finishes. It is empty if none do, and None if not known."""
    cause = f"{top} is deadlocked" + f": {when}" * bool(when)
    if not waits:
        return DeadlockError(cause)
    core, waiting = blocking(waits), {wait.process for wait in waits}
    lines = _capped([_sentence(wait, waiting) for wait in core], "in the cycle")
    if others := [wait for wait in waits if wait not in set(core)]:
        lines += ["also waiting:", *_capped([f"  {_sentence(wait, waiting)}" for wait in others], "")]
    return DeadlockError(
        cause,
        [wait.at for wait in core[:_MOST_SHOWN] if isinstance(wait.at, Span)],
        witness=("a cycle of waits" if core[-1].partner in waiting - {""} else "a wait that cannot end")
        + "".join(f"\n  {line}" for line in lines),
        remedy=_remedy(core, cure),
    )


def _capped(lines: list[str], where: str) -> list[str]:
    more = f"and {len(lines) - _MOST_SHOWN} more {where}".rstrip()
    return lines if len(lines) <= _MOST_SHOWN else [*lines[:_MOST_SHOWN], more]


def _sentence(wait: Wait, waiting: set[str]) -> str:
    who = wait.process + f" ({wait.at})" * (wait.at not in (GENERATED, ""))
    if wait.outside and not wait.fifo:
        return f"{who} polls, and no item moves"
    if wait.outside:
        state = "room in the output {}, which is full" if wait.puts else "the input {}, which is used up"
        return f"{who} waits for {state.format(wait.fifo)}"
    need, role = ("room in", "reader") if wait.puts else ("an item from", "writer")
    other = f"its {role} is {wait.partner}" if wait.partner else f"it has no {role}"
    finished = ", which has finished" * bool(wait.partner and wait.partner not in waiting)
    return f"{who} waits for {need} {wait.fifo}, which holds {wait.fill} of {wait.depth}; {other}{finished}"


def _remedy(core: Sequence[Wait], cure: Mapping[str, int] | None) -> str:
    if core[-1].outside:
        more = f"a list for {core[-1].fifo}" if core[-1].puts else "more items"
        return f"pass {more}; only a design with a `while True` goes on in the next call"
    if cure:
        depths = _capped([f"a depth of {depth} for {fifo}" for fifo, depth in cure.items()], "")
        return f"this run finishes with {', '.join(depths)}"
    if cure is None and (full := [wait.fifo for wait in core if wait.puts]):
        return f"deepen {' or '.join(full[:_MOST_SHOWN])}, or get its items sooner"
    return "no depth cures this: give every get its put, and start each feedback loop with a put"
