"""Random kernels over the `Dim`s H and W. One build has to equal the oracle at each pair of sizes."""

import re
import traceback
from random import Random

from allo_like.runtime import raw
from tests.fuzz.harness import Case, built, random_hardware, scheduled
from tests.fuzz.kernels import indented
from tests.fuzz.schedules import trial


def _with_dims(random, least, lines):
    """`least` keeps every array from being empty, which the oracle cannot be."""
    dims = [
        f"{n} = allo.Dim(max={lo + random.randint(1, 6)}, min={lo})"
        for n, lo in zip("HW", least, strict=True)
    ]
    return "\n".join([*dims, *lines, ""])


def _stage(random, number, source, target, shape):
    """A nest over `shape`, and by how much its result is smaller than its source."""
    y, x, form = (
        f"y{number}",
        f"x{number}",
        random.choice(("map", "stencil", "window", "padded", "mirror", "scan")),
    )
    reach = [random.randint(0, 2) if form in ("stencil", "window") else 0 for _ in shape]
    rows, columns = (f"{size} - {r}" for size, r in zip(shape, reach, strict=True))
    place, loops = f"{target}[{y}, {x}]", [f"{y} in range({rows}", f"{x} in range({columns}"]
    if random.random() < 0.15 and form != "scan":
        loops.reverse()
    if form == "window":
        loops += [f"r{number} in range({reach[0] + 1}", f"c{number} in range({reach[1] + 1}"]
    body = {
        "map": f"{place} = {source}[{y}, {x}] * 3 + {y} - W",
        "stencil": f"{place} = {source}[{y}, {x} + {reach[1]}] - 2 * {source}[{y} + {reach[0]}, {x}]",
        "window": f"{place} += {source}[{y} + r{number}, {x} + c{number}] * (r{number} + 2)",
        "padded": f"{place} = {source}[{y}, {x}] - ({source}[{y}, {x} + 1] if {x} + 1 < {columns} else 7)",
        "mirror": f"{place} = {source}[{y}, {columns} - 1 - {x}] + {source}[{rows} - 1, 0]",
        "scan": f"{place} = {source}[{y}, {x}] + ({target}[{y}, {x} - 1] if {x} > 0 else H)",
    }[form]
    lines = [body]
    for depth, header in reversed(list(enumerate(loops))):
        name = f', name="stage{number}"' * (not depth)
        lines = [f"for {header}{name}):", *indented(lines)]
    return lines, reach


def stages(random):
    """Producers and consumers, as nests or as calls."""
    type, count, lost = random.choice(("int32", "int16")), random.choice((1, 2, 2, 3)), [0, 0]
    helpers, lines, steps, source = [], [], [], "A"
    for number in range(count):
        target, shape = "B" if number == count - 1 else f"T{number}", (f"H - {lost[0]}", f"W - {lost[1]}")
        body, reach = _stage(random, number, source, target, shape)
        lost = [a + b for a, b in zip(lost, reach, strict=True)]
        result, home = (
            f"{type}[H - {lost[0]}, W - {lost[1]}]",
            random.choice(("kernel", "kernel", f"part{number}")),
        )
        if home != "kernel":
            helpers += [
                f"def {home}({source}: {type}[{', '.join(shape)}], {target}: {result}):",
                *indented(body),
            ]
            body = [f"{home}({source}, {target})"]
        lines += [f"{target}: {result}"] * (target != "B") + body
        array, y, x = (f'"{home}:{name}"' for name in (source, f"y{number}", f"x{number}"))
        options = [
            [f"s.reuse_at({array}, {y})", f's.reuse_at("{home}:stage{number}_reuse_0", {x})'],
            [f"s.reuse_at({array}, {random.choice((y, x))})"],
            [
                f"s.cache_read({array}, axis={y}, pad={random.choice((None, 7))})",
                f's.dma_copy("{home}:{source}_cache")',
            ],
            [f"s.buffer_at({array}, {y})", f's.double_buffer("{home}:{source}_buf")'],
            [f"s.tile({y}, {x}, 2, 3)"],
        ]
        if number:
            stage = f"stage{number}" if home == "kernel" else home
            options += 2 * [[f's.to("kernel:{source}", "{stage}", depth={random.choice((-1, 2))})']]
            options += [[f's.compute_at("y{number - 1}", {y})', f's.allocate_at("kernel:{source}", {y})']]
        steps += random.choice(options)
        source = target
    header = f"def kernel(A: {type}[H, W], B: {result}):"
    return _with_dims(random, [n + 1 for n in lost], [*helpers, header, *indented(lines)]), steps


def product(random):
    """Sums over whole, triangular and tiled ranges, with sizes as bounds of arrays that have none too."""
    bounds = random.choice(
        ("W", "W", "1, W", "i, W", "min(i + 1, W)", "(W + 1) // 2", "0, W, 2", "W - 1, -1, -1")
    )
    columns = random.choice(("H", "3"))
    lines = [
        f"def kernel(A: int16[H, W], B: int16[W, {columns}], C: int32[H, {columns}]):",
        f"    T: int32[H, {columns}] = {random.choice((0, 5))}",
        f'    for i, j in allo.grid(H, {columns}, name="sum"):',
        f"        for k in range({bounds}):",
        "            T[i, j] += A[i, k] * B[k, j]",
        f'    for m, n in allo.grid(H, {columns}, name="copy"):',
        "        C[m, n] = T[m, n]",
    ]
    return _with_dims(random, (1, 1), lines), []


def sized_trial(random):
    return trial(random, {stages: 3, product: 1})


def _at_sizes(case):
    """The sizes of each call, with the kernel for just those: the least, the greatest, and some between."""
    ranges = [(int(lo), int(hi)) for hi, lo in re.findall(r"Dim\(max=(\d+), min=(\d+)\)", case.source)]
    random, kernel = Random(case.seed), case.source.split("\n", len(ranges))[-1]
    between = tuple(random.randint(*bounds) for bounds in ranges)
    for height, width in (between, *zip(*ranges, strict=True)):
        source = re.sub(r"\bW\b", str(width), re.sub(r"\bH\b", str(height), kernel))
        yield (height, width), Case(source, seed=case.seed)


def failure(case, target, simulator="verilator"):
    """What went wrong, if anything did."""
    hardware = random_hardware(Random(case.seed)) | {"simulator": simulator}
    where = f"{target} {hardware}" if target == "verilog" else target
    try:
        module = built(scheduled([case]), target, hardware)
        for sizes, fixed in _at_sizes(case):
            (inputs, outputs), params = fixed.calls[0], module.function.params
            arrays = zip(inputs, params, fixed.oracle.params.values(), strict=False)
            values = [raw.from_ints(items, param.dtype, given.shape).copy() for items, param, given in arrays]
            module(*values)
            got = [raw.to_ints(value, param.dtype) for value, param in zip(values, params, strict=False)]
            if got != outputs:
                return f"{where}, with H, W = {sizes}:\n{case}\n{inputs} gave {got}, not {outputs}"
    except Exception as error:
        return f"{where}:\n{case}\n{''.join(traceback.format_exception(error, limit=-3))}"
    return None
