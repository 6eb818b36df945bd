"""What `import allo_like` offers."""

import pytest

import allo_like as allo


def test_every_name_that_completion_lists_is_there():
    assert {"autoschedule", "customize", "te", "testing"} <= set(dir(allo))
    assert all(hasattr(allo, name) for name in dir(allo))


@pytest.mark.parametrize(("name", "home"), [("int32", "ir.types"), ("region", "dataflow"), ("nn", "library")])
def test_a_name_of_a_submodule_is_pointed_there(name, home):
    with pytest.raises(AttributeError, match=f"it is in allo_like.{home}"):
        getattr(allo, name)


def test_a_misspelt_primitive_is_not_taken_for_an_array():
    with pytest.raises(AttributeError, match=r"did you mean `s\.pipeline`"):
        allo.customize("def top(A: int8[2]): pass").pipline("i")
