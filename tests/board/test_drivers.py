"""The generated drivers, run against the Verilated design."""

import ctypes
import runpy
import sys

import numpy as np
import pytest

import allo_like as allo
from allo_like.ir.types import Int, Live, Status, Stream, float32, int8, int16, int32
from hls_backends import tools
from tests.board.stand_in import BASE, Board, pynq_on

N = allo.Dim(max=40)


def mix(
    A: Int(12)[N], B: int32[N], x: int8[N], w: Int(5)[3], wide: Int(70), gain: float32, tally: int16[2]
) -> (Int(70), float32, Int(12)[N - 1]):
    rises: Int(12)[N - 1] = 0
    last: Int(12) = 0
    for i in range(N):
        now: Int(12) = A[i]
        B[i] += now * w[i % 3] + x[i]
        if i > 0:
            rises[i - 1] = now - last
        last = now
    tally[0] -= 1
    tally[1] = N
    return wide - 1, -gain, rises


def endless(x: Stream[int16], y: Stream[int16], taps: Live[Int(11)[4]], seen: Status[Int(40)]):
    while True:
        sample = x.get()
        taps.swap()
        y.put(sample)
        seen.put(sample * taps[0] + taps[2] * taps[3])


@pytest.fixture(scope="module")
def mixer(tmp_path_factory):
    s = allo.customize(mix)
    for name, kind in {"x": "axis", "w": "s_axilite", "tally": "s_axilite"}.items():
        s.interface(name, kind)
    project = tmp_path_factory.mktemp("board") / 'a "$b" <c>'
    return s.build(target="verilog", project=project, configs={"interface": "axi"})


@pytest.fixture(scope="module")
def runner(tmp_path_factory):
    configs = {"interface": "axi", "control": "none"}
    return allo.customize(endless).build(
        target="verilog", project=tmp_path_factory.mktemp("board"), configs=configs
    )


def on_pynq(hw, monkeypatch):
    board = Board(hw)
    monkeypatch.setitem(sys.modules, "pynq", pynq_on(board))
    return board, runpy.run_path(str(hw.project / "board" / f"{hw.manifest.top}_pynq.py"))["Kernel"]()


def arguments(count):
    rng = np.random.default_rng(count)
    A, B, x = (rng.integers(-128, 128, count, dtype) for dtype in (np.int16, np.int32, np.int8))
    return [A, B, x, np.array([-16, 15, 2], np.int8), -(2**69) + 1, 1.5, np.array([0, 9], np.int16)]


def test_pynq_calls_are_those_of_the_kernel(mixer, monkeypatch):
    _, kernel = on_pynq(mixer, monkeypatch)
    for count in (7, 40, 1):
        ours, theirs = arguments(count), arguments(count)
        got, wanted = kernel(*ours), allo.customize(mix).build()(*theirs)
        assert got[:2] == wanted[:2] == [-(2**69), -1.5]
        for a, b in zip([got[2], *ours], [wanted[2], *theirs], strict=True):
            assert np.array_equal(a, b)


def test_pynq_uses_a_buffer_in_place(mixer, monkeypatch):
    board, kernel = on_pynq(mixer, monkeypatch)
    args, wanted = arguments(9), arguments(9)
    mixer(*wanted)
    args[1], plain = sys.modules["pynq"].allocate((9,), np.int32), args[1]
    args[1][:] = plain
    kernel(*args)
    assert (board.memory[args[1].device_address].view(np.int32) == wanted[1]).all()
    assert (args[1] == wanted[1]).all()


@pytest.mark.parametrize(
    ("changes", "words"),
    [
        ({0: np.full(5, 2048)}, "A takes whole numbers from -2048 to 2047"),
        ({0: np.full(5, 0.5)}, "A takes whole numbers"),
        ({3: [1, 2]}, r"w has the shape \(2,\), not \(3,\)"),
        ({1: [0] * 5}, "writes B, so it must be a writable NumPy array"),
        (dict(enumerate(arguments(41))), "the size N is 41, but its maximum is 40"),
        ({7: 0}, r"call mix with \(A, B, x, w, wide, gain, tally, N=...\)"),
    ],
)
def test_pynq_refuses_bad_arguments(mixer, monkeypatch, changes, words):
    _, kernel = on_pynq(mixer, monkeypatch)
    with pytest.raises((TypeError, ValueError), match=words):
        kernel(*(dict(enumerate(arguments(5))) | changes).values())
    assert kernel(*arguments(5))[1] == -1.5


def test_pynq_reports_a_bus_error_and_a_timeout(mixer, monkeypatch):
    board, kernel = on_pynq(mixer, monkeypatch)
    board.bus_errors = {"A": 0}
    with pytest.raises(RuntimeError, match="shows: read error"):
        kernel(*arguments(5))
    board.bus_errors = {}
    kernel.start(*arguments(40))
    with pytest.raises(TimeoutError):
        kernel.wait(timeout=0)
    with pytest.raises(RuntimeError, match="still running"):
        kernel.start(*arguments(5))
    assert kernel.wait()[1] == -1.5


