"""Interfaces, copies on the chip and bursts."""

# ruff: noqa: F821

import re
import warnings

import numpy as np
import pytest

import allo_like as allo
import allo_like.dataflow as df
from allo_like.errors import ConfigError, KernelError
from allo_like.ir.types import Fixed, Int, Stream, float32, int8, int16, int32
from tests.rtl.axi_kernels import late_writer
from tests.vitis.rules import bursts, violations
from tests.vitis.test_project import make_csim


def checked(s, target="vitis_hls", **options):
    """The code of a module that keeps the rules, and has the same results as the CPU."""
    module = s.build(target, "csim", **options)
    assert violations(module.hls_code, vivado=target == "vhls") == []
    rng = np.random.default_rng(0)
    got = [rng.integers(-8, 8, getattr(p, "shape", ())) for p in s.design.top.params]
    expected = [np.copy(value) for value in got]
    with warnings.catch_warnings(action="ignore", category=RuntimeWarning):
        np.testing.assert_equal([module(*got), got], [s.build()(*expected), expected])
    return module.hls_code


def copies(code):
    return re.findall(r"static void ((?:load|store)_\w+)\(", code)


def interfaces(code):
    return re.findall(r"#pragma HLS interface (.*)", code)


def update(A: int8[3, 4], by: int32, total: int32[4], some: int16[4], every: int16[3, 4]) -> int32:
    for i, j in allo.grid(3, 4):
        total[j] += A[i, j] * by
        every[i, j] = total[j]
    some[1] = 5
    return total[0]


def test_only_what_the_kernel_needs_is_copied_in_and_only_what_it_writes_is_copied_out():
    s = allo.customize(update)
    s.partition(s.A, allo.Partition.Cyclic, dim=2, factor=2)
    s.interface(s.A, "m_axi", bundle="wide", width=256)
    s.interface(s.some, "m_axi", bundle="wide")
    code = checked(s)
    assert copies(code) == [
        *("load_A", "load_total", "store_total", "load_some", "store_some", "store_every", "store_result")
    ]
    assert "array_partition variable=A_local cyclic factor=2 dim=2" in code
    assert re.search(r'extern "C" void update\(\s*const int8_t \*A,\s+int by,\s+int \*total', code)
    assert "m_axi port=some offset=slave bundle=wide depth=4 max_widen_bitwidth=256" in interfaces(code)
    assert bursts(code) == {"A": True, "total": True, "some": True, "every": True, "result": False}
    assert copies(s.build("vitis_hls", wrap_io=False).hls_code) == ["load_A", "store_result"]


def test_ip_has_its_registers_where_the_driver_looks(tmp_path):
    s = allo.customize(update)
    s.interface(s.A, "m_axi", width=128)
    s.interface(s.some, "s_axilite")
    s.interface(s.every, "ap_memory")
    code = s.build("vitis_hls", "export", tmp_path).hls_code
    offsets = dict(re.findall(r"s_axilite port=(\w+) bundle=control offset=(\w+)", code))
    assert offsets == {"A": "0x10", "by": "0x1c", "total": "0x24", "result": "0x30", "some": "0x38"}
    script = (tmp_path / "run.tcl").read_text()
    assert "-flow_target vivado" in script and "-m_axi_alignment_byte_size 16" in script
    with pytest.raises(ConfigError, match='use mode="export"'):
        s.build("vitis_hls", "hw", tmp_path)
    with pytest.raises(ConfigError, match=r"hbm_mapping is for v\+\+"):
        s.build("vitis_hls", configs={"hbm_mapping": {"A": 0}})
    old = s.build("vhls")
    assert old.notes == ("Vivado HLS cannot widen the master of A beyond an element",)
    assert violations(old.hls_code, vivado=True) == []


