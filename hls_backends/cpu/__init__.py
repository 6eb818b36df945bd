"""The CPU target: the design's MLIR, compiled in memory by LLVM."""

from hls_backends.cpu.module import LLVMModule, build

__all__ = ["LLVMModule", "build"]
