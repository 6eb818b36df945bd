"""The Pareto front of cycles against area: its points, a table and a plot."""

from __future__ import annotations

import html
import io
import os
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, Any, overload

from allo_like.errors import ConfigError
from allo_like.hardware.estimates import Estimate
from allo_like.schedule.schedule import Schedule

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

_FIGURES = {"cycles": "Cycles", "dsp": "DSP", "lut": "LUT", "bram": "BRAM"}
_HEADINGS = ("#", *_FIGURES.values(), "Banks", "Plan")
#: Each with the metadata that would make two runs differ.
_FORMATS: dict[str, dict[str, None]] = {".svg": {"Date": None}, ".pdf": {"CreationDate": None}, ".png": {}}


@dataclass(frozen=True)
class Point:
    """One design. Each figure is the measured one if there is one, and else the estimate."""

    schedule: Schedule = field(repr=False)
    estimate: Estimate = field(repr=False)
    #: `cycles` from Verilator; `dsp`, `lut`, `ff` and `bram` from Yosys, and whether it `flattened` them.
    measured: Mapping[str, int] = field(default_factory=dict)

    @property
    def cycles(self) -> int | None:
        """None if they depend on data, and no call was simulated."""
        return self.measured.get("cycles", self.estimate.cycles)

    @property
    def dsp(self) -> int:
        return self.measured.get("dsp", self.estimate.dsp)

    @property
    def lut(self) -> int:
        return self.measured.get("lut", self.estimate.lut)

    @property
    def bram(self) -> int:
        return self.measured.get("bram", self.estimate.bram)

    @property
    def simulated(self) -> bool:
        """Whether its cycles were counted, and its results checked."""
        return "cycles" in self.measured

    @property
    def synthesized(self) -> bool:
        return "lut" in self.measured

    def fits(self, dsp: int | None = None, lut: int | None = None, bram: int | None = None) -> bool:
        limits = zip((self.dsp, self.lut, self.bram), (dsp, lut, bram), strict=True)
        return all(limit is None or used <= limit for used, limit in limits)

    def is_as_good_as(self, other: Point) -> bool:
        if self.cycles is None or other.cycles is None:
            return False
        return self.cycles <= other.cycles and self.fits(other.dsp, other.lut, other.bram)

    def data(self) -> dict[str, Any]:
        return {
            **{name: getattr(self, name) for name in _FIGURES},
            "banks": self.estimate.banks,
            "estimated": {name: getattr(self.estimate, name) for name in _FIGURES},
            "measured": dict(self.measured),
            "script": self.schedule.script,
        }

    def cells(self) -> list[str]:
        def shown(name: str) -> str:
            value = getattr(self, name)
            return "?" if value is None else f"{'~' * (name not in self.measured)}{value:,}"

        heaviest = max(
            self.estimate.stages, key=lambda stage: (stage.multiply_adds, stage.cycles), default=None
        )
        plan = f"{heaviest.name}: {heaviest.plan}" if heaviest else ""
        return [*map(shown, _FIGURES), str(self.estimate.banks), plan]


def undominated(points: Iterable[Point]) -> list[Point]:
    """Those that no other matches in cycles and in every resource, in their order. Of equals, the first."""
    kept: list[Point] = []
    for point in points:
        if not any(other.is_as_good_as(point) for other in kept):
            kept = [*(other for other in kept if not point.is_as_good_as(other)), point]
    return kept


