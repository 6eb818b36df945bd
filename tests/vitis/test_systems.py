"""What a block needs in someone's system: live registers, checked sizes, its name, its reset and drivers."""

import itertools
import re
import runpy
import subprocess
import sys
from types import SimpleNamespace

import numpy as np
import pytest

import allo_like as allo
from allo_like.designs import video
from allo_like.errors import ConfigError, KernelError
from allo_like.ir.types import Fixed, Int, Live, Stateful, Status, Stream, float16, int8, int16, int32, int64
from allo_like.library import systolic_gemm
from hls_backends import tools
from hls_backends.headers import find_headers
from hls_backends.vitis import wire
from tests.streaming.stream_kernels import accumulate, brighten
from tests.streaming.test_random_loops import TYPES, source_of, transcript
from tests.vitis.rules import bursts, violations
from tests.vitis.test_project import make_csim, scale

N = allo.Dim(max=8, min=2)
STRICT_C = ["gcc", "-std=c99", "-Wall", "-Wextra", "-Wconversion", "-Werror"]


def output_of(project, program):
    """Of a program that calls the project's kernel itself."""
    (project / "main.cpp").write_text(f'#include <cstdio>\n#include "kernel.cpp"\n{program}')
    tools.run(["g++", "-w", "-isystem", str(find_headers()), "main.cpp", "-o", "main"], project)
    return subprocess.run([project / "main"], capture_output=True, text=True, check=True).stdout


def offsets_in(code):
    return {name: int(at, 16) for name, at in re.findall(r"port=(\w+) bundle=control offset=(\w+)", code)}


def pynq_kernel(project, top, mmio, monkeypatch):
    monkeypatch.setitem(sys.modules, "pynq", SimpleNamespace(MMIO=lambda *_: mmio))
    overlay = SimpleNamespace(ip_dict={f"{top}_0": {"phys_addr": 0, "addr_range": 4096}})
    return runpy.run_path(project / f"{top}_pynq.py")["Kernel"](overlay)


def weigh(x: Stream[int16], y: Stream[int32], taps: Live[Int(20)[3]], swaps: Status[int8]):
    count: int8 = 0
    while True:
        sample = x.get()
        if taps.swap():
            count += 1
        y.put(sample * (taps[0] + taps[1] + taps[2]))
        swaps.put(-count)


def test_a_value_that_the_drivers_write_in_mid_stream_is_taken_whole(tmp_path, monkeypatch):
    module = allo.customize(weigh).build("vitis_hls", "export", tmp_path, {"control": "none"})
    at = offsets_in(module.hls_code)
    assert "config_compile -pipeline_style flp" in (tmp_path / "run.tcl").read_text()
    assert at == {"taps": 0x10, "swaps": 0x20} and module.notes == ()
    # The slave is as the pragmas ask, and a sample passes after each of the host's writes.
    program = f"""
        static hls::stream<int16_t> x;
        static hls::stream<int> y;
        static ap_uint<96> taps;
        static uint8_t swaps;
        static allo::Region *running;
        static uint32_t peek(size_t at) {{
          return at == {at["swaps"]} ? swaps : (taps >> 8 * (at - {at["taps"]})).to_uint();
        }}
        static void poke(size_t at, uint32_t word) {{
          const int low = 8 * (at - {at["taps"]});
          taps.range(low + 31, low) = word;
          if (running) x.write(1), running->settle();
          std::printf("%lu %u %d\\n", at, word, running ? y.read() : 0);
        }}
        #define WEIGH_READ peek
        #define WEIGH_WRITE poke
        #include "weigh_driver.h"
        int main() {{
          const int32_t first[] = {{1, 2, 3}}, second[] = {{100, -20000, 4000}};
          weigh_set_taps(0, first);
          running = new allo::Region;
          running->add([] {{ weigh(x, y, taps, swaps); }});
          running->settle();
          weigh_set_taps(0, second);
          weigh_set_taps(0, second);
          return weigh_get_swaps(0) != -2;
        }}
    """
    steps = [tuple(map(int, line.split())) for line in output_of(tmp_path, program).splitlines()]
    assert [result for _, _, result in steps[4:]] == [6] * 3 + [-15900] * 5

    writes = []

    def write(offset, data):
        words = [data] if isinstance(data, int) else np.frombuffer(data, np.uint32).tolist()
        writes.extend((offset + 4 * n, word) for n, word in enumerate(words))

    mmio = SimpleNamespace(write=write, read=lambda offset: {at["swaps"]: 254, **dict(writes)}.get(offset, 0))
    kernel = pynq_kernel(tmp_path, "weigh", mmio, monkeypatch)
    kernel.start([1, 2, 3])
    for _ in range(2):
        kernel.set("taps", [100, -20000, 4000])
    assert writes == [step[:2] for step in steps] and kernel.get("swaps") == -2


