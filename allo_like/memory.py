"""`T[N] @ Memory(...)`: what an array is built from in hardware."""

from dataclasses import dataclass

from allo_like.errors import ConfigError

RESOURCES = ("AUTO", "BRAM", "URAM", "LUTRAM", "SRL")
STORAGE_TYPES = ("RAM_1P", "RAM_2P", "RAM_T2P", "RAM_1WNR", "RAM_S2P", "ROM_1P", "ROM_2P", "ROM_NP")


@dataclass(frozen=True)
class Memory:
    """A request for a kind of storage. It never changes a result."""

    resource: str = "AUTO"
    storage_type: str | None = None
    latency: int | None = None
    depth: int | None = None

    def __post_init__(self) -> None:
        self._choose("resource", RESOURCES)
        if self.storage_type is not None:
            self._choose("storage_type", STORAGE_TYPES)
        for option, least in (("latency", 0), ("depth", 1)):
            given = getattr(self, option)
            if given is not None and not (isinstance(given, int) and given >= least):
                raise ConfigError(f"Invalid {option} {given!r}", remedy=f"give an integer, {least} or more")

    def _choose(self, option: str, choices: tuple[str, ...]) -> None:
        given = getattr(self, option)
        if str(given).upper() not in choices:
            raise ConfigError(f"Invalid {option} {given!r}", remedy=f"use one of {', '.join(choices)}")
        object.__setattr__(self, option, str(given).upper())