@dataclass(frozen=True, repr=False)
class Front(Sequence[Point]):
    """The designs from the slowest to the fastest."""

    top: str
    device: str
    frequency: float
    points: tuple[Point, ...]
    #: How many simulations and syntheses ran, and how many came from the cache.
    ran: int = 0
    recalled: int = 0

    @overload
    def __getitem__(self, index: int) -> Point: ...

    @overload
    def __getitem__(self, index: slice) -> Sequence[Point]: ...

    def __getitem__(self, index: int | slice) -> Point | Sequence[Point]:
        return self.points[index]

    def __len__(self) -> int:
        return len(self.points)

    def best(self, dsp: int | None = None, lut: int | None = None, bram: int | None = None) -> Point:
        """The fastest point within these limits."""
        fitting = [point for point in self.points if point.fits(dsp, lut, bram)]
        if not fitting:
            least = min(self.points, key=lambda point: (point.lut, point.dsp))
            raise ConfigError(
                f"no design on the front of {self.top} is that small",
                remedy=f"the smallest has dsp={least.dsp}, lut={least.lut}, bram={least.bram}",
            )
        return fitting[-1]

    @property
    def title(self) -> str:
        return f"{self.top} on {self.device} at {self.frequency:g} MHz"

    def data(self) -> dict[str, Any]:
        """For JSON."""
        facts = {name: getattr(self, name) for name in ("top", "device", "frequency", "ran", "recalled")}
        return facts | {"points": [point.data() for point in self.points]}

    def _rows(self) -> list[Sequence[str]]:
        return [_HEADINGS, *([str(number), *point.cells()] for number, point in enumerate(self.points))]

    def _legend(self) -> str:
        notes = {
            "~ marks an estimate.": not all(point.simulated and point.synthesized for point in self.points),
            "Other cycles were counted in Verilator, and the results checked.": any(
                p.simulated for p in self.points
            ),
            "Other area is from Yosys.": any(point.synthesized for point in self.points),
            "It took the largest designs module by module.": not all(
                p.measured.get("flattened", True) for p in self.points
            ),
        }
        text = " ".join(note for note, applies in notes.items() if applies)
        return text if "~" in text else text.replace("Other", "The")

    def __repr__(self) -> str:
        rows = self._rows()
        widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
        lines = ["  ".join([*map(str.rjust, row[:-1], widths), row[-1]]).rstrip() for row in rows]
        return "\n".join([self.title, *lines, self._legend()])

    def _repr_html_(self) -> str:
        heading, *rows = ([html.escape(cell) for cell in row] for row in self._rows())
        table = "".join(
            f"<tr>{''.join(f'<{tag}>{cell}</{tag}>' for cell in row)}</tr>"
            for tag, row in [("th", heading), *(("td", row) for row in rows)]
        )
        picture = io.BytesIO()
        _save(self.plot(), picture, ".svg")
        svg = picture.getvalue().decode()
        return f"{svg[svg.index('<svg') :]}<table>{table}</table><p>{html.escape(self._legend())}</p>"

    def plot(self, path: str | os.PathLike[str] | None = None) -> Figure:
        """A Matplotlib figure of cycles against LUTs and DSPs. It is saved to a .svg, .png or .pdf `path`."""
        from matplotlib.figure import Figure

        suffix = "" if path is None else plot_format(path)
        figure = Figure(figsize=(9, 3.8), layout="constrained")
        figure.suptitle(self.title, parse_math=False)
        left, right = figure.subplots(1, 2, sharey=True)
        self._draw(left, "lut")
        self._draw(right, "dsp")
        left.set_ylabel("Cycles")
        if left.get_legend_handles_labels()[0]:
            left.legend(frameon=False)
        if path is not None:
            try:
                _save(figure, Path(path), suffix)
            except OSError as error:
                raise ConfigError(f"cannot write the plot {path}: {error.strerror}") from None
        return figure

    def _draw(self, axes: Axes, resource: str) -> None:
        from matplotlib.ticker import EngFormatter, LogLocator, NullFormatter

        places = {
            n: (getattr(p, resource), p.cycles) for n, p in enumerate(self.points) if p.cycles is not None
        }
        if places:
            axes.plot(*zip(*places.values(), strict=True), color="0.75", linewidth=1, zorder=1)
        for label, face, simulated in (("simulated", "C0", True), ("estimated", "white", False)):
            if chosen := [place for n, place in places.items() if self.points[n].simulated == simulated]:
                axes.scatter(*zip(*chosen, strict=True), facecolors=face, edgecolors="C0", label=label)
        for number, place in places.items():
            axes.annotate(str(number), place, xytext=(4, 4), textcoords="offset points", fontsize=8)
        is_measured = all(point.synthesized for point in self.points)
        axes.set_xlabel(f"{_FIGURES[resource]} ({'Yosys' if is_measured else 'estimated'})")
        # A design may have no DSP, which a logarithm cannot show.
        axes.set_xscale("log" if all(x for x, _ in places.values()) else "symlog")
        axes.set_yscale("log")
        for axis in (axes.xaxis, axes.yaxis):
            axis.set_major_formatter(EngFormatter(sep=""))
            low, high = axis.get_view_interval()
            axis.set_minor_formatter(NullFormatter())
            if 0 < high < 100 * low:
                axis.set_major_locator(LogLocator(subs=(1, 2, 5)))
        axes.grid(color="0.92")
        axes.set_axisbelow(True)


def plot_format(path: str | os.PathLike[str]) -> str:
    """The file's suffix, if a plot can be saved under it."""
    suffix = Path(path).suffix.lower()
    if suffix not in _FORMATS:
        raise ConfigError(
            f"cannot tell the format of the plot {path}", remedy=f"end it in {', '.join(_FORMATS)}"
        )
    return suffix


def _save(figure: Figure, target: Path | io.BytesIO, suffix: str) -> None:
    import matplotlib

    with matplotlib.rc_context({"svg.hashsalt": "allo-like"}):
        figure.savefig(target, format=suffix[1:], metadata=_FORMATS[suffix])
