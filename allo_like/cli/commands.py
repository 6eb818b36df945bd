"""The commands that take a design."""

import dataclasses
import warnings
from pathlib import Path
from typing import Annotated, Any

import typer

from allo_like import progress
from allo_like.cli.common import (
    Configs,
    Design,
    Device,
    Exit,
    Frequency,
    Inputs,
    Json,
    Result,
    Seed,
    Size,
    configs_of,
    described,
)
from allo_like.cli.designs import inputs_in, load
from allo_like.errors import ConfigError, SimulationError
from allo_like.subjects import Subject
from allo_like.targets import CPU_TARGETS

Target = Annotated[str, typer.Option("--target", "-t", help="verilog, vitis_hls, vivado_hls or pynq.")]
Place = Annotated[bool, typer.Option("--place", help="Also place and route, to measure the clock.")]


def _built(subject: Subject, target: str, configs: dict[str, Any], **options: Any) -> Any:
    with progress.task(f"compiling {subject.schedule.top_func_name} for {target}"):
        return subject.schedule.build(target, configs=configs, **options)


def _default_project(subject: Subject) -> Path:
    return Path(f"{subject.schedule.top_func_name}.prj")


def _with_project(
    subject: Subject, target: str, configs: dict[str, Any], mode: str | None, folder: Path | None
) -> Any:
    if target in CPU_TARGETS:
        raise ConfigError(f"{target} has no project", remedy=f"use `allo-like cosim --target {target}`")
    return _built(subject, target, configs, mode=mode, project=folder or _default_project(subject))


def build(
    design: Design,
    target: Target = "verilog",
    output: Annotated[
        Path | None, typer.Option("--output", "-o", help="The folder. [default: TOP.prj]")
    ] = None,
    mode: Annotated[
        str | None, typer.Option(help="What an HLS project's run.tcl does. [default: csyn]")
    ] = None,
    size: Size = None,
    device: Device = None,
    frequency: Frequency = None,
    config: Configs = None,
    as_json: Json = False,
) -> Result:
    """Write a design's Verilog or HLS project."""
    configs, subject = configs_of(config, device, frequency), load(design, size)
    top = subject.schedule.top_func_name
    module = _with_project(
        subject, target, configs, mode or (None if target == "verilog" else "csyn"), output
    )
    project = output or _default_project(subject)
    data, text = {"top": top, "target": target, "project": project.absolute()}, f"wrote {project}"
    if target == "verilog":
        return Result(data | {"report": module.report.data()}, f"{module.report}\n\n{text}")
    notes = list(getattr(module, "notes", ()))
    return Result(data | {"notes": notes}, "\n".join([*(f"note: {note}" for note in notes), text]))


def cosim(
    design: Design,
    target: Annotated[
        list[str] | None,
        typer.Option("--target", "-t", help="Repeat it for several. [default: llvm, vitis_hls, verilog]"),
    ] = None,
    runs: Annotated[int | None, typer.Option(min=1, help="How many inputs. [default: 20]")] = None,
    seed: Seed = 0,
    max_cycles: Annotated[int | None, typer.Option(min=1, help="Fail if the Verilog takes more.")] = None,
    inputs: Inputs = None,
    output: Annotated[
        Path, typer.Option("--output", "-o", help="The folder for a failure's waveform.")
    ] = Path(),
    size: Size = None,
    device: Device = None,
    frequency: Frequency = None,
    config: Configs = None,
    as_json: Json = False,
) -> Result:
    """Check each target against the unscheduled kernel.

    The inputs are random values and edge cases.
    """
    from allo_like.testing import CosimFailure, check

    configs, given = configs_of(config, device, frequency), inputs_in(inputs)
    try:
        with warnings.catch_warnings():
            # The result lists them.
            warnings.filterwarnings("ignore", "cosim skipped")
            passed = check(
                load(design, size),
                inputs=given,
                runs=runs,
                seed=seed,
                max_cycles=max_cycles,
                targets=target,
                configs=configs,
                waveforms=output,
            )
    except CosimFailure as failure:
        facts = {name: getattr(failure, name) for name in ("targets", "seed", "run", "waveform")}
        return Result({"error": described(failure) | facts}, f"FAIL: {failure}", Exit.FAILED)
    return Result(vars(passed), str(passed))


def synth(
    design: Design,
    place: Place = False,
    target: Target = "verilog",
    output: Annotated[
        Path | None, typer.Option("--output", "-o", help="An HLS project's folder. [default: TOP.prj]")
    ] = None,
    size: Size = None,
    device: Device = None,
    frequency: Frequency = None,
    config: Configs = None,
    as_json: Json = False,
) -> Result:
    """Measure the area with Yosys, or with the vendor's tool.

    With --place, fail if nextpnr misses the clock.
    """
    configs, subject = configs_of(config, device, frequency), load(design, size)
    top = subject.schedule.top_func_name
    if target != "verilog":
        if place:
            raise ConfigError(
                "--place is for the verilog target", remedy="use `build --mode impl`, then make"
            )
        module = _with_project(subject, target, configs, "csyn", output)
        found = module()
        return Result(
            {"top": top, "project": module.project, "report": dataclasses.asdict(found)}, str(found)
        )
    module = _built(subject, target, configs, project=output)
    area, wanted = module.synthesize(place), module.manifest.frequency_mhz
    data = {"top": top, "frequency_mhz": wanted, **dataclasses.asdict(area)}
    if place and area.fmax_mhz < wanted:
        return Result(data, f"{area}\nFAIL: the clock should be {wanted:g} MHz", Exit.FAILED)
    return Result(data, str(area))


def report(
    design: Design,
    output: Annotated[
        Path | None, typer.Option("--output", "-o", help="The page. [default: TOP.html]")
    ] = None,
    simulate: Annotated[bool, typer.Option(help="Measure cycles, the timeline and FIFO fill.")] = True,
    synthesize: Annotated[bool, typer.Option("--synth", help="Measure the area with Yosys.")] = False,
    place: Place = False,
    inputs: Inputs = None,
    seed: Seed = 0,
    size: Size = None,
    device: Device = None,
    frequency: Frequency = None,
    config: Configs = None,
    as_json: Json = False,
) -> Result:
    """Write one HTML page about the Verilog.

    It shows the processes, a timeline, FIFO fill, each loop's II, and the area.
    """
    from allo_like.inputs import Source

    configs, given, subject = configs_of(config, device, frequency), inputs_in(inputs), load(design, size)
    module = _built(subject, "verilog", configs | {"record_timeline": simulate})
    failure = None
    if simulate:
        arguments = Source(subject, (), given, seed, configs).first_valid()
        try:
            module(**arguments)
        except SimulationError as error:
            # The page shows how far the call came, which is the way to understand a deadlock.
            failure = error
    if synthesize or place:
        module.synthesize(place)
    found = module.report
    page = found.save(output or f"{found.top}.html")
    data, text = {"page": page.absolute(), "report": found.data()}, f"{found}\n\nwrote {page}"
    if failure:
        return Result(data | {"error": described(failure)}, f"{text}\nFAIL: {failure}", Exit.FAILED)
    return Result(data, text)
