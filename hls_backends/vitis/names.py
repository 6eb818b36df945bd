"""C++ spellings for the names of a kernel. A name changes only where C++ could not take it."""

from __future__ import annotations

from collections.abc import Hashable, Iterator
from contextlib import contextmanager
from functools import cache
from pkgutil import get_data

from allo_like.ir.names import identifier

_KEYWORDS = """
alignas alignof and and_eq asm auto bitand bitor bool break case catch char char16_t char32_t char8_t class
co_await co_return co_yield compl concept const const_cast consteval constexpr constinit continue decltype
default delete do double dynamic_cast else enum explicit export extern false float for friend goto if inline
int long mutable namespace new noexcept not not_eq nullptr operator or or_eq private protected public
register reinterpret_cast requires restrict return short signed sizeof static static_assert static_cast
struct switch template this thread_local throw true try typedef typeid typename typeof union unsigned using
virtual void volatile wchar_t while xor xor_eq
"""
#: What generated code spells without a namespace, and the ports that Vitis adds to every block.
_OURS = """
allo allo_values allo_watch allo_reference hls std
half int8_t int16_t int32_t int64_t uint8_t uint16_t uint32_t uint64_t
ap_int ap_uint ap_fixed ap_ufixed AP_TRN AP_TRN_ZERO AP_RND AP_RND_ZERO AP_RND_MIN_INF AP_RND_INF AP_RND_CONV
AP_WRAP AP_SAT AP_SAT_ZERO AP_SAT_SYM ap_clk ap_rst ap_rst_n ap_start ap_done ap_idle ap_ready ap_continue
ap_return ALLO_LARGE ALLO_KERNEL_H ALLO_SUPPORT_H ALLO_BENCH_H ALLO_HARNESS ALLO_VENDOR_HALF ALLO_STEPS
ap_axiu ALLO_VENDOR_AXIS ALLO_XRT ALLO_XRT_H xrt
allo_region ALLO_REGION ALLO_DEPTH ALLO_PROCESS ALLO_JOIN ALLO_READER ALLO_WRITER
ALLO_TRY_READ ALLO_TRY_WRITE ALLO_POLL allo_session allo_paused allo_ended allo_status allo_reported allo_last
"""


def _listed(file: str) -> list[str]:
    text = get_data("hls_backends.templates", f"vitis/{file}")
    assert text is not None
    _comment, words = text.decode().split("\n", 1)
    return words.split()


@cache
def reserved_everywhere() -> frozenset[str]:
    return frozenset([*_KEYWORDS.split(), *_OURS.split(), *_listed("macros.txt")])


@cache
def reserved_at_file_scope() -> frozenset[str]:
    return reserved_everywhere().union(_listed("globals.txt"))


class Scope:
    """The names in sight. Nothing shadows anything, but sibling blocks may reuse a name."""

    def __init__(self, reserved: frozenset[str], outer: Scope | None = None) -> None:
        self._reserved = reserved
        self._visible: dict[str, None] = dict(outer._visible) if outer else {}
        self._names: dict[Hashable, str] = dict(outer._names) if outer else {}

    def fresh(self, hint: str) -> str:
        name = base = identifier(hint)
        if base in self._reserved:
            name = base = f"{base}_r"
        repeats = 0
        while name in self._visible or name in self._reserved:
            repeats += 1
            name = f"{base}_{repeats}"
        self._visible[name] = None
        return name

    def declare(self, key: Hashable, hint: str) -> str:
        self._names[key] = self.fresh(hint)
        return self._names[key]

    def __getitem__(self, key: Hashable) -> str:
        return self._names[key]

    @contextmanager
    def block(self) -> Iterator[None]:
        outer = len(self._visible)
        yield
        while len(self._visible) > outer:
            self._visible.popitem()
