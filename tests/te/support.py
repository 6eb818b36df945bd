"""Runs tensor expressions on seeded inputs."""

import numpy as np

from allo_like import te
from allo_like.runtime.interpreted import InterpretedModule


def random(shape, dtype="float32", seed=0):
    rng = np.random.default_rng(seed)
    if np.dtype(dtype).kind == "f":
        return rng.uniform(0.25, 2, shape).astype(dtype)
    limits = np.iinfo(dtype)
    return rng.integers(limits.min, limits.max, shape, dtype, endpoint=True)


def interpreted(schedule, args, **options):
    return InterpretedModule(schedule.customize(args, **options).design)


def evaluate(outputs, inputs):
    """The values of a tensor, or a tuple of them, in the interpreter. `inputs` maps tensors to arrays."""
    tensors = outputs if isinstance(outputs, tuple) else (outputs,)
    results = [np.ones(tensor.shape, tensor.dtype) for tensor in tensors]
    interpreted(te.create_schedule(tensors), [*inputs, *tensors])(*inputs.values(), *results)
    return results if isinstance(outputs, tuple) else results[0]


def mapped(rule, *arrays):
    """`rule` on each element of 1-D arrays."""
    inputs = {te.placeholder(array.shape, array.dtype): array for array in arrays}
    return evaluate(te.compute(arrays[0].shape, lambda i: rule(*(x[i] for x in inputs))), inputs)


def matmul(M, N, K, dtype="float32"):
    A, B = te.placeholder((M, K), dtype, name="A"), te.placeholder((K, N), dtype, name="B")
    k = te.reduce_axis((0, K), name="k")
    return A, B, te.compute((M, N), lambda m, n: te.sum(A[m, k] * B[k, n], axis=k), name="C")


argmax = te.comm_reducer(
    lambda x, y: (te.if_then_else(x[1] >= y[1], x[0], y[0]), te.if_then_else(x[1] >= y[1], x[1], y[1])),
    lambda index, value: (te.const(-1, index), te.min_value(value)),
    name="argmax",
)
