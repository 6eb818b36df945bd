"""Runs cases on the targets against the oracle, many to one build, and finds the cases that fail."""

import math
import re
import traceback
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cached_property
from random import Random
from unittest.mock import patch

import allo_like as allo
import allo_like.dataflow as df
from allo_like.ir.utils import MockBuffer
from allo_like.runtime import raw
from allo_like.runtime.interpreted import InterpretedModule
from hls_backends.cpu import module as cpu_module
from hls_backends.cpu import panels, threads, tuning
from tests.fuzz.oracle import Oracle
from tests.fuzz.values import Format, Number, Streamed

TARGETS = ("interpreter", "cpu", "csim", "verilog")
CALLS = 3


def random_hardware(random):
    """Each device and clock gives other pipelines. Stalls turn lock step off, so only half have them."""
    return {
        "device": random.choice(("ecp5-85f", "ecp5-85f", "u280", "pynqz2", "vck190")),
        "frequency": random.choice((25, 50, 75, 100, 125, 150, 200, 250, 300)),
        **random.choice(({}, {}, {}, {"lock_step": False}, *({"stalls": n / 10} for n in (1, 3, 6, 9)))),
        "stream_stalls": random.choice((0, 0.3, 0.8)),
        "stall_seed": random.getrandbits(32),
    }


