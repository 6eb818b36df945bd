"""Programs that take the place of AMD's tools on PATH. Each records how it was called, and leaves its files.

Run as a script, this is the tool that its first argument names.
"""

import json
import os
import re
import shlex
import shutil
import subprocess
import sys
from pathlib import Path

SYNTHESIS = """\
<profile>
<ReportVersion><Version>2023.2</Version></ReportVersion>
<UserAssignments>
  <Part>xc7z020-clg400-1</Part><TopModelName>scale</TopModelName>
  <TargetClockPeriod>8.00</TargetClockPeriod><ClockUncertainty>2.16</ClockUncertainty>
</UserAssignments>
<PerformanceEstimates>
  <PipelineType>no</PipelineType>
  <SummaryOfTimingAnalysis><unit>ns</unit><EstimatedClockPeriod>5.840</EstimatedClockPeriod></SummaryOfTimingAnalysis>
  <SummaryOfOverallLatency>
    <Best-caseLatency>31</Best-caseLatency><Average-caseLatency>35</Average-caseLatency>
    <Worst-caseLatency>40</Worst-caseLatency><Interval-min>32</Interval-min><Interval-max>41</Interval-max>
  </SummaryOfOverallLatency>
</PerformanceEstimates>
<AreaEstimates>
  <Resources><BRAM_18K>2</BRAM_18K><DSP>3</DSP><FF>500</FF><LUT>700</LUT><URAM>0</URAM></Resources>
  <AvailableResources><BRAM_18K>280</BRAM_18K><DSP>220</DSP><FF>106400</FF><LUT>53200</LUT></AvailableResources>
</AreaEstimates>
<InterfaceSummary>
  <RtlPorts><name>ap_clk</name><IOProtocol>ap_ctrl_hs</IOProtocol><Dir>in</Dir><Bits>1</Bits></RtlPorts>
</InterfaceSummary>
<ModuleInformation><Module>
  <Name>load_A</Name>
  <PerformanceEstimates>
    <SummaryOfOverallLatency>
      <Best-caseLatency>undef</Best-caseLatency><Worst-caseLatency>undef</Worst-caseLatency>
      <PipelineInitiationInterval>1 ~ 94</PipelineInitiationInterval><PipelineType>dataflow</PipelineType>
    </SummaryOfOverallLatency>
    <SummaryOfLoopLatency><l_rows>
      <Name>l_rows</Name><TripCount><range><min>1</min><max>4</max></range></TripCount><Latency>undef</Latency>
      <Latency_><TripCount>8</TripCount><Latency>9</Latency><PipelineII>2</PipelineII></Latency_>
      <InstanceList/>
    </l_rows></SummaryOfLoopLatency>
  </PerformanceEstimates>
  <AreaEstimates><Resources><DSP48E>~0</DSP48E><FF>12</FF></Resources></AreaEstimates>
</Module></ModuleInformation>
<PragmaReport>
  <Pragma type="inline" location="kernel.cpp:4" status="valid" options=""/>
  <Pragma type="unroll" location="kernel.cpp:9" status="warning" options="factor=3">
    <Msg msg_body="Ignored."/>
  </Pragma>
</PragmaReport>
</profile>
"""
COSIMULATION = """\
+---------+--------+-----+-----+-----+-----+-----+-----+-------+
|   RTL   + Status + min | avg | max | min | avg | max | Total |
+---------+--------+-----+-----+-----+-----+-----+-----+-------+
|     VHDL|      NA|   NA|   NA|   NA|   NA|   NA|   NA|     NA|
|  Verilog|    Pass|   50|   51|   53|   NA|   NA|   NA|    104|
+---------+--------+-----+-----+-----+-----+-----+-----+-------+
"""

#: XRT's native API over a shared library. The device has memory of its own, which only `sync` reaches.
XRT = """\
#pragma once
#include <dlfcn.h>
#include <cstdint>
#include <cstring>
#include <memory>
#include <stdexcept>
#include <string>
#include <vector>
enum Direction { XCL_BO_SYNC_BO_TO_DEVICE, XCL_BO_SYNC_BO_FROM_DEVICE };
enum State { ERT_CMD_STATE_COMPLETED };
namespace xrt {
struct device {
  explicit device(unsigned) {}
  void *load_xclbin(const std::string &path) {
    if (void *library = dlopen(path.c_str(), RTLD_NOW)) return library;
    throw std::runtime_error(dlerror());
  }
};
struct kernel {
  void *entry;
  enum class cu_access_mode { shared, exclusive } mode;
  // The registers that a run may write: one for each argument that the host does not set.
  mutable uint32_t outputs[8] = {};
  kernel(const device &, void *library, const std::string &name, cu_access_mode mode = cu_access_mode::shared)
      : entry(dlsym(library, name.c_str())), mode(mode) {}
  uint32_t offset(int at) const { return 4 * at; }
  uint32_t read_register(uint32_t offset) const {
    if (mode != cu_access_mode::exclusive) throw std::runtime_error("the kernel is shared");
    return outputs[offset / 4];
  }
  int group_id(int at) const { return at; }
};
struct bo {
  std::vector<char> host, far;
  int bank;
  bo(const device &, size_t size, int bank) : host(size, 85), far(size, 85), bank(bank) {}
  template <class T> T map() { return reinterpret_cast<T>(host.data()); }
  void sync(Direction way) { way == XCL_BO_SYNC_BO_TO_DEVICE ? far = host : host = far; }
};
struct run {
  void *entry;
  uint64_t w[8] = {};
  explicit run(const kernel &of) : entry(of.entry) {
    for (int at = 0; at < 8; at++) w[at] = uint64_t(&of.outputs[at]);
  }
  template <class T> void set_arg(int at, const T &value) { std::memcpy(&w[at], &value, sizeof value); }
  void set_arg(int at, const bo &buffer) {
    if (buffer.bank != at) throw std::runtime_error("a buffer is in the bank of another argument");
    w[at] = uint64_t(buffer.far.data());
  }
  void start() { reinterpret_cast<void (*)(...)>(entry)(w[0], w[1], w[2], w[3], w[4], w[5], w[6], w[7]); }
  State wait() { return ERT_CMD_STATE_COMPLETED; }
};
}
"""