def sequences(a: int8[5, 7], b: Int(5)[7], c: float32[7], d: Int(5)[5, 7], e: Fixed(12, 4)[7], f: Int(70)[3]):
    for i, j in allo.grid(5, 7):
        d[i, j] = a[i, j] * a[i, j] - b[j]
    for k in range(7):
        e[6 - k] = c[k]
    for m in range(3):
        f[m] = b[m] * -1000


def test_arrays_on_streams_travel_in_row_major_order_and_in_fifos_where_they_can(tmp_path):
    s = allo.customize(sequences)
    for name, kind, width in [
        ("a", "axis", 32),
        ("b", "ap_fifo", None),
        ("c", "axis", 96),
        ("d", "axis", 64),
        ("e", "ap_fifo", None),
        ("f", "axis", 256),
    ]:
        s.interface(getattr(s, name), kind, width=width)
    code = s.build("pynq", "csim", tmp_path).hls_code
    assert re.findall(r"stream variable=(\w+)_local", code) == ["a", "c", "d", "f"]
    assert "hls::stream<ap_axiu<64, 0, 0, 0>> &d" in code and violations(s.build("pynq").hls_code) == []
    # The bench reads an output as a DMA engine does, by TKEEP and TLAST.
    bench = make_csim(tmp_path)
    assert bench.stdout.splitlines()[-1] == "PASS", bench.stdout + bench.stderr


@pytest.mark.parametrize(
    "body",
    [
        "y[i] = x[N - 1 - i]",
        "y[i] = x[i] + x[0]",
        "y[i] = x[i // 2]",
        "y[i] = x[i] if i > 0 else 0",
        "y[i] = x[i] if n > 0 else 0",
        "y[i] = x[(i + n) % N]",
    ],
)
def test_an_array_that_is_not_read_in_order_is_copied_whole_if_it_fits(body):
    def scheduled(size):
        source = f"def top(x: int32[N], n: int32, y: int32[N]):\n    for i in range(N):\n        {body}\n"
        s = allo.customize(source.replace("N", str(size)))
        s.interface(s.x, "axis")
        s.interface(s.y, "axis")
        return s

    assert re.findall(r"stream variable=(\w+)_local", scheduled(8).build("pynq").hls_code) == ["y"]
    with pytest.raises(ConfigError, match="x is too large to copy onto ultra96v2, and cannot be streamed"):
        scheduled(1 << 20).build("pynq")


@pytest.mark.parametrize("row", [8, 7, allo.Dim(max=9)], ids=["whole", "ragged", "sized"])
def test_a_wide_stream_moves_a_beat_a_cycle(row):
    def both(x: int8[3, 2, row], y: int16[3, 2, row], u: int8[3, 2, row], v: int8[3, 2, row]):
        for i, j, k in allo.grid(3, 2, row):
            y[i, j, k] = x[i, j, k] * 2
            v[2 - i, j, k] = u[i, 1 - j, k]

    s = allo.customize(both)
    s.unroll("k", 4)
    for name, width in {"x": 32, "y": 64, "u": 32, "v": 32}.items():
        s.interface(name, "axis", width=width)
    module = s.build("pynq", "csim")
    code = module.hls_code
    assert violations(code) == [] and "hls::stream<int8_t> x_local[4];" in code
    assert len(re.findall(r"lane < 4; lane\+\+\) \{\s+#pragma HLS unroll\n", code)) == 4
    x, u = np.random.default_rng(0).integers(-99, 99, (2, 3, 2, row if isinstance(row, int) else 5))
    y, v = np.zeros_like(x), np.zeros_like(x)
    module(x, y, u, v)
    assert (y == 2 * x).all() and (v == u[::-1, ::-1]).all()


def test_a_note_names_what_cannot_move_in_bursts():
    def keep(A: int32[64], B: int32[64]):
        for i in range(64):
            if A[i] > 0:
                B[i] = A[i]

    s = allo.customize(keep)
    s.pipeline("i")
    assert s.build("vitis_hls").notes == ()
    assert any("uses B under a condition" in note for note in s.build("vitis_hls", wrap_io=False).notes)


