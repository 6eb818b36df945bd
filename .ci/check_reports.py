"""Holds the report parser to reports that AMD's tools wrote: `check_reports.py FOLDER`.

The expected values are cut from the text with regular expressions, and so share no code with the parser.
"""

import html
import re
import sys
from dataclasses import astuple
from pathlib import Path

from hls_backends.vitis import read_cosimulation, read_synthesis


def sections(text, tag):
    return re.findall(rf"<{tag}>(.*?)</{tag}>", text, re.DOTALL)


def first(text, *tags):
    for tag in tags:
        text = (sections(text, tag) or [""])[0]
    return html.unescape(text.strip())


def number(text):
    return None if text in ("", "undef", "NA") else float(text)


def span(text):
    ends = re.findall(r"\d+", text)
    return (int(ends[0]), int(ends[-1])) if ends else (None, None)


def area(text):
    return tuple(number(first(text, tag)) for tag in ("BRAM_18K", "DSP(?:48E)?", "FF", "LUT", "URAM"))


def expected_block(text):
    overall = first(text, "SummaryOfOverallLatency")
    interval = [first(overall, tag) for tag in ("Interval-min", "Interval-max", "PipelineInitiationInterval")]
    # A loop starts where a tag is followed by its figures, and its own figures come before any inner loop.
    starts = r"<([\w.]+)>\s*(?=(?:<Name>[^<]*</Name>\s*)?(?:<Slack>[^<]*</Slack>\s*)?<TripCount>)"
    _, *pieces = re.split(starts, first(text, "SummaryOfLoopLatency"))
    return {
        "period": number(first(text, "EstimatedClockPeriod")),
        "latency": [number(first(overall, f"{case}-caseLatency")) for case in ("Best", "Average", "Worst")],
        "interval": span(" ".join(interval)),
        "pipeline": first(text, "PipelineType"),
        "area": area(first(text, "AreaEstimates", "Resources")),
        "loops": [
            (
                name,
                *(span(first(own, tag)) for tag in ("TripCount", "Latency", "IterationLatency")),
                *(number(first(own, tag)) for tag in ("PipelineII", "PipelineDepth")),
            )
            for name, own in zip(pieces[::2], pieces[1::2], strict=True)
        ],
    }


def flattened(loops):
    return [row for loop in loops for row in (astuple(loop)[:-1], *flattened(loop.loops))]


def parsed_block(block):
    return {
        "period": block.period_ns,
        "latency": [block.latency.least, block.average_latency, block.latency.most],
        "interval": astuple(block.interval),
        "pipeline": block.pipeline,
        "area": astuple(block.area),
        "loops": flattened(block.loops),
    }


def synthesis_pairs(path):
    text, report = path.read_text(), read_synthesis(path)
    modules = sections(first(text, "ModuleInformation"), "Module")
    texts = [first(text, tag) for tag in ("Version", "Part", "TopModelName")]
    clocks = [number(first(text, tag)) for tag in ("TargetClockPeriod", "ClockUncertainty")]
    yield "names", [report.version, report.part, report.top.name], texts
    yield "clocks", [report.target_ns, report.uncertainty_ns], clocks
    yield "available", astuple(report.available), area(first(text, "AvailableResources"))
    yield "top", parsed_block(report.top), expected_block(text.partition("<InterfaceSummary>")[0])
    yield "modules", [module.name for module in report.modules], [first(module, "Name") for module in modules]
    for block, module in zip(report.modules, modules, strict=False):
        yield block.name, parsed_block(block), expected_block(module)
    pins = [
        (first(pin, "name"), first(pin, "IOProtocol"), first(pin, "Dir"), number(first(pin, "Bits")))
        for pin in sections(first(text, "InterfaceSummary"), "RtlPorts")
    ]
    yield "pins", [astuple(pin) for pin in report.pins], pins
    pragmas = re.findall(r'<Pragma type="(.*?)" location="(.*?)" status="(.*?)"', text)
    yield "pragmas", [(p.kind, p.location, p.status) for p in report.pragmas], pragmas
    messages = re.findall(r'msg_body="(.*?)"', first(text, "PragmaReport"))
    yield "messages", [message for pragma in report.pragmas for message in pragma.messages], messages
    named = {loop[0] for block in (text, *modules) for loop in expected_block(block)["loops"]}
    yield "all loops", {loop.name for _, loop in report.loops}, named


def cosimulation_pairs(path):
    report = read_cosimulation(path)
    status, *cells = re.findall(r"\w+", re.findall(r"Verilog(.*)", path.read_text())[0])
    latency = [report.latency.least, report.average_latency, report.latency.most]
    interval = [report.interval.least, report.average_interval, report.interval.most]
    yield "status", report.passed, status == "Pass"
    yield "cycles", [*latency, *interval, report.total_cycles], list(map(number, cells))


def main(folder):
    readers = {".xml": synthesis_pairs, ".rpt": cosimulation_pairs}
    paths = sorted(path for path in Path(folder).iterdir() if path.suffix in readers)
    if not paths:
        sys.exit(f"{folder} holds no reports")
    for path in paths:
        for what, parsed, expected in readers[path.suffix](path):
            if parsed != expected:
                sys.exit(f"{path.name}, {what}:\n  parsed   {parsed}\n  expected {expected}")
        print(f"{path.name} parses to the values in it")


if __name__ == "__main__":
    main(*sys.argv[1:])
