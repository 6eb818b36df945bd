"""What takes an AXI design to a board: its packaging and its drivers. Each needs only a manifest."""

from hls_backends.board.drivers import driver_files
from hls_backends.board.packaging import packaging_files
from hls_backends.manifest import Manifest

__all__ = ["board_files", "driver_files", "packaging_files"]


def board_files(manifest: Manifest) -> dict[str, str]:
    """By name. A design with no AXI pins has none."""
    return packaging_files(manifest) | (driver_files(manifest) if manifest.slave else {})
