"""Vitis's rules for pragmas and for canonical dataflow (UG1399), which C simulation does not hold code to.

`violations(code)` gives a sentence for each breach, which starts with the name of the function.
"""

import itertools
import re
from collections import Counter, defaultdict

from tests.vitis.cpp import (
    LOOPS,
    Place,
    Source,
    constant,
    descendants,
    header,
    part,
    pipelines,
    pragma,
    pragmas,
    reference,
    statements,
    text,
    variable,
)

_SPLIT = ("complete block cyclic", "variable factor dim")
_MODES = "m_axi s_axilite axis ap_fifo ap_memory ap_none ap_vld ap_ctrl_hs ap_ctrl_chain ap_ctrl_none"
#: The bare words and the options that every release from 2020.2 on takes.
_SYNTAX = {
    "pipeline": ("off rewind enable_flush", "II style"),
    "unroll": ("skip_exit_check", "factor"),
    "loop_tripcount": ("", "min max avg"),
    "loop_flatten": ("off", ""),
    "dataflow": ("disable_start_propagation", ""),
    "inline": ("off recursive", ""),
    "array_partition": _SPLIT,
    "array_reshape": _SPLIT,
    "stream": ("", "variable depth"),
    "stable": ("", "variable"),
    "reset": ("off", "variable"),
    "bind_storage": ("", "variable type impl latency"),
    "resource": ("", "variable core latency"),
    "interface": (_MODES, "port offset bundle depth max_widen_bitwidth storage_type latency"),
}
_STORAGE = {
    "type": "fifo ram_1p ram_1wnr ram_2p ram_s2p ram_t2p rom_1p rom_2p rom_np",
    "impl": "auto bram bram_ecc lutram uram uram_ecc srl memory",
}
_OF_LOOPS, _OF_FUNCTIONS = ("unroll", "loop_tripcount", "loop_flatten"), ("inline", "interface")
_OF_VARIABLES = ("array_partition", "array_reshape", "stream", "bind_storage", "resource", "stable", "reset")


def violations(code, vivado=False):
    source = Source(code)
    found = [
        f"(file): {text(node).strip()} is in no function" for node in source.root.children if pragma(node)
    ]
    masters = _masters(source)
    for function in source.functions.values():
        checker = _Checker(source, function, masters[function], vivado)
        found += [f"{function.name}: {problem}" for problem in checker.problems()]
    whole = source.trace(source.top)
    found += [f"(pipeline): `{loop}` cannot be unrolled" for loop in sorted(whole.stuck)]
    overlapping = (name for name in sorted(whole.pipelined) if _regions(source.functions[name]))
    found += [f"{name}: a dataflow region is inside a pipeline" for name in overlapping]
    return list(dict.fromkeys(found))


def bursts(code):
    """For each port on a master: whether all its accesses are such that Vitis infers bursts."""
    source = Source(code)
    accesses = source.trace(source.top).accesses
    return {name: all(a.bursts for a in accesses if a.name == name) for name in _masters(source)[source.top]}


def _regions(function):
    blocks = (node for node in descendants(function.body) if node.type == "compound_statement")
    return [block for block in blocks if pragmas(block, "dataflow")]


def _masters(source):
    """For each function: the bundles that each of its parameters may be behind."""
    found = defaultdict(lambda: defaultdict(set))
    for interface in pragmas(source.top.body, "interface"):
        if "m_axi" in interface.words:
            found[source.top][interface.options.get("port")].add(interface.options.get("bundle", "gmem"))
    for function in reversed(source.functions.values()):
        for callee, _, arguments in filter(None, map(source.call, descendants(function.body))):
            for param, argument in zip(callee.params, arguments, strict=True):
                named = (param.shape or param.is_reference) and reference(argument)
                if named and named[0] in found[function]:
                    found[callee][param.name] |= found[function][named[0]]
    return found