def test_the_drivers_read_a_wide_counter_whole_while_it_carries(tmp_path, monkeypatch):
    def tally(x: Stream[int8], seen: Status[int64]):
        count: int64 = 0
        while True:
            count += x.get()
            seen.put(count)

    module = allo.customize(tally).build("vitis_hls", "export", tmp_path, {"control": "none"})
    low, carry = offsets_in(module.hls_code)["seen"], 1 << 32
    # The counter goes up at each read, and carries at each point of a `get` in turn.
    (tmp_path / "main.c").write_text(f"""
        #include <stdint.h>
        static uint64_t now;
        #define TALLY_READ(at) (uint32_t)(++now >> 8 * ((at) - {low}))
        #include "tally_driver.h"
        int main(void) {{
          for (uint64_t first = {carry - 6}; first < {carry}; ++first) {{
            now = first;
            const uint64_t got = (uint64_t)tally_get_seen(0);
            if (got <= first || got > now) return 1;
          }}
          return 0;
        }}
    """)
    tools.run([*STRICT_C, "main.c", "-o", "main"], tmp_path)
    assert subprocess.run([tmp_path / "main"]).returncode == 0

    mmio = SimpleNamespace()
    kernel = pynq_kernel(tmp_path, "tally", mmio, monkeypatch)
    for first in range(carry - 6, carry):
        counts = itertools.count(first)
        mmio.read = lambda at, counts=counts: (next(counts) >> 8 * (at - low)) % carry
        assert first <= kernel.get("seen") < next(counts)


def test_registers_of_any_type_last_from_run_to_run_and_through_stages():
    def top(A: int32[4], k: Live[Fixed(70, 3)], h: Live[float16], n: Status[Int(37)], last: Status[float16]):
        B: int32[4] = 0
        for i in range(4):
            B[i] = A[i] + k
        for j in range(4):
            A[j] = B[j] + k.swap()
        if h > 0:
            n.put(-k)
            last.put(h)

    s = allo.customize(top)
    s.dataflow("top")
    module, A, n, last = s.build("vitis_hls", "csim"), np.arange(4), [], []
    module(A, 2, -1, n, last)
    module(A, 5, 1.5, n, last)
    module(A, None, -1, n, last)
    assert (A.tolist(), n, last) == ([12, 13, 14, 15], [0, -5, -5], [0, 1.5, 1.5])
    assert any("reads n a word at a time" in note for note in module.notes)
    assert violations(module.hls_code) == []


@pytest.mark.parametrize("target", ["vitis_hls", "vhls"])
@pytest.mark.parametrize("kernel", [accumulate, brighten, video.video])
def test_blocks_with_no_start_keep_the_rules_and_wait_for_their_registers(kernel, target):
    code = allo.customize(kernel).build(target, configs={"control": "none"}).hls_code
    assert violations(code, vivado=target == "vhls") == []
    assert bool(re.search(r"if \((x|source).empty\(\)\) return;", code)) == (target == "vitis_hls")
    assert ("break;  // The block starts again" in code) == (kernel is video.video and target == "vitis_hls")


@pytest.mark.parametrize(
    ("before", "inside", "pipelines"),
    [
        ("total: int16 = 7", "total += x.get() * i", ["while"]),
        ("total: int16 = x.get()", "total += x.get() * i", ["for"]),
        ("total: int16 = 7", "kept[i] += x.get(); total += kept[i]", ["for"]),
    ],
)
def test_an_endless_loop_and_a_short_one_in_it_are_one_pipeline_if_that_is_no_slower(
    before, inside, pipelines
):
    s = allo.customize(
        "def top(x: Stream[int8], y: Stream[int16]):\n    kept: int16[5] = 0\n    while True:\n"
        f"        {before}\n        for i in range(2, 5, pipeline=True):\n            {inside}\n"
        "        y.put(total)\n"
    )
    code = s.build("vitis_hls").hls_code
    assert (
        re.findall(r": (\w+) .*\n +#pragma HLS pipeline II=1", code) == pipelines and violations(code) == []
    )
    if pipelines == ["while"]:
        assert allo.cosim(s, np.arange(11), [], targets=["vitis_hls"]).streams == {"y": [18, 45, 72]}


