"""Faults that the generators found, shrunk. Each must now agree with the oracle on every target."""

import functools
import textwrap
from unittest.mock import patch

import pytest

import allo_like as allo
from allo_like.analysis.affine import Writer
from allo_like.errors import ScheduleError
from tests.fuzz.harness import Case, failures
from tests.fuzz.sweeping import SWEPT


def case(source, *steps, seed=0):
    return Case(textwrap.dedent(source), steps, seed)


FOUND = {
    "the loser of a fixed-point min does not fit the result": case("""
        def kernel(A: UInt(12)[8], B: Fixed(18, 9)[8]):
            for i in range(8):
                A[i] = min(A[i], B[i])
        """),
    "a helper's result has the type of its narrow operand": case("""
        def kernel(A: int8[4], B: uint8[4]):
            for i in range(4):
                A[i] = max(A[i] >> (B[i] & 127), 0)
        """),
    "a reorder gives an unfolded loop bounds that vary": case(
        """
        def kernel(A: int32[4, 4]):
            for i in range(4, name="PE"):
                for k in range(i + 1):
                    A[i, k] += 1
        """,
        's.unfold("kernel:PE", [0])',
        's.reorder("kernel:k", "kernel:i")',
    ),
    "bitwise assignment across widths": case("""
        def kernel(A: UInt(100)[4], B: Int(7)[4]):
            for i in range(4):
                A[i] |= B[i]
                B[i] ^= 3
        """),
    "a choice in a subscript": case("""
        def kernel(A: uint16[3], B: uint16[8]):
            for i in range(4):
                B[(31 if A[1] else 1) % 7] += B[i + 1 if i < 2 else 6 - i]
        """, "s.buffer_at('kernel:B', 'kernel:i')"),
    "a packed lane chosen by the counter of a double-buffered loop": case("""
        def kernel(A: uint8[6, 3], B: uint8[2, 2]):
            T: uint8[2, 2]
            for y in range(2):
                for x in range(2):
                    for r in range(3):
                        T[y, x] += A[2 * y + r, 2 * x] * (r + 1)
            for i, j in allo.grid(2, 2):
                B[i, j] = T[i, j] + i
        """, "s.buffer_at('kernel:A', 'kernel:y')", "s.double_buffer('kernel:A_buf')",
        "s.pack('kernel:T', 0, 2)"),
    "two statements write one streamed array": case("""
        def kernel(A: uint32[7], B: uint8[4, 4]):
            for i in range(4):
                for j in range(i):
                    A[1] = A[2] * B[j, i]
        """, "s.buffer_at('kernel:A', 'kernel:j')", "s.to('kernel:A_buf', 'S_i_0', depth=5)"),
    "a copy of a copy whose footprint wraps around": case("""
        def kernel(A: int16[8, 6], B: int16[8]):
            for i in range(5):
                for j in range(6):
                    A[j, i] &= B[(i + j) % 8]
        """, "s.buffer_at('kernel:B', 'kernel:i')", "s.buffer_at('kernel:B_buf', 'kernel:j_init')"),
    "a window over a partly written copy": case("""
        def kernel(A: int32[4, 2]):
            for i in range(5):
                A[1, 0] += 1
                A[2, i % 2] ^= 1
        """, "s.cache_write('kernel:A', axis='kernel:i')", "s.reuse_at('kernel:A_cache', 'kernel:A0_back')"),
    "a value compared with itself, which Verilator's lint folds": case("""
        def kernel(A: uint8[2], p: UInt(5)):
            v = A[1]
            A[1] -= max(p, v < v)
        """),
    "a split takes a counter that is a condition past 1": case("""
        def kernel(A: int32[2], B: int32[2]):
            for i in range(2):
                A[i] += 3 if i else 5
                if not i:
                    B[i] = i or B[1]
        """, "s.split('kernel:i', 3)"),
    "a counter that is a condition, in a loop that may end before it starts": case("""
        def kernel(A: int8[2], B: int8[2]):
            for i in range(max(-1, min(A[0], 2))):
                if not i and B[i] & 1:
                    break
                B[i] += 1
        """),
    "both ends of a short FIFO in one nest": case("""
        def kernel(A: int8[4], B: int8[4]):
            T: int8[4]
            for i in range(4):
                T[i] = A[i] + 1
            for j in range(4, name="use"):
                B[j] = T[j] + (T[j + 1] if j < 3 else 0)
        """, "s.to('kernel:T', 'use', depth=1)", "s.compute_at('kernel:i', 'kernel:j')"),
    "the readers of two short FIFOs from one writer in one nest": case("""
        def kernel(A: int8[6], B: int8[6], C: int8[6]):
            T: int8[6]
            U: int8[6]
            for i in range(6):
                T[i] = A[i] + 1
                U[i] = A[i] - 1
            for j in range(6, name="first"):
                B[j] = T[j]
            for k in range(6, name="second"):
                C[k] = U[k] + B[5]
        """, "s.to('kernel:T', 'first', depth=1)", "s.to('kernel:U', 'second', depth=1)",
        "s.compute_at('kernel:j', 'kernel:k')"),
    "a fission leaves two writers of one FIFO": case("""
        def kernel(A: int8[4], B: int8[4]):
            T: int8[4]
            for i in range(4):
                if i < 2:
                    T[i] = A[i] + 1
                if i >= 2:
                    T[i] = A[i] - 1
            for j in range(4, name="use"):
                B[j] = T[j]
        """, "s.to('kernel:T', 'use', depth=1)", "s.fission('kernel:i')"),
    "bits that spell the least value of a symmetric type": case("""
        def kernel(A: Fixed(2, 1, overflow="symmetric")[1]):
            A[0][0:2] = 2
        """),
    "a guard that keeps a sum's subscript inside": case("""
        def kernel(A: int8[1], B: int32[6]):
            for i in range(4):
                if 0 <= A[0] < 6:
                    B[A[0]] += i
        """),
    "threads for a nest that uses nothing": case("""
        def kernel(A: int8[1]):
            for i, j in allo.grid(3, 2):
                pass
        """),
    "a bound that is a remainder, and greatest at first": case("""
        def kernel(A: int8[3], B: int8[3], C: int8[3]):
            for i in range(3):
                for j in range((i + 2) % 3):
                    A[j] += 1
                for k in range(i + 2 - (i + 2) // 3 * 3):
                    B[k] += 1
                for m in range((i + 2) % 3 // 2, 3):
                    C[m] += 1
        """),
}  # fmt: skip


