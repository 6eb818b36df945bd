"""A board made of the Verilated design, and a `pynq` on top of it with the interface of PYNQ's own source."""

from types import SimpleNamespace

import numpy as np

from hls_backends.simulation.arrays import arrays_of
from hls_backends.simulation.calls import Call
from hls_backends.simulation.compiled import CompiledSimulator
from hls_backends.simulation.conditions import Conditions
from hls_backends.simulation.image import Action, Entry, Header, Image, Step, Stop, entries_of
from hls_backends.simulation.outcome import Watch

BASE = 0xA000_0000


def _refuse(line):
    raise AssertionError(line)


class Board:
    """The clock runs only while the host reaches a register."""

    def __init__(self, hw):
        self.manifest, self._arrays = hw.manifest, arrays_of(hw.rtl)
        self._simulator, self._registers = CompiledSimulator(hw.rtl, traces=False), {}
        #: By bus address; and by name, what is left of the transfer on each stream.
        self.memory, self.transfers = {}, {}
        self.bus_errors = {}

    def allocate(self, size):
        address = (5 << 32) + (len(self.memory) << 24)
        self.memory[address] = np.full(size, 0xA5, np.uint8)
        return address

    def read(self, offset):
        return self._access(Step(Action.READ, offset, Header.CONTROL))

    def write(self, offset, value):
        self._registers[offset] = value
        self._access(Step(Action.WRITE, offset, value))

    def _access(self, step):
        manifest, nothing = self.manifest, np.zeros(0, np.uint8)
        addresses = {
            a.name: self._registers.get(a.register.offset, 0)
            | self._registers.get(a.register.offset + 4, 0) << 32
            for a in manifest.arguments
            if a.bundle
        }
        held = [
            self.memory.get(addresses.get(a.name), self.transfers.get(a.name, nothing))
            for a in manifest.arguments
        ]
        addresses = {name: address for name, address in addresses.items() if address in self.memory}
        conditions = Conditions(
            4, 4, addresses=addresses, bus_errors={n: e for n, e in self.bus_errors.items() if n in addresses}
        )
        sizes = [len(items) for items in held]
        image = Image(Call(manifest, self._arrays, conditions, 1000).plan(sizes, sizes), manifest)
        image[Header.SCRIPT] = image.words.nbytes
        image.words = np.append(image.words, np.array([Step(Action.OPEN), step, Step(Action.END)], np.uint64))
        for n, items in enumerate(held):
            image.items(n)[:] = items
            image[entries_of(manifest)[n] + Entry.LIMIT] = len(items)
        self._simulator.call(image, Watch(_refuse))
        assert image[Header.STOP] == Stop.DONE
        for n, (argument, items) in enumerate(zip(manifest.arguments, held, strict=True)):
            items[:] = image.items(n)
            if argument.name in self.transfers:
                self.transfers[argument.name] = items[image.entry(n, Entry.MOVED) :]
        return image[Header.CONTROL]


def pynq_on(board):
    """Buffers are not coherent, so a driver that forgets to flush or invalidate gets old data."""

    class Buffer(np.ndarray):
        device_address = None

        def flush(self):
            board.memory[self.device_address][:] = self.reshape(-1).view(np.uint8)

        def invalidate(self):
            self.reshape(-1).view(np.uint8)[:] = board.memory[self.device_address]

    def allocate(shape, dtype="u4"):
        buffer = np.zeros(shape, dtype).view(Buffer)
        buffer.device_address = board.allocate(buffer.nbytes)
        return buffer

    class MMIO:
        def __init__(self, base_addr, length=4):
            assert base_addr == BASE
            self.read = board.read

        def write(self, offset, data):
            assert offset % 4 == 0 and (type(data) is int or (type(data) is bytes and len(data) % 4 == 0))
            for n, word in enumerate(
                [data] if type(data) is int else np.frombuffer(data, np.uint32).tolist()
            ):
                board.write(offset + 4 * n, word)

    class Channel:
        def __init__(self, name):
            self.name, self.buffer = name, None

        def transfer(self, array, start=0, nbytes=0):
            assert self.buffer is None, "DMA channel not idle"
            self.buffer = array
            board.transfers[self.name] = board.memory[array.device_address][
                start : start + (nbytes or array.nbytes)
            ]

        def wait(self):
            board.read(0x04)
            assert not len(board.transfers[self.name])
            self.buffer = None

    class Overlay:
        def __init__(self, bitfile_name):
            assert bitfile_name.endswith(f"{board.manifest.top}.bit")
            self.ip_dict = {f"{board.manifest.top}_0": {"phys_addr": BASE, "addr_range": 0x10000}}
            for argument in (argument for argument in board.manifest.arguments if argument.stream):
                channel = {"recvchannel" if argument.written else "sendchannel": Channel(argument.name)}
                setattr(self, f"dma_{argument.name}", SimpleNamespace(**channel))

    return SimpleNamespace(allocate=allocate, MMIO=MMIO, Overlay=Overlay)
