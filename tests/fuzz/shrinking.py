"""Makes a failing case small, by deleting parts of its syntax tree while it fails in the same way.

Hypothesis's shrinker would need thousands of builds. This needs tens, because it builds variants together.
"""

import ast
import itertools
import time
from contextlib import suppress
from dataclasses import replace

from tests.fuzz.harness import failures, scheduled

_VARIANTS_A_BUILD = {"csim": 12, "verilog": 8}


def _edits(tree):
    """Each (parent, field, smaller value), for statements first."""
    nodes = list(ast.walk(tree))
    for node, name in itertools.product(nodes, ("body", "orelse")):
        block = getattr(node, name, None)
        for at, stmt in reversed(list(enumerate(block if isinstance(block, list) else []))):
            rest = (
                []
                if isinstance(stmt, ast.FunctionDef)
                else [getattr(stmt, f, []) for f in ("body", "orelse")]
            )
            for inner in ([], *filter(None, rest)):
                smaller = [*block[:at], *inner, *block[at + 1 :]]
                yield node, name, smaller or ([ast.Pass()] if name == "body" else [])
    for node in nodes:
        for name, value in ast.iter_fields(node):
            if name in ("annotation", "returns", "func", "target"):
                continue
            if isinstance(value, ast.expr):
                yield from ((node, name, part) for part in _parts(value))
            elif isinstance(value, list):
                for at, item in enumerate(value):
                    yield from ((node, name, [*value[:at], part, *value[at + 1 :]]) for part in _parts(item))
                    if isinstance(item, ast.arg | ast.keyword):
                        yield node, name, [*value[:at], *value[at + 1 :]]


def _parts(node):
    if isinstance(node, ast.Subscript):
        return [ast.Constant(1)]
    if isinstance(node, ast.Call) and ast.unparse(node.func).endswith(("Int", "Fixed", "range", "grid")):
        return []
    if isinstance(node, ast.BinOp | ast.BoolOp | ast.IfExp | ast.Compare | ast.Call | ast.UnaryOp):
        return [ast.Constant(1), *(part for part in ast.iter_child_nodes(node) if isinstance(part, ast.expr))]
    return []


def _variants(case):
    for at in reversed(range(len(case.steps))):
        yield replace(case, steps=case.steps[:at] + case.steps[at + 1 :])
    tree = ast.parse(case.source)
    for node, name, smaller in _edits(tree):
        whole = getattr(node, name)
        setattr(node, name, smaller)
        source = ast.unparse(tree) + "\n"
        setattr(node, name, whole)
        yield replace(case, source=source)


def _is_valid(case, target):
    """Whether the oracle can run it, and the compiler takes it unless the compiler is what fails."""
    with suppress(Exception):
        return (
            case.oracle.function.__name__ == "kernel"
            and case.calls
            and (target == "interpreter" or scheduled([case]))
        )
    return False


def shrunk(failure, seconds=120):
    """The smallest failure found in the time. A case that fails only in its batch stays as it is."""
    deadline, done, progress = time.monotonic() + seconds, 0, False
    size = _VARIANTS_A_BUILD.get(failure.target, 1) if failure.symptom == "wrong value" else 1
    while time.monotonic() < deadline:
        variants = itertools.islice(enumerate(_variants(failure.case)), done, None)
        valid = ((position, case) for position, case in variants if _is_valid(case, failure.target))
        batch = {case: position for position, case in itertools.islice(valid, size)}
        if not batch:
            if not progress:
                break
            done, progress = 0, False
            continue
        found = failures(list(batch), [failure.target], failure.hardware)
        if same := [f for f in found if f.symptom == failure.symptom and f.case in batch]:
            failure = min(same, key=lambda f: len(str(f.case)))
            done, progress = min(batch[f.case] for f in same), True
        else:
            done = max(batch.values()) + 1
    return failure
