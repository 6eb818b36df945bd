"""`allo-like tune`: the autoscheduler, for one budget or for the whole front."""

import ast
import contextlib
import dataclasses
import inspect
from collections.abc import Iterator
from concurrent.futures import Executor
from pathlib import Path
from types import ModuleType
from typing import TYPE_CHECKING, Annotated, TypedDict

import typer

from allo_like.cli.common import Design, Exit, Inputs, Json, Result, Seed, Size, described
from allo_like.cli.designs import SCRIPT_NAME, inputs_in, load
from allo_like.errors import ConfigError

if TYPE_CHECKING:
    from allo_like.exploration import Sweep
    from allo_like.pareto import Front

Limit = Annotated[int | None, typer.Option(min=0, help="A limit. [default: the device's]")]


class Budget(TypedDict):
    dsp: int | None
    lut: int | None
    bram: int | None


def tune(
    design: Design,
    device: Annotated[str, typer.Option(help="Such as ecp5-85f, u280 or pynqz2.")] = "ecp5-85f",
    frequency: Annotated[float, typer.Option(help="The clock, in MHz.")] = 100,
    dsp: Limit = None,
    lut: Limit = None,
    bram: Limit = None,
    output: Annotated[
        Path | None, typer.Option("--output", "-o", dir_okay=False, help="A file for the schedule's Python.")
    ] = None,
    front: Annotated[bool, typer.Option("--front", help="Also list the best smaller designs.")] = False,
    plot: Annotated[
        Path | None, typer.Option(dir_okay=False, help="Draw the front in a .svg, .png or .pdf.")
    ] = None,
    simulate: Annotated[bool, typer.Option(help="Count cycles and check results in Verilator.")] = True,
    synthesize: Annotated[bool, typer.Option("--synth", help="Measure the area with Yosys.")] = False,
    jobs: Annotated[int, typer.Option("--jobs", "-j", min=1, help="Processes that measure at once.")] = 1,
    inputs: Inputs = None,
    seed: Seed = 0,
    size: Size = None,
    as_json: Json = False,
) -> Result:
    """Find the fastest schedule within a budget.

    With --synth, fail if Yosys finds it over the budget.
    """
    from allo_like.autoscheduler import BudgetError
    from allo_like.exploration import Sweep, explore, unscheduled

    if synthesize and not simulate:
        raise ConfigError("only designs that are simulated get synthesised", remedy="drop --no-simulate")
    subject, given = unscheduled(load(design, size)), inputs_in(inputs)
    _check_destinations(output, plot, subject.home)
    budget = Budget(dsp=dsp, lut=lut, bram=bram)
    try:
        with _workers(jobs) as executor:
            if front or plot:
                found = explore(
                    subject,
                    device,
                    **budget,
                    frequency=frequency,
                    confirm=None if simulate else 0,
                    synthesize=synthesize,
                    inputs=given,
                    seed=seed,
                    executor=executor,
                )
            else:
                sweep = Sweep(subject, device, frequency, synthesize, given, seed, executor)
                found = _fastest(sweep, budget, simulate)
    except BudgetError as error:
        facts = described(error) | {"smallest": dataclasses.asdict(error.smallest)}
        return Result({"error": facts}, f"{type(error).__name__}: {error}", Exit.REFUSED)
    return _result(found, budget, output, plot, subject.home)


def _check_destinations(output: Path | None, plot: Path | None, home: ModuleType | None) -> None:
    """Before the search, which may take minutes."""
    from allo_like.pareto import plot_format

    for path in (output, plot):
        if path and not path.parent.is_dir():
            raise ConfigError(f"there is no folder {path.parent}")
    if plot:
        plot_format(plot)
    if output and output.exists() and home and output.samefile(inspect.getfile(home)):
        raise ConfigError(f"{output} holds the design itself", remedy="give the schedule a file of its own")


def _fastest(sweep: "Sweep", budget: Budget, simulate: bool) -> "Front":
    """A front of one point."""
    from allo_like.autoscheduler import autoschedule
    from allo_like.pareto import Front, Point

    s = autoschedule(sweep.subject.schedule, sweep.device, **budget, frequency=sweep.frequency)
    assert s.cost_estimate
    points = [Point(s, s.cost_estimate)]
    measured = tuple(sweep.measure(points) if simulate else points)
    return Front(s.top_func_name, sweep.device, sweep.frequency, measured, sweep.ran, sweep.recalled)


@contextlib.contextmanager
def _workers(jobs: int) -> Iterator[Executor | None]:
    if jobs == 1:
        yield None
        return
    import multiprocessing
    from concurrent.futures import ProcessPoolExecutor

    # A fork would copy the locks of this process's threads.
    with ProcessPoolExecutor(jobs, multiprocessing.get_context("spawn")) as pool:
        yield pool


def _result(
    found: "Front",
    budget: Budget,
    output: Path | None,
    plot: Path | None,
    home: ModuleType | None = None,
) -> Result:
    """The chosen design is the fastest that fits as measured. The text can be run as Python."""
    fits = any(point.fits(**budget) for point in found)
    chosen = found.best(**budget) if fits else found[-1]
    notes = [*str(found).splitlines(), *[f"The schedule is #{found.index(chosen)}."] * (len(found) > 1)]
    if output:
        script = chosen.schedule.script
        output.write_text(_imports(script, home, output.parent) + script, encoding="utf-8")
    if plot:
        found.plot(plot)
    notes += [f"wrote {path}" for path in (output, plot) if path]
    notes += [] if fits else ["FAIL: the measured area is over the budget"]
    text = "\n".join([chosen.schedule.script, *(f"# {' '.join(note.splitlines())}" for note in notes)])
    return Result(found.data() | {"best": chosen.data()}, text, Exit.OK if fits else Exit.FAILED)


def _imports(script: str, home: ModuleType | None, folder: Path) -> str:
    """The lines that let a schedule's Python run as a file in `folder`, as far as `home` has its names."""
    lines = ["import allo_like as allo"]
    used = {node.id for node in ast.walk(ast.parse(script)) if isinstance(node, ast.Name)}
    made = {line.partition(" = ")[0] for line in script.splitlines()}
    needed = sorted(used - made - {"allo"})
    module = _import_name(home, folder) if home else None
    if found := [name for name in needed if module and hasattr(home, name)]:
        lines.append(f"from {module} import {', '.join(found)}")
    if missing := [name for name in needed if name not in found]:
        lines.append(f"# Import or define {', '.join(missing)} here.")
    return "\n".join([*lines, "", ""])


def _import_name(module: ModuleType, folder: Path) -> str | None:
    """What a file in `folder` calls the module, if it can import it."""
    if module.__name__ != SCRIPT_NAME:
        return module.__name__
    file = Path(inspect.getfile(module))
    is_importable = file.suffix == ".py" and file.stem.isidentifier() and file.parent.samefile(folder)
    return file.stem if is_importable else None
