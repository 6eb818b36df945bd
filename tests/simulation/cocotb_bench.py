"""The half of `cocotb_kit` that runs inside Icarus. It knows a design only by its manifest.json.

cocotbext-axi is the host, the memory, the sources and the sinks. Nothing of the built-in bench is used.
"""

import logging
import os
import random
from multiprocessing.connection import Client

import cocotb
from cocotb.clock import Clock
from cocotb.triggers import ClockCycles, FallingEdge, RisingEdge, gather, select
from cocotb.utils import get_sim_time
from cocotbext.axi import AxiBus, AxiLiteBus, AxiLiteMaster, AxiResp, AxiSlave, AxiStreamBus, AxiStreamSink
from cocotbext.axi.sparse_memory import SparseMemory
from cocotbext.axi.stream import define_stream

PERIOD_NS = 10
#: Bytes of noise on each side of an array, which have to be there after the call.
GUARD = 192


def channels_of(port):
    write, read = port.write_if, port.read_if
    return [write.aw_channel, write.w_channel, write.b_channel, read.ar_channel, read.r_channel]


class Memory:
    """Answers an access of a `failing` byte with SLVERR, and notes each one that is outside the arrays."""

    def __init__(self):
        self.bytes = SparseMemory(2**64)
        self.arrays, self.outputs, self.failing, self.strays = [], [], [], []

    def _fail(self, address, length):
        if any(address <= byte < address + length for byte in self.failing):
            raise OSError("an injected error")

    async def read(self, address, length):
        if not any(address < array.stop and address + length > array.start for array in self.arrays):
            self.strays.append(f"a read of {address:#x}")
        self._fail(address, length)
        return self.bytes.read(address, length)

    async def write(self, address, data):
        if not any(address in array and address + len(data) <= array.stop for array in self.outputs):
            self.strays.append(f"a write of {len(data)} bytes to {address:#x}")
        self._fail(address, len(data))
        self.bytes.write(address, data)


class Design:
    def __init__(self, dut, prefix, manifest):
        self.dut, self.prefix, self.manifest, self.clock = dut, prefix, manifest, dut.ap_clk
        self.arguments, self.slave = manifest["arguments"], manifest["slave"]
        assert not any(argument["banks"] for argument in self.arguments), "this bench has no RAM ports"
        self.reset_level = manifest["reset"] == "ap_rst"
        common = {
            "clock": self.clock,
            "reset": self.pin(manifest["reset"]),
            "reset_active_level": self.reset_level,
        }
        self.memory, self.channels = Memory(), []
        if self.slave:
            self.host = AxiLiteMaster(AxiLiteBus.from_prefix(dut, prefix + self.slave["prefix"]), **common)
            self.channels += channels_of(self.host)
        for master in manifest["masters"]:
            bus = AxiBus.from_prefix(dut, prefix + master["prefix"])
            self.channels += channels_of(AxiSlave(bus, target=self.memory, **common))
        self.ports = {n: self.port(a["stream"], common) for n, a in enumerate(self.arguments) if a["stream"]}
        self.channels += self.ports.values()

    def pin(self, name):
        return self.dut[self.prefix + name]

    def port(self, stream, common):
        """An array with TLAST is one frame. Anything else goes beat by beat, with any TUSER and TLAST."""
        if stream["last"]:
            bus = AxiStreamBus.from_prefix(self.dut, self.prefix + stream["valid"].removesuffix("_TVALID"))
            return AxiStreamSink(bus, **common)
        valid, ready = self.prefix + stream["valid"], self.prefix + stream["ready"]
        pins = [valid, ready, *(self.prefix + field["pin"] for field in stream["fields"])]
        bus, _, source, sink, _ = define_stream("Port", pins, valid_signal=valid, ready_signal=ready)
        return (source if stream["direction"] == "input" else sink)(bus(self.dut), **common)

    async def reset(self):
        self.pin(self.manifest["reset"]).value = self.reset_level
        if self.manifest["control"] == "ap_ctrl_hs":
            self.pin("ap_start").value = 0
        await ClockCycles(self.clock, 2)
        for port in self.ports.values():
            port.clear()
        self.pin(self.manifest["reset"]).value = not self.reset_level
        await RisingEdge(self.clock)

    async def write(self, offset, data):
        data = data.to_bytes(4, "little") if isinstance(data, int) else data
        assert (await self.host.write(offset, data)).resp == AxiResp.OKAY

    async def read(self, offset):
        return await self.host.read_dword(offset)

    async def commit(self, register, data):
        await self.write(register["offset"], data[: 4 * register["words"]])
        await self.write(register["handshake"], 1)

    async def shake(self, chance, dice):
        while True:
            for channel in self.channels:
                channel.pause = dice.random() < chance
            await RisingEdge(self.clock)

    async def serve(self, request):
        """`request` is a call, or a list of accesses: (offset,) reads and (offset, value) writes."""
        if isinstance(request, list):
            return [await (self.write if len(access) == 2 else self.read)(*access) for access in request]
        run = Run(self, request)
        shaking = cocotb.start_soon(self.shake(request["stalls"], run.dice))
        first, reply = await select(run.whole(), ClockCycles(self.clock, request["max_cycles"]))
        shaking.cancel()
        for channel in self.channels:
            channel.pause = False
        assert first == 0, f"not done after {request['max_cycles']} cycles"
        return reply