class Tools:
    """Has PATH find these stand-ins, the compiler and the shell's own programs, and nothing else."""

    def __init__(self, folder, monkeypatch):
        self.folder, self.monkeypatch = folder, monkeypatch
        folder.mkdir()
        for name in ["make", "g++", "as", "ld", "sh", "env", "mv", "cp", "cmp", "mkdir"]:
            (folder / name).symlink_to(shutil.which(name))
        monkeypatch.setenv("PATH", str(folder))
        monkeypatch.setenv("CXXFLAGS", "-O0")
        monkeypatch.setenv("STAND_IN_RECORD", str(folder / "record"))

    def install(self, *names):
        for name in names:
            command = shlex.join([sys.executable, "-IS", __file__, name])
            (self.folder / name).write_text(f'#!/bin/sh\nexec {command} "$@"\n')
            (self.folder / name).chmod(0o755)

    def install_xrt(self):
        root = self.folder / "x r$t"
        for name in ("bo", "device", "kernel"):
            _write(root / f"include/xrt/xrt_{name}.h", '#include "all.h"\n')
        _write(root / "include/xrt/all.h", XRT)
        for name in ("xrt_coreutil", "uuid"):
            _write(root / f"lib/lib{name}.a", "!<arch>\n")
        self.monkeypatch.setenv("XILINX_XRT", str(root))

    def calls(self):
        """The command lines since this was last asked."""
        record = self.folder / "record"
        lines = record.read_text().splitlines() if record.exists() else []
        record.write_text("")
        return [json.loads(line) for line in lines]


def _write(path, text):
    Path(path).parent.mkdir(parents=True, exist_ok=True)
    Path(path).write_text(text)


def _take_steps(steps, solution, top):
    if "csynth" in steps:
        _write(f"{solution}/syn/report/csynth.xml", SYNTHESIS)
    if "cosim" in steps:
        verdict = os.environ.get("STAND_IN_VERDICT", "Pass")
        _write(f"{solution}/sim/report/{top}_cosim.rpt", COSIMULATION.replace("Pass", verdict))
    if "csim" in steps:
        # As the real tools do, it runs the test bench in another folder.
        subprocess.run(["make", "testbench"], check=True)
        subprocess.run([Path("testbench").absolute()], cwd="/", check=True)


def _act(tool, words):
    def after(option):
        return words[words.index(option) + 1]

    if "run.tcl" in words:
        script = Path("run.tcl").read_text()
        _take_steps(
            re.findall(r"(?m)^(\w+)_design", script),
            "out.prj/solution1",
            re.findall(r"set_top (\w+)", script)[0],
        )
    elif "--work_dir" in words:
        top = re.findall(r"syn.top=(\w+)", Path(after("--config")).read_text())[0]
        _take_steps(["csynth"] if tool == "v++" else [words[2][2:]], f"{after('--work_dir')}/hls", top)
    elif tool == "v++" and "-c" in words:
        include = os.environ.get("HLS_INCLUDE", ".")
        subprocess.run(
            ["g++", "-w", "-shared", "-fPIC", "-I", include, "kernel.cpp", "-o", after("-o")], check=True
        )
        solution = "/".join(
            [after("--temp_dir"), Path(after("-o")).stem, after("-k"), after("-k"), "solution"]
        )
        _take_steps(["csynth"] * (after("-t") != "sw_emu"), solution, after("-k"))
    elif tool == "v++":
        shutil.copy(words[-3], after("-o"))


if __name__ == "__main__":
    with open(os.environ["STAND_IN_RECORD"], "a") as record:
        print(json.dumps(sys.argv[1:]), file=record)
    print(f"INFO: {sys.argv[1]} has started", flush=True)
    if os.environ.get("STAND_IN_IDLE") is None:
        _act(sys.argv[1], sys.argv[2:])
    if os.environ.get("STAND_IN_FAILS") in sys.argv:
        sys.exit("ERROR: out of licences")
