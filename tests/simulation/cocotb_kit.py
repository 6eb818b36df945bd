"""Runs a built design under cocotb and Icarus, with cocotbext-axi on every bus and random back-pressure.

    with under_cocotb(s.build(target="verilog", configs={"interface": "axi"})) as dut:
        dut(A, B, C)

`dut` is called like any module, and keeps its state from call to call. Every call also checks that no byte
beside an array has changed. Tests that use this need the mark `system`.
"""

import json
import random
import socket
import tempfile
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from multiprocessing.connection import Connection
from pathlib import Path

import numpy as np
from cocotb_tools.runner import get_runner

from allo_like.errors import SimulationError
from allo_like.runtime import raw
from allo_like.runtime.module import Module
from hls_backends.manifest import FAULTS
from hls_backends.project import write_files
from hls_backends.simulation.arrays import arrays_of


class CocotbModule(Module):
    def __init__(self, hw, send, prefix, **settings):
        super().__init__(hw.function, hw.written, hw.design)
        self.manifest, self._arrays, self._send, self._prefix = hw.manifest, arrays_of(hw.rtl), send, prefix
        #: The chance that a channel pauses in a cycle. Each call has other dice.
        self.stalls, self.seed = 0.3, 0
        #: As on the built module, but by default an array straddles 4 KiB, off the bus's alignment.
        self.addresses, self.bus_errors = {}, {}
        #: Whether the host waits for the interrupt. If not, it polls.
        self.interrupts = True
        #: A design with streams has drained when no item has moved for `quiet` cycles.
        self.quiet, self.max_cycles = 100, 100_000
        self.cycles, self._late_writes = None, []
        assert settings.keys() <= vars(self).keys()
        vars(self).update(settings)

    def access(self, *accesses):
        """Each is (offset,) to read a register, or (offset, value) to write one. Returns what was read."""
        return [value for value in self._ask(list(accesses)) if value is not None]

    def write_at(self, cycle, name, value):
        at = [param.name for param in self.function.signature].index(name)
        self._late_writes.append((cycle, at, self._ports[at].entry(value).tobytes()))

    def reset_during(self, cycle, *args, **kwargs):
        self._ask(self.job(self.bind(*args, **kwargs).values, cycle))
        self.forget_inputs()

    def run(self, values):
        """It checks nothing, so it can also give hardware a size that a call would refuse."""
        self.unload(self._ask(self.job(values)), values)

    def _ask(self, request):
        (reply,) = self._send([(self._prefix, request)])
        return reply

    def job(self, values, reset_at=None):
        self.seed += 1
        dice, arrays = random.Random(self.seed), self._arrays
        held = [array.held(value) for array, value in zip(arrays, values, strict=True)]
        addresses = {}
        for array, items in zip(arrays, held, strict=True):
            before_page = 1 + 2 * dice.randrange(max(1, min(items.size // 2, 500)))
            page = (1 + array.number << 32) + 4096 * dice.randrange(100, 1000)
            addresses[array.argument.name] = page - before_page * array.item_bytes
        late_writes, self._late_writes = self._late_writes, []
        return {
            "data": [
                dice.randbytes(v.nbytes) if a.starts_undefined else v.tobytes()
                for a, v in zip(arrays, held, strict=True)
            ],
            "given": {a.number for a in arrays if a.argument.role != "result" and not a.is_output_stream},
            "streams": {a.number for a in arrays if a.is_stream},
            "limits": {
                a.number: held[a.number].size for a in arrays if a.is_output_stream and held[a.number].size
            },
            "addresses": addresses | self.addresses,
            "late_writes": late_writes,
            "reset_at": reset_at,
            **{
                name: getattr(self, name)
                for name in ("stalls", "seed", "bus_errors", "interrupts", "quiet", "max_cycles")
            },
        }

    def unload(self, reply, values):
        self.cycles = reply["cycles"]
        if faults := [fault for bit, fault in enumerate(FAULTS) if reply["status"] >> bit & 1]:
            raise SimulationError(f"the status shows: {', '.join(faults)}")
        for array, data in zip(self._arrays, reply["data"], strict=True):
            items = np.frombuffer(data, raw.storage_dtype(array.dtype))
            items = items if array.argument.interface == "m_axi" else array.extended(items)
            if array.is_stream:
                values[array.number] = items
            elif array.parameter in self.written:
                array.restore(items, values[array.number])


def together(*calls):
    """Makes calls, each (module, *args), of several designs in one top at once. Returns their results."""
    bound = [(module, module.bind(*args)) for module, *args in calls]
    requests = [(module._prefix, module.job(binding.values)) for module, binding in bound]
    for (module, binding), reply in zip(bound, calls[0][0]._send(requests), strict=True):
        module.unload(reply, binding.values)
    return [module.finish(binding) for module, binding in bound]


@contextmanager
def in_one_top(top, text, designs, **settings):
    """`text` has the module `top`: its pins are `ap_clk`, and those of each design after its prefix."""
    with tempfile.TemporaryDirectory() as scratch, socket.socket(socket.AF_UNIX) as server:
        folder, runner = Path(scratch), get_runner("icarus")
        files = {
            f"{n}/{name}": part
            for n, hw in enumerate(designs.values())
            for name, part in hw.rtl.files.items()
        }
        write_files(folder, files | {"top.v": text})
        sources = [folder / name for name in (*files, "top.v")]
        runner.build(sources=sources, hdl_toplevel=top, build_dir=folder, timescale=("1ns", "1ps"))
        server.bind(str(folder / "socket"))
        server.listen()
        server.settimeout(120)
        environment = {"COCOTB_KIT_SOCKET": str(folder / "socket")}
        options = {"extra_env": environment, "log_file": folder / "log"}
        with ThreadPoolExecutor(1) as pool:
            running = pool.submit(runner.test, "tests.simulation.cocotb_bench", top, **options)
            with Connection(server.accept()[0].detach()) as connection:

                def send(requests):
                    connection.send(requests)
                    try:
                        return connection.recv()
                    except EOFError:
                        running.exception()
                        raise AssertionError((folder / "log").read_text()[-4000:]) from None

                connection.send(
                    {p: json.loads(json.dumps(hw.manifest, default=vars)) for p, hw in designs.items()}
                )
                yield [CocotbModule(hw, send, prefix, **settings) for prefix, hw in designs.items()]
                connection.send(None)
                running.result()


@contextmanager
def under_cocotb(hw, **settings):
    with in_one_top(hw.manifest.top, "", {"": hw}, **settings) as (module,):
        yield module