class Run:
    """One call."""

    def __init__(self, design, job):
        self.design, self.job, self.dice = design, job, random.Random(job["seed"])
        self.data, self.clock = list(job["data"]), design.clock
        self.guards = {}

    async def whole(self):
        design = self.design
        self.place_arrays()
        await self.set_arguments()
        await self.start()
        began = get_sim_time("ns")
        self.feed()
        writing = cocotb.start_soon(self.write_late(began))
        if self.job["reset_at"] is not None:
            await ClockCycles(self.clock, self.job["reset_at"])
            writing.cancel()
            return await design.reset()
        if not design.manifest["free_running"]:
            await self.wait_for_done()
        ended = get_sim_time("ns")
        # What a master has written must be there at done, not some time after.
        self.collect_arrays()
        await writing
        if design.ports:
            last_move = await self.drain()
            ended = last_move if design.manifest["free_running"] else ended
        await self.collect_others()
        assert not design.memory.strays, f"outside the arguments: {design.memory.strays[:3]}"
        status_pin = design.manifest["status"]
        status = await design.read(design.slave["status"]) if design.slave else 0
        status |= int(design.pin(status_pin).value) if status_pin else 0
        return {"data": self.data, "status": status, "cycles": round((ended - began) / PERIOD_NS)}

    def each(self, *interfaces):
        return [(n, a) for n, a in enumerate(self.design.arguments) if a["interface"] in interfaces]

    def place_arrays(self):
        memory, addresses = self.design.memory, self.job["addresses"]
        spans = {
            n: range(addresses[a["name"]], addresses[a["name"]] + len(self.data[n]))
            for n, a in self.each("m_axi")
        }
        memory.arrays, memory.strays = list(spans.values()), []
        memory.outputs = [spans[n] for n, a in self.each("m_axi") if a["written"]]
        errors = self.job["bus_errors"]
        memory.failing = [
            spans[n].start + errors[a["name"]] * a["item_bytes"]
            for n, a in self.each("m_axi")
            if a["name"] in errors
        ]
        for n, span in spans.items():
            self.guards[n] = self.dice.randbytes(GUARD)
            memory.bytes.write(span.start - GUARD, self.guards[n] + self.data[n] + self.guards[n])

    async def set_arguments(self):
        design = self.design
        for n, argument in self.each("ap_none"):
            if argument["role"] != "result":
                design.pin(argument["pin"]).value = (
                    int.from_bytes(self.data[n], "little") % 2 ** argument["width"]
                )
        for _, argument in self.each("m_axi"):
            address = self.job["addresses"][argument["name"]]
            await design.write(argument["register"]["offset"], address.to_bytes(8, "little"))
        registers = [(n, a["register"]) for n, a in self.each("s_axilite") if n in self.job["given"]]
        for n, register in registers:
            if n not in self.job["streams"]:
                await design.write(register["offset"], self.data[n][: 4 * register["words"]])
        for n, register in registers:
            if n in self.job["streams"] and self.data[n]:
                await design.commit(register, self.data[n])

    async def start(self):
        design, control = self.design, self.design.manifest["control"]
        if control == "ap_ctrl_hs":
            design.pin("ap_start").value = 1
        elif control == "s_axilite" and design.manifest["free_running"]:
            await design.write(0x00, 1)
        elif control == "s_axilite":
            assert await design.read(0x00) == 0b100, "not idle before the start"
            await design.write(0x04, int(self.job["interrupts"]))
            await design.write(0x08, int(self.job["interrupts"]))
            await design.write(0x00, 1)

    async def write_late(self, began):
        for cycle, n, data in sorted(self.job["late_writes"]):
            await ClockCycles(self.clock, max(1, cycle - round((get_sim_time("ns") - began) / PERIOD_NS)))
            await self.design.commit(self.design.arguments[n]["register"], data)

    async def wait_for_done(self):
        design = self.design
        if design.manifest["control"] == "ap_ctrl_hs":
            await RisingEdge(design.pin("ap_done"))
            await FallingEdge(self.clock)
            for n, argument in self.each("ap_none"):
                if argument["role"] == "result":
                    self.data[n] = int(design.pin(argument["pin"]).value).to_bytes(
                        len(self.data[n]), "little"
                    )
            await RisingEdge(self.clock)
            design.pin("ap_start").value = 0
            return
        interrupt = design.pin(design.slave["interrupt"])
        if not self.job["interrupts"]:
            while not await design.read(0x00) & 0b10:
                await ClockCycles(self.clock, 20)
            assert not interrupt.value, "an interrupt that was not enabled"
            return
        while not interrupt.value:
            await RisingEdge(interrupt)
        self.collect_arrays()
        assert await design.read(0x0C) == 1, "the interrupt's status is not done alone"
        assert await design.read(0x00) & 0b111 == 0b110, "an interrupt, but not done and idle"
        assert interrupt.value, "the interrupt fell before it was acknowledged"
        await design.write(0x0C, 1)
        assert await design.read(0x0C) == 0 and not interrupt.value, "the interrupt stays"

    def streams(self, direction):
        design = self.design
        for n, port in design.ports.items():
            argument = design.arguments[n]
            if argument["stream"]["direction"] == direction:
                yield n, port, argument["stream"], argument["item_bytes"] * argument["stream"]["lanes"]

    def feed(self):
        for n, source, stream, size in self.streams("input"):
            for at in range(0, len(self.data[n]), size):
                item = int.from_bytes(self.data[n][at : at + size], "little")
                pins = {
                    self.design.prefix + f["pin"]: (item >> f["low"]) % 2 ** f["width"]
                    for f in stream["fields"]
                }
                source.send_nowait(source._transaction_obj(**pins))

    async def drain(self):
        """Waits until no item has moved for a while, or the outputs are full. Returns since when."""
        limits = {
            port: self.job["limits"][n] for n, port, _, _ in self.streams("output") if n in self.job["limits"]
        }
        counts, since = None, get_sim_time("ns")
        while get_sim_time("ns") - since < self.job["quiet"] * PERIOD_NS:
            if limits and all(sink.count() >= limit for sink, limit in limits.items()):
                break
            if counts != (counts := [port.count() for port in self.design.ports.values()]):
                since = get_sim_time("ns")
            await RisingEdge(self.clock)
        return since

    def collect_arrays(self):
        for n, guard in self.guards.items():
            name, size = self.design.arguments[n]["name"], len(self.data[n])
            found = self.design.memory.bytes.read(self.job["addresses"][name] - GUARD, size + 2 * GUARD)
            assert found[:GUARD] == guard == found[-GUARD:], f"bytes beside {name} have changed"
            self.data[n] = found[GUARD:-GUARD]
        self.guards = {}

    async def collect_others(self):
        design = self.design
        for n, source, _, size in self.streams("input"):
            # The one on offer stays there for the next call.
            self.data[n] = self.data[n][len(self.data[n]) - source.count() * size :]
            source.clear()
        for n, sink, stream, size in self.streams("output"):
            self.data[n] = bytes(sink.recv_nowait()) if stream["last"] else self.items(n, sink, stream, size)
        for n, argument in self.each("s_axilite"):
            register, size = argument["register"], argument["item_bytes"]
            flag = register["handshake"] is None or await design.read(register["handshake"])
            if n in self.job["streams"] and not flag:
                self.data[n] = b""
            elif argument["written"]:
                assert flag, f"{argument['name']} is not valid"
                size = size if n in self.job["streams"] else len(self.data[n])
                words = (await design.host.read(register["offset"], 4 * register["words"])).data
                self.data[n] = words.ljust(size, b"\0")[:size]

    def items(self, n, sink, stream, size):
        beats = [sink.recv_nowait() for _ in range(min(sink.count(), self.job["limits"].get(n, 2**62)))]
        fields = [(self.design.prefix + f["pin"], 2 ** f["width"], f["low"]) for f in stream["fields"]]
        items = (sum(int(getattr(beat, pin)) % span << low for pin, span, low in fields) for beat in beats)
        return b"".join(item.to_bytes(size, "little") for item in items)


@cocotb.test()
async def serve(dut):
    for name in (f"cocotb.{dut._name}", "py.warnings"):
        logging.getLogger(name).setLevel(logging.ERROR)
    with Client(os.environ["COCOTB_KIT_SOCKET"]) as connection:
        designs = {prefix: Design(dut, prefix, manifest) for prefix, manifest in connection.recv().items()}
        Clock(dut.ap_clk, PERIOD_NS, "ns").start(start_high=False)
        await gather(*(design.reset() for design in designs.values()))
        while requests := connection.recv():
            connection.send(await gather(*(designs[prefix].serve(request) for prefix, request in requests)))