class _Checker:
    def __init__(self, source, function, masters, vivado):
        self.source, self.function, self.masters, self.vivado = source, function, masters, vivado
        self.params = {param.name: param for param in function.params}

    def problems(self):
        nodes = list(descendants(self.function.body))
        labels = Counter(text(part(node, "label")) for node in nodes if node.type == "labeled_statement")
        yield from (f"two loops are labelled {label}" for label, count in labels.items() if count > 1)
        for block in (node for node in nodes if node.type == "compound_statement"):
            yield from self.placement(block)
        if self.function is self.source.top:
            yield from self.interfaces()
        for block in _regions(self.function):
            yield from self.region(block)

    def placement(self, block):
        is_function, is_loop = block == self.function.body, block.parent.type in LOOPS
        declared, at_head, seen = dict(self.params) if is_function else {}, True, set()
        for node in statements(block):
            if not (found := pragma(node)):
                at_head = False
                if node.type == "declaration":
                    declared[variable(node).name] = variable(node)
                continue
            name, subject = found.name, found.options.get("variable") or found.options.get("port")
            yield from self.syntax(found)
            key = (name, subject, found.options.get("dim"), found.words if name == "interface" else ())
            if key in seen:
                yield f"{name} is given twice"
            seen.add(key)
            if name in _OF_VARIABLES:
                yield from self.storage(found, declared.get(subject))
            elif not at_head or not (is_loop or is_function):
                yield f"{name} is not at the head of a loop or a function"
            elif (name in _OF_LOOPS or "rewind" in found.words) and not is_loop:
                yield f"{name} belongs in a loop"
            elif name in _OF_FUNCTIONS and not is_function:
                yield f"{name} belongs in a function"
            elif name == "interface" and self.function is not self.source.top:
                yield "interface belongs in the top function"

    def syntax(self, found):
        if found.name not in _SYNTAX or found.name == ("bind_storage" if self.vivado else "resource"):
            yield f"this tool has no pragma {found.name}"
            return
        words, options = (names.split() for names in _SYNTAX[found.name])
        unknown = {*found.words}.difference(words) | {*found.options}.difference(options)
        foreign = {"max_widen_bitwidth", "style"} if self.vivado else {"enable_flush"}
        unknown |= foreign.intersection([*found.words, *found.options])
        yield from (f"{found.name} takes no {word}" for word in sorted(unknown))
        for key, value in found.options.items():
            if key in ("II", "factor", "depth") and not re.fullmatch("[1-9][0-9]*", value):
                yield f"{found.name} has {key}={value}"
            if found.name == "bind_storage" and value not in _STORAGE.get(key, value).split():
                yield f"{found.name} has {key}={value}"

    def storage(self, found, subject):
        name = found.name
        if subject is None:
            # State and tables that several functions use are at file scope.
            subject = self.source.globals.get(found.options.get("variable"))
        if subject is None:
            yield f"{name} does not follow the declaration of {found.options.get('variable')}"
        elif subject.name in self.masters:
            yield f"{name} is on {subject.name}, which is behind a master"
        elif name in ("stream", "bind_storage") and subject.name in self.params:
            yield f"{name} is on the argument {subject.name}"
        elif name == "reset" and not subject.is_static:
            yield f"reset is on {subject.name}, which is not static"
        elif name in ("array_partition", "array_reshape"):
            if not 0 <= int(found.options.get("dim", 1)) <= len(subject.shape) or not subject.shape:
                yield f"{subject.name} has no dimension {found.options.get('dim', 1)}"
            if ("factor" in found.options) != any(word in ("block", "cyclic") for word in found.words):
                yield f"{name} needs a factor for block and cyclic, and none for complete"

    def interfaces(self):
        given = pragmas(self.function.body, "interface")
        accesses = self.source.trace(self.function).accesses
        shared, slaves = defaultdict(set), {}
        for found in given:
            port, options = found.options.get("port"), found.options
            param = self.params.get(port)
            if "s_axilite" in found.words:
                slaves[port] = options.get("bundle")
            if param is None:
                yield from [f"{port} is no argument"] * (port != "return")
            elif "m_axi" in found.words:
                shared[options.get("bundle")].add((options.get("offset"), options.get("max_widen_bitwidth")))
                yield from [f"{port} is a pointer with no depth"] * (
                    None in param.shape and "depth" not in options
                )
                yield from [f"{port} is no array, and on a master"] * (not param.shape)
            elif {"axis", "ap_fifo"}.intersection(found.words):
                ways = {access.writes for access in accesses if access.name == port}
                yield from [f"the stream {port} goes both ways"] * (len(ways) > 1)
            elif {"ap_none", "ap_vld"}.intersection(found.words):
                yield from [f"{port} is not volatile, so the tool may use it once"] * (not param.is_volatile)
                ways = {access.writes for access in accesses if access.name == port}
                yield from [f"the register {port} goes both ways"] * (len(ways) > 1)
            elif "ap_memory" in found.words and all(size == 1 for size in param.shape):
                yield f"{port} has one element, and RAM pins"
        yield from (f"the options of {bundle} differ" for bundle, kinds in shared.items() if len(kinds) > 1)
        yield from ["the registers are in several bundles"] * (len(set(slaves.values())) > 1)
        yield from (f"the address of {port} has no register" for port in self.masters if port not in slaves)
        if slaves and not any(found.options.get("port") == "return" for found in given):
            yield "the block has registers, but no protocol"

    def region(self, block):
        if pipelines(block):
            yield "dataflow and pipeline are in one scope"
        if self.function.result != "void" and self.function is not self.source.top:
            yield "a dataflow function returns a value"
        if block != self.function.body:
            yield from self.dataflow_loop(block.parent)
        else:
            stable = {found.options.get("variable") for found in pragmas(block, "stable")}
            changing = (p.name for p in self.function.params if p.is_volatile and p.name not in stable)
            yield from (f"{name} is volatile in a region, and not stable" for name in changing)
        local, calls = {}, []
        for node in statements(block):
            inner = (
                node.named_children[0]
                if node.type == "expression_statement" and node.named_children
                else None
            )
            if inner and self.source.call(inner):
                calls.append(inner)
            elif node.type == "declaration" and part(node, "declarator").type != "init_declarator":
                local[variable(node).name] = variable(node)
                yield from [f"{variable(node).name} is static in a region"] * variable(node).is_static
            elif not pragma(node) and text(node) != ";":
                yield f"`{text(node).splitlines()[0]}` is neither a declaration nor a call"
        variables = self.source.globals | self.params | local
        apart = self.separate_dimensions(block, variables)
        for call in calls:
            yield from self.arguments(call, apart)
        yield from self.channels(calls, variables, local, apart)

    def dataflow_loop(self, loop):
        if [node for node in statements(self.function.body) if not pragma(node)] != [loop]:
            yield "a dataflow loop is not alone in its function"
        counted = header(loop)
        if not counted or text(part(part(loop, "initializer"), "type")) != "int" or text(counted[1]) != "0":
            yield "a dataflow loop does not count an int up from 0"
        elif counted[2].type != "number_literal" and text(counted[2]) not in (
            *self.params,
            *self.function.constants,
        ):
            yield "the bound of a dataflow loop is neither a constant nor an argument"

    def separate_dimensions(self, block, variables):
        """For each variable, the dimensions along which its elements are channels of their own."""
        apart = {name: set(range(len(v.shape))) if v.is_stream else set() for name, v in variables.items()}
        for name, subject in variables.items():
            apart[name] |= {dim for dim, size in enumerate(subject.shape) if size == 1}
        for found in (*pragmas(self.function.body, "array_partition"), *pragmas(block, "array_partition")):
            name, dim = found.options.get("variable"), int(found.options.get("dim", 1))
            if name in variables and "factor" not in found.options:
                apart[name] |= {dim - 1} if dim else set(range(len(variables[name].shape)))
        return apart

    def arguments(self, call, apart):
        for argument in self.source.call(call)[2]:
            named = reference(argument)
            if constant(argument, {}.get) is not None or argument.type == "number_literal":
                continue
            if not named or any(s.type != "number_literal" for s in named[1]):
                yield f"the argument `{text(argument)}` is computed"
            elif not apart.get(named[0], set()).issuperset(range(len(named[1]))):
                yield f"the argument `{text(argument)}` is part of one memory"

    def channels(self, calls, variables, local, apart):
        readers, writers = defaultdict(list), defaultdict(list)
        for number, call in enumerate(calls):
            for access in self.source.follow(call, Place({})).accesses:
                if (subject := variables.get(access.name)) is None:
                    continue
                index = dict(enumerate(access.index))
                picks = [
                    range(subject.shape[dim]) if index.get(dim) is None else [index[dim]]
                    for dim in sorted(apart[access.name])
                ]
                channels = [(access.name, pick) for pick in itertools.product(*picks)]
                for channel in channels + [(None, bundle) for bundle in self.masters.get(access.name, ())]:
                    users = (writers if access.writes else readers)[channel]
                    users += [number] * (number not in users)
        for channel in sorted({*readers, *writers}, key=str):
            name, pick = channel
            if name is None:
                if max(len(readers[channel]), len(writers[channel])) > 1:
                    yield f"several processes use one side of the master {pick}"
            elif problem := self.channel(variables[name], name in local, writers[channel], readers[channel]):
                yield f"{name} {problem}"

    def channel(self, subject, is_local, writers, readers):
        """The lists have the numbers of the calls."""
        users = {*writers, *readers}
        if subject.is_stream and is_local:
            is_pair = len(writers) == len(readers) == 1 and len(users) == 2
            if is_pair:
                # Releases before 2022.1 refuse feedback.
                return "flows backward" if readers < writers else None
            return "does not have one writer and one reader"
        if is_local:
            others = [reader for reader in readers if reader not in writers]
            if len(writers) > 1 or len(others) > 1:
                return "does not have one writer and one reader"
            return "is read before it is written" if others and (not writers or others < writers) else None
        if subject.name in self.masters and len(readers) == len(writers) == 1 and readers <= writers:
            return None
        is_global = subject is self.source.globals.get(subject.name) and subject.shape
        if len(users) > 1 and (subject.is_stream or writers or is_global):
            return "belongs to several processes"
        return None
