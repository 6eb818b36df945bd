import pytest

from allo_like.designs import catalog


@pytest.fixture(scope="session")
def recorded():
    """The report of one call of an example design."""

    def report(name, **configs):
        example = catalog.load(name)
        hw = example.schedule().build("verilog", configs={"record_timeline": True, **configs})
        example.check(hw)
        return hw.report

    return report
