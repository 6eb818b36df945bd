"""What `build` returns for an HLS target."""

from __future__ import annotations

import tempfile
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from allo_like.analysis.effects import Effects
from allo_like.errors import ConfigError, ToolError
from allo_like.ir.stmt import Design
from allo_like.runtime.extents import crop, padded
from allo_like.runtime.module import Module
from allo_like.targets import BuildOptions
from hls_backends.project import write_project
from hls_backends.vitis import wire
from hls_backends.vitis.flows import Flow
from hls_backends.vitis.program import translate
from hls_backends.vitis.project import project_files
from hls_backends.vitis.settings import settings_of
from hls_backends.vitis.sources import Sources

if TYPE_CHECKING:
    from hls_backends.vitis.csim import Simulation
    from hls_backends.vitis.reports import VendorReport


def build(design: Design, options: BuildOptions) -> HLSModule:
    return HLSModule(design, options)


class HLSModule(Module):
    def __init__(self, design: Design, options: BuildOptions) -> None:
        self._settings = settings_of(options)
        self._design, self._original = design, options.original or design
        super().__init__(design.top, Effects(design).of_function(design.top_name)[1], design)
        self._program = translate(design, self._settings)
        self._flow = Flow(self._program.layout)
        #: Sentences about the requests that the C++ could not meet.
        self.notes = self._program.layout.notes
        #: Of the last call that ran the vendor's tools.
        self.vendor_report: VendorReport | None = None
        self.mode = options.mode
        self.project = None if options.project is None else Path(options.project).absolute()
        if self.project:
            write_project(self.project, self._files)

    @cached_property
    def _files(self) -> dict[str, str]:
        return project_files(self._program, self._flow, self._original)

    @cached_property
    def hls_code(self) -> str:
        """The project's `kernel.cpp`; with no project, one file that stands alone."""
        return self._files["kernel.cpp"] if self.project else Sources(self._program).single_file()

    @property
    def host_code(self) -> str:
        """The test bench, which is also the XRT host."""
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
        self._store_inputs(self._at_ports(self.bind(*args, **kwargs).values))

    def _at_ports(self, values: list[np.ndarray]) -> list[np.ndarray]:
        ports = zip(self._program.layout.shell.ports, values, strict=False)
        return [value if port.is_dense else padded(value, port.param) for port, value in ports]

    def _store_inputs(self, values: list[np.ndarray]) -> None:
        (self._folder() / "inputs.dat").write_bytes(wire.encoded(values))

    def __call__(self, /, *args: Any, **kwargs: Any) -> Any:
        if self.mode is None:
            raise ConfigError(
                "a module with no mode is only its code", remedy='build with mode="csim" to run it'
            )
        if self._settings.uses_gxx:
            return super().__call__(*args, **kwargs)
        from hls_backends.vitis.vendor import require_tools

        has_arguments = bool(args or kwargs)
        require_tools(self._flow, self._flow.stages(has_arguments))
        if not has_arguments:
            return self._run_vendor_tools(None)
        if not self._flow.takes_arguments:
            raise ConfigError(
                f"mode {self.mode!r} does not run the kernel on this machine",
                remedy="call it with no arguments",
            )
        return super().__call__(*args, **kwargs)

    @cached_property
    def _simulation(self) -> Simulation:
        from hls_backends.vitis.csim import Simulation

        return Simulation(Sources(self._program), self._design)

    def run(self, values: list[np.ndarray]) -> None:
        stored = self._at_ports(values)
        self._run(stored)
        for position, param in enumerate(self.function.signature):
            if param in self.ports:
                values[position] = stored[position]
            elif param in self.written:
                crop(stored[position], values[position])

    def _run(self, values: list[np.ndarray]) -> None:
        if self._settings.uses_gxx:
            self._simulation.run(values)
            return
        self._store_inputs(values)
        with tempfile.TemporaryDirectory() as scratch:
            outputs = Path(scratch, "outputs.dat")
            self._run_vendor_tools(outputs)
            if not outputs.exists():
                raise ToolError(
                    "the HLS tool did not run the test bench", remedy=f"see its log in {self.project}"
                )
            with outputs.open("rb") as file:
                signature = self.function.signature
                streams = list(map(signature.index, self.ports))
                wire.copy_back(values, wire.read(file), [p in self.written for p in signature], streams)

    def _folder(self) -> Path:
        if self.project is None:
            raise ConfigError("this module has no project", remedy='build it with project="name.prj"')
        return self.project

    def _run_vendor_tools(self, outputs: Path | None) -> VendorReport:
        from hls_backends.vitis.vendor import run_stages

        """The test bench leaves its results in `outputs`."""
        self.vendor_report = None
        variables = {"ALLO_OUTPUTS": str(outputs)} if outputs else {}
        self.vendor_report = run_stages(
            self._flow, self._flow.stages(bool(outputs)), self._folder(), variables
        )
        return self.vendor_report