def raw_input(random, type):
    """Edge values, small values and random bits, in like shares."""
    draw, bits = random.random(), random.getrandbits(type.bits)
    if isinstance(type, Format):
        sign, unit = 1 << type.bits - 1, 1 << type.fracs
        edges = (0, 1, unit - 1, unit, sign - unit - 1, sign - unit, sign - unit // 2)
        if draw < 0.15:
            return random.choice(edges) | bits & sign
        value = random.randint(-40, 40) / 4 if draw < 0.4 else random.gauss(0, 30)
        return type.from_raw(bits).raw if draw > 0.85 else type.convert(Number(value, type)).raw
    lo, hi = type.limits
    if draw < 0.25:
        bits = random.choice(
            (0, 1, -1, lo, hi, lo + 1, hi - 1, hi // 2 + 1, 1 << random.randrange(type.bits))
        )
    elif draw < 0.55:
        bits = random.randint(-3, 8)
    # No caller can pass the least value of a "symmetric" type.
    return type.convert(type.from_raw(bits)).raw


@dataclass(frozen=True)
class Case:
    #: Functions, of which the last is `kernel`.
    source: str
    #: Python statements that schedule `s`.
    steps: tuple = ()
    #: Of the inputs.
    seed: int = 0

    def __str__(self):
        return "\n".join([self.source, *self.steps, f"# inputs from seed {self.seed}"])

    @cached_property
    def oracle(self):
        return Oracle(self.source)

    @cached_property
    def calls(self):
        """The raw inputs of each call, and what the parameters and results must hold after it."""
        calls = []
        for call in range(CALLS):
            inputs = []
            for name, param in self.oracle.params.items():
                random = Random(f"{self.seed} {call} {name}")
                count = 0 if name in self.oracle.sinks else math.prod(param.shape)
                inputs.append([raw_input(random, param.type) for _ in range(count)])
            calls.append((inputs, self.oracle(inputs)))
        return calls

    def renamed(self, suffix):
        """The source and the steps, with a suffix on each function's name."""
        names = "|".join(re.findall(r"\bdef (\w+)", self.source))
        functions = re.compile(rf"(?<!df\.)\b({names})(?=(_\d+)?\b)")
        source, *steps = (functions.sub(rf"\1{suffix}", text) for text in (self.source, *self.steps))
        return source, steps


@dataclass(frozen=True)
class Failure:
    case: Case
    target: str
    #: What stays the same while the case shrinks.
    symptom: str
    detail: str
    hardware: dict | None

    def __str__(self):
        where = f"{self.target} {self.hardware}" if self.target == "verilog" else self.target
        return f"{where}: {self.symptom}\n{self.case}\n{self.detail}"


class LintError(Exception):
    pass


def customized(source):
    return allo.customize(source, global_vars={"df": df})


def apply(schedule, step):
    exec(step, {"s": schedule, "allo": allo, "MockBuffer": MockBuffer})


def scheduled(cases):
    """One design whose signature has the parameters of each case, and then the results of each."""
    source, steps = (cases[0].source, cases[0].steps) if len(cases) == 1 else _joined(cases)
    schedule = customized(source)
    for step in steps:
        apply(schedule, step)
    return schedule


def _joined(cases):
    sources, steps, params, results, calls = [], [], {}, {}, []
    for number, case in enumerate(cases):
        source, own_steps = case.renamed(f"_c{number}")
        args = {f"{name}_c{number}": param for name, param in case.oracle.params.items()}
        given = {f"r{n}_c{number}": result for n, result in enumerate(case.oracle.results)}
        calls.append(f"    {', '.join(given)}{' = ' * bool(given)}kernel_c{number}({', '.join(args)})")
        if case.oracle.is_endless and "Stateful" in source:
            # The kernel that calls it below gets a copy, and the steps have to name that.
            own_steps = [re.sub(r'"kernel_c\d+', rf"\g<0>_run{number}_0", step) for step in own_steps]
        sources.append(source)
        steps += own_steps
        params |= args
        results |= given
    signature = ", ".join(f"{name}: {param}" for name, param in params.items())
    returns = f" -> ({', '.join(map(str, results.values()))})" * bool(results)
    top = [f"def batch({signature}){returns}:", *calls, f"    return {', '.join(results)}"]
    if cases[0].oracle.is_endless:
        kernels = (
            f"    @df.kernel(mapping=[1])\n    def run{n}():\n    {call}" for n, call in enumerate(calls)
        )
        top = ["@df.region()", top[0], *kernels]
    return "\n".join([*sources, *top]), tuple(steps)


@contextmanager
def tuned_as_if_large():
    """The CPU target leaves a small design as it is written."""
    with (
        patch.object(cpu_module, "LEAST_TUNED", 0),
        patch.object(tuning, "LEAST_TUNED", 2),
        patch.object(threads, "_LEAST_THREADED", 2),
        patch.object(panels, "_LEAST_USES", 2),
        patch("os.sched_getaffinity", return_value=range(3)),
    ):
        yield


def built(schedule, target, hardware=None):
    if target == "interpreter":
        return InterpretedModule(schedule.design)
    if target == "cpu":
        return schedule.build()
    if target == "tuned":
        with tuned_as_if_large():
            return schedule.build()
    if target == "csim":
        return schedule.build(target="vitis_hls", mode="csim")
    module = schedule.build(target="verilog", configs={**(hardware or {}), "max_cycles": 10**6})
    if warnings := module.lint():
        raise LintError("\n".join(warnings))
    return module


def _differences(module, cases):
    """For each case that gives a wrong value, the first."""
    slots = [(case, n) for case in cases for n in range(len(case.oracle.params))]
    slots += [(case, len(case.oracle.params) + n) for case in cases for n in range(len(case.oracle.results))]
    wrong = {}
    for call in range(CALLS):
        values, checks = [], []
        for (case, n), param in zip(slots, module.function.signature, strict=True):
            inputs, outputs = case.calls[call]
            annotation = [*case.oracle.params.values(), *case.oracle.results][n]
            raws = inputs[n] if n < len(inputs) else [0] * len(outputs[n])
            shape = (len(raws),) if isinstance(annotation, Streamed) else annotation.shape
            values.append(raw.from_ints(raws, param.dtype, shape).copy())
            checks.append((case, param, annotation.type, inputs, outputs[n]))
        module.run(values)
        for value, (case, param, type, inputs, wanted) in zip(values, checks, strict=True):
            got = raw.to_ints(value, param.dtype)
            if isinstance(type, Format):
                got = [type.from_raw(item).raw for item in got]
            if got != wanted:
                detail = f"call {call} on the raw values {inputs}:\n{param.name} is {got}, not {wanted}"
                wrong.setdefault(case, detail)
    return wrong


def _symptom(error):
    if isinstance(error, LintError):
        return f"lint {re.search('[A-Z]{4,}|$', str(error))[0]}"
    frame = traceback.extract_tb(error.__traceback__)[-1]
    return f"{type(error).__name__} in {frame.name}"


def failures(cases, targets=TARGETS, hardware=None):
    """The cases that crash the compiler or differ from the oracle. A batch that crashes is halved."""
    found, schedule = [], None
    for position, target in enumerate(targets):
        try:
            schedule = schedule or scheduled(cases)
            wrong = _differences(built(schedule, target, hardware), cases)
            found += [Failure(case, target, "wrong value", text, hardware) for case, text in wrong.items()]
        except Exception as error:
            affected = [target] if schedule else targets[position:]
            halves = [cases[: len(cases) // 2], cases[len(cases) // 2 :]] if len(cases) > 1 else []
            inside = [failure for half in halves for failure in failures(half, affected, hardware)]
            detail = "".join(traceback.format_exception(error, limit=-3))[-2500:]
            whole = cases[0] if len(cases) == 1 else Case(*_joined(cases))
            found += inside or [Failure(whole, target, _symptom(error), detail, hardware)]
            if schedule is None:
                break
    return found
