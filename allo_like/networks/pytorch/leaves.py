"""Allo's leaves `KVCache` and `CoreAttention`, which slice by a position that each call gives.

A slice of a run-time length has no static shape, so these are traced as masks over the whole cache. Programs
define the two classes themselves, so each is tried on random data, and gets the mask that agrees with it.
"""

from __future__ import annotations

import itertools
from collections.abc import Callable, Iterator
from contextlib import ExitStack
from functools import partial
from typing import Any
from unittest.mock import patch

import torch

from allo_like.errors import KernelError


def _cache(in_place: bool, a: Any, b: Any, position: Any) -> Any:
    new, cache = sorted((a, b), key=lambda x: x.shape[-2])
    updated = torch.where(torch.arange(cache.shape[-2])[:, None] == position, new, cache)
    return cache.copy_(updated) if in_place else updated


def _attention(scaled: bool, beyond: int, q: Any, k: Any, v: Any, position: Any) -> Any:
    seen = torch.arange(k.shape[-2])[None] < position + beyond
    return torch.nn.functional.scaled_dot_product_attention(q, k, v, seen, scale=None if scaled else 1.0)


_FORMS: dict[str, list[Callable[..., Any]]] = {
    "KVCache": [partial(_cache, in_place) for in_place in (False, True)],
    "CoreAttention": [partial(_attention, *options) for options in itertools.product((False, True), (0, 1))],
}


def replace_leaves(model: Any, inputs: tuple[Any, ...], stack: ExitStack) -> None:
    """Until the stack closes. `inputs` may be changed."""
    leaves = {module: name for name, module in model.named_modules() if type(module).__name__ in _FORMS}
    if not leaves:
        return
    calls: dict[Any, tuple[Any, ...]] = {}
    with ExitStack() as hooks:
        for module in leaves:
            hooks.enter_context(module.register_forward_pre_hook(calls.__setitem__))
        model(*inputs)
    for module, args in calls.items():
        *tensors, position = args or [None]
        if isinstance(position, torch.Tensor) and not position.ndim:
            form = next(_agreeing(module, tensors), None)
            if form is None:
                raise KernelError(
                    f"`{leaves[module]}` is a {type(module).__name__}, but does not compute as one",
                    remedy="write it with a mask in place of the slice, and give its class another name",
                )
            stack.enter_context(patch.object(module, "forward", form))


def _agreeing(module: Any, tensors: list[Any]) -> Iterator[Callable[..., Any]]:
    generator = torch.Generator().manual_seed(0)
    data = [torch.randn(x.shape, dtype=x.dtype, generator=generator) for x in tensors]
    length = max(x.shape[-2] for x in tensors)

    def outcome(function: Callable[..., Any], position: int) -> list[Any]:
        copies = [x.clone() for x in data]
        return [function(*copies, torch.tensor(position)), *copies]

    for form in _FORMS[type(module).__name__]:
        try:
            for position in {length // 2, length - 1}:
                torch.testing.assert_close(
                    outcome(form, position), outcome(module, position), rtol=1e-3, atol=1e-4
                )
        except (AssertionError, RuntimeError, TypeError):
            continue
        yield form
