import random

import pytest

from hls_backends import cores, tools
from hls_backends.project import write_files
from hls_backends.simulation.verilator import find_verilator

FIFOS = [(1, 1), (40, 1), (1, 2), (40, 2), (40, 3), (1, 4), (40, 7), (40, 64), (40, 65), (40, 128)]
RAMS = [
    (1, 1, ["rw"], [1], "AUTO"),
    (9, 2, ["r", "w"], [], "LUTRAM"),
    (9, 3, ["r", "r"], [-1, 2, -3], "BRAM"),
    (70, 100, ["rw", "rw"], [5] * 100, "URAM"),
    (11, 257, ["r"], range(257), "LUTRAM"),
    (8, 5000, ["w", "r", "r"], [0] * 5000, "SRL"),
]


def test_no_lint_warning(tmp_path):
    files = {f"f{n}.v": cores.fifo(f"f{n}", *shape) for n, shape in enumerate(FIFOS)}
    files |= {f"r{n}.v": cores.ram(f"r{n}", *shape) for n, shape in enumerate(RAMS)}
    write_files(tmp_path, files)
    verilator = find_verilator()
    env = verilator.link_into(tmp_path)
    for name in files:
        assert "%" not in tools.run([verilator.program, "--lint-only", "-Wall", name], tmp_path, env).stdout


def run_icarus(folder, text):
    (folder / "test.v").write_text(text)
    tools.run(["iverilog", "-g2005", "test.v"], folder)
    return tools.run(["vvp", "a.out"], folder).stdout.splitlines()


@pytest.mark.system
@pytest.mark.parametrize(("width", "depth"), FIFOS)
def test_a_fifo_is_a_queue_cycle_for_cycle(tmp_path, width, depth):
    rng, queue, steps, expected = random.Random(depth), [], [], []
    for cycle in range(4000):
        # Phases that hover near empty, fill it, hover near full and drain it.
        bias = (0.5, 0.9, 0.5, 0.1)[cycle // 250 % 4]
        write, read = len(queue) < depth and rng.random() < bias, bool(queue) and rng.random() > bias
        item = rng.getrandbits(width)
        expected.append(f"{len(queue)} {len(queue) < depth:d} {bool(queue):d} {queue[0] if queue else 0}")
        steps.append(f"step({write:d}, {read:d}, {width}'d{item if write else 'x'});")
        queue = queue[read:] + [item] * write
    bench = f"""
        module test;
            reg clock = 0, reset = 1, write, read;
            reg [{width - 1}:0] din;
            wire [{width - 1}:0] dout;
            wire full_n, empty_n;
            fifo dut (clock, reset, din, write, full_n, dout, read, empty_n);
            task step(input w, input r, input [{width - 1}:0] d);
                begin
                    {{clock, reset, write, read, din}} = {{2'b00, w, r, d}};
                    #1 $display("%0d %0d %0d %0d", dut.count, full_n, empty_n, empty_n ? dout : 1'b0);
                    clock = 1;
                    #1;
                end
            endtask
            initial begin #1 clock = 1; #1; {" ".join(steps)} end
        endmodule
    """
    assert run_icarus(tmp_path, cores.fifo("fifo", width, depth) + bench) == expected


@pytest.mark.system
def test_a_ram_starts_with_its_data_and_holds_its_answer(tmp_path):
    bench = """
        module test;
            reg clock = 0, ce, we;
            reg [1:0] address;
            wire signed [8:0] q;
            ram dut (clock, address, ce, we, 9'd77, q);
            task step(input [3:0] pins);
                begin {clock, ce, we, address} = pins; #1 clock = 1; #1 $display("%0d", q); end
            endtask
            initial begin step(4'b1010); step(4'b0101); step(4'b1100); step(4'b1001); step(4'b1000); end
        endmodule
    """
    ram = cores.ram("ram", 9, 3, ["rw"], [-1, 2, -256])
    assert run_icarus(tmp_path, ram + bench) == ["-256", "-256", "-256", "2", "77"]