def test_wide_elements_in_registers_take_the_room_that_vitis_gives_them():
    def first(a: Int(130)[5], b: int32[1]):
        b[0] = a[0]

    s = allo.customize(first)
    for name in "ab":
        s.interface(name, "s_axilite")
    assert re.findall(r"offset=(0x\w+)", s.build("pynq").hls_code) == ["0x100", "0x200"]


def test_what_one_kernel_reads_before_another_overwrites_it_is_copied_in():
    A, B = np.arange(8) * 3, np.zeros(8, np.int32)
    late_writer().build("vitis_hls", "csim")(A, B)
    assert (np.arange(8) * 3 == B).all() and (np.arange(8) + 5 == A).all()


def test_a_stream_goes_one_way():
    s = allo.customize(update)
    s.interface(s.total, "axis")
    with pytest.raises(KernelError, match="total cannot be on axis pins"):
        s.build("vitis_hls")


def blur(size):
    def blur(A: int32[size, size], B: int32[size, size]):
        for i, j in allo.grid(size, size):
            B[i, j] = (A[i, j - 1] if j > 0 else 0) + A[i, j] + (A[i + 1, j] if i + 1 < size else 0)

    s = allo.customize(blur)
    s.split("i", 4)
    s.split("j", 4)
    s.reorder("i.outer", "j.outer", "i.inner", "j.inner")
    return s


@pytest.mark.parametrize("marked", [False, True])
def test_tiles_that_hang_over_the_edge_move_in_bursts(marked):
    def tiled(size):
        s = blur(size)
        tiles = s.cache_read(s.A, "bram", axis="j.outer", pad=0), s.cache_write(s.B, "bram", axis="j.outer")
        for tile in tiles * marked:
            s.dma_copy(tile)
        s.double_buffer(tiles[0])
        return s

    large = tiled(4099).build("vitis_hls")
    assert copies(large.hls_code) == [] and violations(large.hls_code) == []
    assert bursts(large.hls_code) == {"A": True, "B": True} and "HLS dataflow" in large.hls_code
    assert copies(checked(tiled(10), wrap_io=marked)) == []


def test_what_is_too_large_stays_in_memory_and_says_so():
    s = blur(300)
    s.partition(s.A, allo.Partition.Cyclic, dim=2, factor=2)
    assert copies(s.build("vitis_hls").hls_code) == ["load_A", "store_B"]
    assert copies(s.build("pynq").hls_code) == ["load_A"]
    module = s.build("pynq", configs={"device": "pynqz2"})
    assert copies(module.hls_code) == [] and violations(module.hls_code) == []
    assert bursts(module.hls_code) == {"A": False, "B": False}
    assert "A is too large to copy onto pynqz2, so it stays in memory, and its partition" in module.notes[0]
    assert "// Note: B is too large" in module.hls_code


@df.region()
def twice(x: int32[8], w: int32[8], y: int32[8]):
    pipe: Stream[int32, 2][2]

    @df.kernel(mapping=[2])
    def source():
        k = df.get_pid()
        for n in range(8):
            pipe[k].put(x[n] + k)

    @df.kernel(mapping=[1])
    def sink():
        for n in range(8):
            y[n] = pipe[0].get() * pipe[1].get() + w[n]


def test_a_master_serves_one_process():
    s = df.customize(twice)
    assert copies(checked(s, wrap_io=False)) == ["load_x"]

    def stages(A: int32[8], B: int32[8], C: int32[8], D: int32[8]):
        for i in range(8):
            C[i] = A[i] + 1
        for j in range(8):
            D[j] = B[j] + 1

    s = allo.customize(stages)
    s.dataflow("stages")
    assert "HLS dataflow" in s.build("vitis_hls", wrap_io=False).hls_code
    s.interface(s.A, "m_axi", bundle="both")
    s.interface(s.B, "m_axi", bundle="both")
    module = s.build("vitis_hls", wrap_io=False)
    assert module.notes == ("the stages of stages run in order: several calls read through the master both",)
    assert "HLS dataflow" not in module.hls_code