def stream(board, sample):
    board.transfers = {"x": np.array([sample], np.int16).view(np.uint8), "y": np.zeros(2, np.uint8)}
    for _ in range(4):
        board.read(0x04)


def test_pynq_reaches_the_registers_of_a_running_design(runner, monkeypatch):
    board, kernel = on_pynq(runner, monkeypatch)
    kernel.start([2, 0, -1024, 1023])
    stream(board, 5)
    assert kernel.get("seen") == 10 - 1024 * 1023
    kernel.set("taps", [-3, 0, 0, 0])
    stream(board, 5)
    assert kernel.get("seen") == -15


def in_c(hw, board, body):
    """Compiles `int test(void)` against the driver, whose registers are then the board's."""
    top, folder = hw.manifest.top, hw.project / "board"
    (folder / "test.c").write_text(
        f"""#include <stdint.h>
        uint32_t (*peek)(uintptr_t);
        void (*poke)(uintptr_t, uint32_t);
        #define {top.upper()}_READ peek
        #define {top.upper()}_WRITE poke
        #include "{top}_driver.h"
        #define CHECK(holds) if (!(holds)) return __LINE__
        static const uintptr_t base = {BASE:#x};
        int test(void) {{ {body} return 0; }}
        """
    )
    strict = ["gcc", "-std=c99", "-Wall", "-Wextra", "-Wconversion", "-pedantic", "-Werror"]
    tools.run([*strict, "-fsyntax-only", "-x", "c", f"{top}_driver.h"], folder)
    tools.run([*strict, "-shared", "-fPIC", "test.c", "-o", "test.so"], folder)
    library = ctypes.CDLL(str(folder / "test.so"))
    peek = ctypes.CFUNCTYPE(ctypes.c_uint32, ctypes.c_size_t)(lambda address: board.read(address - BASE))
    poke = ctypes.CFUNCTYPE(None, ctypes.c_size_t, ctypes.c_uint32)(
        lambda at, word: board.write(at - BASE, word)
    )
    for name, function in (("peek", peek), ("poke", poke)):
        ctypes.c_void_p.in_dll(library, name).value = ctypes.cast(function, ctypes.c_void_p).value
    return library.test()


def test_the_c_driver_runs_the_design(mixer):
    board, args, wanted = Board(mixer), arguments(11), arguments(11)
    rises = mixer(*wanted)[2]
    A, B, result = board.allocate(22), board.allocate(44), board.allocate(20)
    board.memory[A][:], board.memory[B][:] = args[0].view(np.uint8), args[1].view(np.uint8)
    board.transfers["x"] = args[2].view(np.uint8)
    names = [argument.name for argument in mixer.manifest.arguments if argument.role == "result"]
    body = f"""
        const int8_t w[3] = {{-16, 15, 2}};
        uint64_t wide[2] = {{0, 0xffffffffffffffe1}};
        int16_t tally[2] = {{0, 9}};
        mix_set_A(base, {A}); mix_set_B(base, {B}); mix_set_{names[2]}(base, {result});
        mix_set_w(base, w); mix_set_wide(base, wide); mix_set_gain(base, 1.5f); mix_set_tally(base, tally);
        mix_set_N(base, MIX_MAX_N + 1);
        CHECK(mix_is_idle(base) && mix_run(base) == MIX_STATUS_SIZE_OVER_ITS_MAXIMUM);
        mix_set_N(base, 11);
        mix_use_interrupt(base, true);
        mix_start(base);
        while (!mix_acknowledge(base)) {{}}
        CHECK(mix_is_done(base) && !mix_is_done(base) && !mix_acknowledge(base) && !mix_status(base));
        mix_get_{names[0]}(base, wide);
        mix_get_tally(base, tally);
        CHECK(wide[0] == UINT64_MAX && wide[1] == 0xffffffffffffffe0 && mix_get_{names[1]}(base) == -1.5f);
        CHECK(tally[0] == -1 && tally[1] == 11);
    """
    assert in_c(mixer, board, body) == 0
    assert (board.memory[B].view(np.int32) == wanted[1]).all()
    assert (board.memory[result].view(np.int16) == rises).all()


def test_the_c_driver_reaches_the_registers_of_a_running_design(runner):
    board = Board(runner)
    board.transfers = {"x": np.array([5], np.int16).view(np.uint8), "y": np.zeros(2, np.uint8)}
    body = """
        const int16_t taps[4] = {2, 0, -1024, 1023};
        CHECK(!endless_changed_seen(base));
        endless_set_taps(base, taps);
        while (!endless_changed_seen(base)) {}
        CHECK(endless_get_seen(base) == 10 - 1024 * 1023 && !endless_pending_taps(base));
        endless_set_taps(base, taps);
        CHECK(endless_pending_taps(base));
    """
    assert in_c(runner, board, body) == 0