@pytest.mark.system
def test_a_short_loop_whose_start_moves_keeps_its_counter():
    def top(x: Stream[int8], y: Stream[int32], first: int8):
        while True:
            total: int32 = 0
            for i in range(first, first + 3):
                total += x.get() * i
            y.put(total)

    allo.customize(top).build("vitis_hls", "csim")(np.arange(7), y := [], 5)
    assert y == [20, 74]


@pytest.mark.system
@pytest.mark.parametrize("seed", [0, 1, 4, 39, 111])
def test_random_endless_loops_with_registers(seed):
    s = allo.customize(source_of(seed), global_vars=TYPES)
    module = s.build("vitis_hls", "csim")
    assert transcript(module, seed) == transcript(s.build(), seed) and violations(module.hls_code) == []


def test_what_a_block_with_no_start_would_read_too_early():
    def ramp(y: Stream[int8], step: int8):
        while True:
            y.put(step)

    (note,) = allo.customize(ramp).build("vitis_hls", configs={"control": "none"}).notes
    assert note.startswith("step is read once, at reset")
    s = allo.customize(scale)
    assert "m_axi" not in s.build("vitis_hls", configs={"control": "none"}).hls_code
    s.interface(s.A, "m_axi")
    with pytest.raises(KernelError, match="would use A before the host had given its address"):
        s.build("vitis_hls", configs={"control": "none"})


def test_a_live_register_leaves_a_word_of_the_widest_number_to_its_count():
    def wide(y: Stream[int16], taps: Live[int16[256]]):
        y.put(taps[0])

    def widest(y: Stream[int16], taps: Live[int16[254]]):
        taps.swap()
        y.put(taps[253])

    with pytest.raises(KernelError, match="a live register of 4064 bits, and taps has 4096"):
        allo.customize(wide).build("vitis_hls")
    assert "volatile ap_uint<4096> &taps" in allo.customize(widest).build("vitis_hls").hls_code


def sized(A: int32[N], B: int32[N], status: int32):
    for i in range(N):
        B[i] = A[i] + status


@pytest.mark.parametrize(("target", "copied"), [("vitis_hls", False), ("pynq", True), ("vhls", False)])
def test_a_size_outside_its_range_sets_the_status_and_touches_no_memory(tmp_path, target, copied):
    s = allo.customize(sized)
    if copied:
        s.partition(s.A, allo.Partition.Cyclic, dim=1, factor=2)
    code = s.build(target, "csim", tmp_path).hls_code
    assert violations(code, vivado=target == "vhls") == [] and ("load_A" in code) == copied
    program = """
        int main() {
          int A[8] = {1, 2}, B[8] = {};
          uint32_t status;
          for (int size : {9, 1, -1, 1 << 30}) {
            sized(nullptr, nullptr, 5, size, status);
            std::printf("%u ", status);
          }
          sized(A, B, 5, 2, status);
          std::printf("%u %d %d", status, B[1], B[2]);
        }
    """
    assert output_of(tmp_path, f"#include <initializer_list>\n{program}") == "4 4 4 4 0 7 0"
    if target == "pynq":
        assert f"SIZED_STATUS {offsets_in(code)['status_1']:#x}u" in (tmp_path / "sized_regs.h").read_text()


def test_the_c_driver_pads_wide_elements_as_the_tool_does(tmp_path):
    def negate(a: Int(130)[2]):
        a[1] = -a[0]

    s = allo.customize(negate)
    s.interface(s.a, "s_axilite")
    at = offsets_in(s.build("pynq", "export", tmp_path).hls_code)["a"]
    tools.run([*STRICT_C, "-fsyntax-only", "-x", "c", "negate_driver.h"], tmp_path)
    (tmp_path / "main.c").write_text(f"""
        #include "negate_driver.h"
        int main(void) {{
          uint32_t slave[64] = {{0}}, *a = slave + {at // 4};
          uint64_t given[6] = {{1, 2, 1, 7, 8, 1}}, back[6];
          negate_set_a((uintptr_t)slave, given);
          negate_get_a((uintptr_t)slave, back);
          return a[6] != 0 || a[8] != 7 || a[10] != 8 || memcmp(given, back, sizeof back);
        }}
    """)
    tools.run(["gcc", "main.c", "-o", "main"], tmp_path)
    assert subprocess.run([tmp_path / "main"]).returncode == 0


