"""The command line that the design modules share."""

import sys
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from enum import StrEnum
from typing import Annotated, Any, TypeVar

import typer

import allo_like as allo

from .example import Example

T = TypeVar("T")


class Target(StrEnum):
    CPU = "cpu"
    CSIM = "csim"
    VERILOG = "verilog"

    def build(self, s: allo.Schedule) -> Any:
        if self is Target.CSIM:
            return s.build(target="vitis_hls", mode="csim")
        return s.build(target="verilog") if self is Target.VERILOG else s.build()


@contextmanager
def _errors_as_messages() -> Iterator[None]:
    try:
        yield
    except allo.AlloError as error:
        sys.stdout.flush()
        sys.exit(f"{type(error).__name__}: {error}")


def run(command: Callable[..., None]) -> None:
    """Calls `command` with the command line's options. An `AlloError` exits with its message."""
    app = typer.Typer(add_completion=False, pretty_exceptions_enable=False)
    app.command()(command)
    with _errors_as_messages():
        app()


def chosen(choices: Mapping[str, T], name: str, option: str) -> T:
    if name not in choices:
        raise typer.BadParameter(f"use one of: {', '.join(choices)}", param_hint=option)
    return choices[name]


def main(sizes: Mapping[str, tuple[int, ...]], *factories: Callable[..., Example]) -> None:
    """Builds each factory's design at a preset size, and checks it."""

    def check(
        size: Annotated[str, typer.Option(help=f"A preset: {', '.join(sizes)}.")] = "small",
        target: Annotated[Target, typer.Option(help="Where the design runs.")] = Target.CPU,
        seed: Annotated[int, typer.Option(min=0, help="Chooses the inputs.")] = 0,
    ) -> None:
        """Build the design, run it on random inputs and compare it with NumPy."""
        preset = chosen(sizes, size, "--size")
        for factory in factories:
            example = factory(*preset)
            module = target.build(example.schedule())
            example.check(module, seed)
            if target is Target.VERILOG:
                print(module.report)
            print(f"PASS: {example.name} at {preset} on {target} matches NumPy")

    run(check)