@functools.cache
def _failures(target):
    return {failure.case: failure for failure in failures(list(FOUND.values()), [target])}


@pytest.mark.parametrize("name", FOUND)
@pytest.mark.parametrize("target", SWEPT)
def test_agrees_with_the_oracle(target, name, capfd):
    own_or_shared = [
        f for case, f in _failures(target).items() if case == FOUND[name] or case not in FOUND.values()
    ]
    assert not own_or_shared, str(own_or_shared[0])
    assert "Bitsize" not in capfd.readouterr().err


def test_an_unknown_name_that_resembles_no_other_is_refused():
    schedule = allo.customize(FOUND["a choice in a subscript"].source)
    with pytest.raises(ScheduleError, match="it has: i"):
        schedule.split("nothing", 2)


def test_a_dependence_through_remainders_has_a_witness():
    schedule = allo.customize("""
        def kernel(A: uint32[8, 8], B: uint8[8]):
            for i in range(6):
                A[B[i + 2] & 7, 2 * i % 8] = A[i, 7 - i]
            for j in range(1, 5, 2):
                for k in range(3):
                    B[7] = A[1, j + 1]
        """)
    with pytest.raises(ScheduleError, match=r"\(i=1\) reads A\[1, 6\], then \(i=3\) may write it"):
        schedule.compute_at("i", "k")


def test_the_feeders_of_an_array_are_not_fused_into_one():
    schedule = allo.customize("""
        def kernel(A: int32[3, 5], B: int32[5, 2], C: int32[3, 2]):
            for i, j in allo.grid(3, 2, name="PE"):
                total: int32 = i
                for k in range(5):
                    total = min(total, A[i, k] + B[k, j])
                C[i, j] = total
        """)
    schedule.buffer_at("kernel:A", "kernel:j")
    schedule.unfold("kernel:PE", [0, 1])
    schedule.relay("kernel:A_buf", [0, 1], axis=1, depth=2)
    with pytest.raises(ScheduleError, match="could deadlock"):
        schedule.fuse(schedule.get_loops("kernel")["A_feed"]["i"], "kernel:k_init")


def test_forwarded_loads_may_be_in_each_others_addresses():
    source = """
def kernel(A0: UInt(64)[3, 1], A1: UInt(48)[4, 1, 1]) -> Int(2):
    v: Int(2) = 1
    for i in range(4):
        if A0[A0[1, i % 1] % 3, 0]:
            return 1
        A0[1, i], A1[2, 0, i] = (A1[2, 0, i % 1], A0[A1[v & 3, i % 1, 1 % 1], i % 1])
    v = 1
    return v
"""
    assert failures([Case(source, seed=2617621859)], ["verilog"]) == []


@pytest.mark.parametrize("innermost", ["i", "A[i]"], ids=["affine", "opaque"])
def test_a_choice_in_the_test_of_a_choice_does_not_double_the_analysis(innermost):
    def sums_written(depth):
        subscript = "(i if " * depth + innermost + " > 2 else 3 - i)" * depth
        source = f"def kernel(A: int32[4], B: int32[4]):\n    for i in range(4):\n        B[{subscript}] += 1"
        with patch.object(Writer, "sum", autospec=True, side_effect=Writer.sum) as written:
            allo.customize(source).build("verilog")
        return written.call_count

    assert 0 < sums_written(10) < 3 * sums_written(5)


@pytest.mark.system
def test_loads_leave_room_on_the_only_port_that_writes():
    source = """
def kernel(A0: Int(24)[7], A1: Fixed(32, 16, round="zero")[8]):
    for i in range(4):
        A1[2 * i + 1] = A1[i + 2] * (A1[A0[2 * i] & 7] >> (A0[i + 2] & 7))
        A1[i + 3] -= A0[i] - A1[i + 2]
"""
    steps = ("s.set_scope('kernel:A1', 'lutram')", "s.buffer_at('kernel:A0', 'kernel:i')")
    hardware = {"device": "pynqz2", "frequency": 250, "simulator": "icarus"}
    assert failures([Case(source, steps)], ["verilog"], hardware) == []


@pytest.mark.parametrize("operator", "^-")
def test_a_variable_cancels_itself(operator):
    source = f"""
def kernel(A: uint8[3], t: uint8):
    A[0] = max(A[1], uint8(t {operator} t))
"""
    assert allo.customize(source).build("verilog").lint() == []