def store_oversize_inputs(project):
    values = [np.zeros(9, np.int32), np.zeros(9, np.int32), np.int32(1), np.int32(9)]
    (project / "inputs.dat").write_bytes(wire.encoded(values))


def test_the_test_bench_reports_a_refused_size(tmp_path):
    allo.customize(sized).build("vitis_hls", "csim", tmp_path)
    store_oversize_inputs(tmp_path)
    assert "FAIL: the kernel's status says that a size is outside its range" in make_csim(tmp_path).stdout


def test_a_prefix_goes_before_every_function(tmp_path):
    s = allo.customize(scale)
    module = s.build("vitis_hls", "csim", tmp_path, {"prefix": "soc_", "flow_target": "vivado"})
    names = re.findall(r"void (\w+)\(", module.hls_code)
    assert names == ["soc_scale_compute", "soc_load_A", "soc_store_B", "soc_scale"]
    assert "set_top soc_scale" in (tmp_path / "run.tcl").read_text()
    assert "soc_scale_use_interrupt" in (tmp_path / "soc_scale_driver.h").read_text()
    assert module(np.arange(8), 2).tolist() == list(range(0, 16, 2))
    with pytest.raises(ConfigError, match="cannot start with '1x'"):
        s.build("vitis_hls", configs={"prefix": "1x"})


def test_the_reset_has_a_level_and_restores_state(tmp_path):
    def count() -> int32:
        calls: int32 @ Stateful = 0
        calls += 1
        return calls

    s = allo.customize(count)
    module = s.build("vhls", "csyn", tmp_path, {"reset": "low"})
    assert "config_rtl -reset_level low" in (tmp_path / "run.tcl").read_text()
    assert "#pragma HLS reset variable=calls" in module.hls_code
    with pytest.raises(ConfigError, match="is on AXI, and the HLS tool then makes the reset active low"):
        s.build("vitis_hls", configs={"reset": "high"})


def test_a_note_says_that_a_process_is_built_from_its_model(tmp_path):
    def relay(x: Stream[int8], y: Stream[int8]):
        while True:
            y.put(x.get())

    (tmp_path / "relay.v").write_text("module relay(); endmodule")
    process = allo.Process(relay, tmp_path / "relay.v")

    def top(x: Stream[int8], y: Stream[int8]):
        process(x, y)

    (note,) = allo.customize(top).build("vitis_hls").notes
    assert "builds relay from its model" in note


@pytest.mark.system
def test_the_ragged_tiles_of_a_panelled_gemm_move_in_bursts():
    s = systolic_gemm(*(allo.Dim(max=40, name=name) for name in "MNK"), rows=16, cols=16)
    for name in "ABC":
        s.interface(name, "m_axi")
    module = s.build("vitis_hls")
    assert bursts(module.hls_code) == {"A": True, "B": True, "C": True}
    assert [re.findall(r"where it uses (\w+)", note) for note in module.notes] == [["A"], ["B"], ["C"]]


def test_a_long_guarded_run_becomes_the_pipeline():
    def rows(A: int32[5, 40], B: int32[5, 40], width: int8):
        for turn in range(2):
            for i in range(5, pipeline=True):
                row: int32[40] = i
                if turn == 0:
                    for j in range(40):
                        row[j] = A[i, j] if j < width else -1
                for k in range(40):
                    if k >= i:
                        B[i, k] += row[39 - k]

    s = allo.customize(rows)
    module = s.build("vitis_hls", "csim", wrap_io=False)
    assert bursts(module.hls_code) == {"A": True, "B": True} and violations(module.hls_code) == []
    A = np.arange(200).reshape(5, 40)
    for width in (-3, 17, 99):
        got, wanted = np.ones((2, 5, 40), np.int32)
        module(A, got, width)
        s.build()(A, wanted, width)
        assert (got == wanted).all()