def mapped(entry):
    return allo.customize(update).build("vitis_hls", configs={"mappings": [entry]})


def test_a_mapping_gives_the_order_of_a_copy():
    columns_in = ((2, 3, 2), "d1 * 4 + d0 * 2 + d2", "d1, d0 * 2 + d2")
    rows_out = ((12,), "d0 floordiv 4, d0 mod 4", "d0")
    code = checked(allo.customize(update), configs={"mappings": [columns_in, None, None, rows_out]})
    assert "local[d1][d0 * 2 + d2] = port[d1 * 4 + d0 * 2 + d2];" in code
    assert "port[d0] = local[d0 / 4][d0 % 4];" in code


@pytest.mark.parametrize(
    ("entry", "words"),
    [
        ("d0", "is 'd0'"),
        (((3, 0), "d0", "d0, d1"), r"is \(\(3, 0\)"),
        (((3, 4), "d0 * d1", "d0, d1"), "`d0 \\* d1`, which is not affine"),
        (((3, 4), "exit(0)", "d0, d1"), "not affine"),
        (((3, 4), "0]; oops(", "d0, d1"), "no list of subscripts"),
        (((12,), "d0", "d0"), "one subscript for memory and 2 for the chip"),
        (((3, 3), "d0 * 4 + d1", "d0, d1"), "does not cover exactly the array"),
        (((4, 4), "d0 * 4 + d1", "d0, d1"), "does not cover exactly the array"),
        (((3, 4), "d1 * 3 + d0", "d0, d1"), "moves elements to other places"),
    ],
)
def test_a_mapping_that_would_change_a_result_is_refused(entry, words):
    with pytest.raises(ConfigError, match=f"the mapping of A .*{words}"):
        mapped(entry)


def test_names_and_paths_stay_text(tmp_path, monkeypatch):
    from hls_backends.headers import find_headers

    home = tmp_path / "my \"Xilinx\" $(HOME) 'x' #1 <a>\\"
    home.mkdir()
    (home / "include").symlink_to(find_headers())
    monkeypatch.setenv("XILINX_HLS", str(home))
    source = tmp_path / 'a "b" $c <d> ??\\.py'
    source.write_text(
        "from allo_like.ir.types import Int\n"
        "def größe(port: Int(5)[2], local: Int(5)[2], load_port: Int(5)[2], xrt: Int(5)[2]):\n"
        "    assert port[0] != 99, 'a \"b\" $(c) */ \\\\'\n"
        "    xrt[0] = port[0] + local[1] + load_port[0]\n"
    )
    exec(compile(source.read_text(), source, "exec"), names := {})
    allo.customize(names["größe"]).build("vitis_hls", "hw", tmp_path / "p", {"hbm_mapping": {"xrt": 1}})
    (link,) = (path for path in (tmp_path / "p").glob("*.cfg") if path.name != "hls_config.cfg")
    assert link.name.isascii() and f"sp={link.stem}_1.xrt_r:HBM[1]" in link.read_text()
    bench = make_csim(link.parent)
    assert bench.stdout.splitlines()[-1] == "PASS", bench.stderr


@pytest.mark.parametrize(("afterwards", "wanted"), [("", ["store_C"]), ("C[i] += 1", ["load_C", "store_C"])])
def test_many_strided_writes_are_found_to_cover_an_array_or_are_given_up_on(afterwards, wanted):
    source = (
        "def top(C: int32[1920]):\n"
        "    for row in range(40):\n"
        "        with allo.meta_for(48) as j:\n"
        "            C[row * 48 + j] = j\n"
        f"    for i in range(1920):\n        {afterwards or 'pass'}\n"
    )
    assert copies(allo.customize(source).build("vitis_hls").hls_code) == wanted
