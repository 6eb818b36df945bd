"""What `build` returns for an HLS target."""

from __future__ import annotations

import shutil
import tempfile
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from allo_like.analysis.effects import Effects
from allo_like.errors import ConfigError, ToolError
from allo_like.ir.stmt import Design
from allo_like.runtime.module import Module
from allo_like.targets import BuildOptions
from hls_backends import tools
from hls_backends.project import write_project
from hls_backends.vitis import wire
from hls_backends.vitis.program import translate
from hls_backends.vitis.project import project_files, vendor_commands
from hls_backends.vitis.settings import settings_of
from hls_backends.vitis.sources import Sources

if TYPE_CHECKING:
    from hls_backends.vitis.csim import Simulation


def build(design: Design, options: BuildOptions) -> HLSModule:
    return HLSModule(design, options)


class HLSModule(Module):
    def __init__(self, design: Design, options: BuildOptions) -> None:
        self._settings = settings_of(options)
        self._design, self._original = design, options.original or design
        super().__init__(design.top, Effects(design).of_function(design.top_name)[1])
        self._program = translate(design, self._settings)
        self.mode = options.mode
        self.project = None if options.project is None else Path(options.project).absolute()
        if self.project:
            write_project(self.project, self._files)

    @cached_property
    def _files(self) -> dict[str, str]:
        return project_files(self._program, self._original)

    @cached_property
    def hls_code(self) -> str:
        """The project's `kernel.cpp`; with no project, one file that stands alone."""
        return self._files["kernel.cpp"] if self.project else Sources(self._program).single_file()

    @property
    def host_code(self) -> str:
        """The test bench."""
        return self._files["host.cpp"]

    @cached_property
    def module(self) -> str:
        """The design as MLIR, as `Schedule.module` gives it."""
        from allo_like.mlir import mlir_text

        return mlir_text(self._design)

    def __str__(self) -> str:
        if self.mode is None:
            return self.hls_code
        return f"HLSModule({self._design.top_name}, {self.mode}, {self.project})"

    def write_inputs(self, /, *args: Any, **kwargs: Any) -> None:
        """Makes the project's test bench use these arguments and not generated ones."""
        self._store_inputs(self.bind(*args, **kwargs).values)

    def _store_inputs(self, values: list[np.ndarray]) -> None:
        (self._folder() / "inputs.dat").write_bytes(wire.encoded(values))

    def __call__(self, /, *args: Any, **kwargs: Any) -> Any:
        if self.mode is None:
            raise ConfigError(
                "a module with no mode is only its code", remedy='build with mode="csim" to run it'
            )
        if self._settings.uses_gxx:
            return super().__call__(*args, **kwargs)
        self._vendor_command()
        if not (args or kwargs):
            return self._run_vendor_tool({})
        if not {"csim", "cosim"}.intersection(self._settings.steps):
            raise ConfigError(
                f"mode {self.mode!r} does not run the kernel", remedy="call it with no arguments"
            )
        return super().__call__(*args, **kwargs)

    @cached_property
    def _simulation(self) -> Simulation:
        from hls_backends.vitis.csim import Simulation

        return Simulation(Sources(self._program), self._design)

    def run(self, values: list[np.ndarray]) -> None:
        if self._settings.uses_gxx:
            self._simulation.run(values)
            return
        self._store_inputs(values)
        with tempfile.TemporaryDirectory() as scratch:
            outputs = Path(scratch, "outputs.dat")
            self._run_vendor_tool({"ALLO_OUTPUTS": str(outputs)})
            if not outputs.exists():
                raise ToolError(
                    "the HLS tool did not run the test bench", remedy=f"see its log in {self.project}"
                )
            with outputs.open("rb") as file:
                wire.copy_back(values, wire.read(file), [p in self.written for p in self.function.signature])

    def _folder(self) -> Path:
        if self.project is None:
            raise ConfigError("this module has no project", remedy='build it with project="name.prj"')
        return self.project

    def _vendor_command(self) -> list[str]:
        commands = vendor_commands(self._settings)
        for command in commands:
            if shutil.which(command[0]):
                return command
        raise ToolError(
            f"mode {self.mode!r} needs {' or '.join(command[0] for command in commands)} on PATH",
            remedy='source the tool\'s settings64.sh, or build with mode="csim", which needs only g++',
        )

    def _run_vendor_tool(self, variables: dict[str, str]) -> None:
        tools.run(self._vendor_command(), cwd=self._folder(), env=variables)
