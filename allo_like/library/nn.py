"""Layers of neural networks, under the names and template parameters that Allo's programs use.

Each is an array operation of the language, so it has the definition that the importers use.
"""

from collections.abc import Callable

from allo_like import dsl
from allo_like.customize import Schedule
from allo_like.ir.visit import loops_in
from allo_like.library.stock import stock_schedule_of, words
from allo_like.schedule.handles import handle_of
from allo_like.template import Template, generic


@generic("TyX", "TyW", "TyO", "M", "N", "K")
def linear2d(X: "TyX[M, K]", W: "TyW[N, K]", b: "TyO[N]") -> "TyO[M, N]":
    return dsl.linear(X, W, b, dtype=TyO)


@generic("TyX", "TyW", "TyO", "B", "L", "D", "M")
def linear3d(X: "TyX[B, L, D]", W: "TyW[M, D]", b: "TyO[M]") -> "TyO[B, L, M]":
    return dsl.linear(X, W, b, dtype=TyO)


@generic("Ty", "H", "W")
def relu2d(X: "Ty[H, W]") -> "Ty[H, W]":
    return dsl.relu(X)


@generic("Ty", "N", "L", "C")
def relu3d(X: "Ty[N, L, C]") -> "Ty[N, L, C]":
    return dsl.relu(X)


@generic("Ty", "N", "C", "H", "W")
def relu4d(X: "Ty[N, C, H, W]") -> "Ty[N, C, H, W]":
    return dsl.relu(X)


@generic("Ty", "L", "D")
def GeLU(X: "Ty[L, D]") -> "Ty[L, D]":
    """The tanh form."""
    return dsl.gelu(X)


@generic("Ty", "L")
def softmax(X: "Ty[L, L]") -> "Ty[L, L]":
    return dsl.softmax(X)


@generic("Ty", "B", "C")
def log_softmax(X: "Ty[B, C]") -> "Ty[B, C]":
    return dsl.log_softmax(X)


@generic("Ty", "L", "D")
def layer_norm(X: "Ty[L, D]", gamma: "Ty[D]", beta: "Ty[D]") -> "Ty[L, D]":
    return dsl.layernorm(X, gamma, beta)


@generic("Ty", "L", "D")
def residual_add(X1: "Ty[L, D]", X2: "Ty[L, D]") -> "Ty[L, D]":
    return X1 + X2


@generic("Ty", "L", "D")
def modulate_fused(X: "Ty[L, D]", scale: "Ty[D]", shift: "Ty[D]") -> "Ty[L, D]":
    return X * (1 + scale) + shift


@generic("Ty", "H", "L", "D")
def attention(Q: "Ty[L, D]", K: "Ty[L, D]", V: "Ty[L, D]") -> "Ty[L, D]":
    """H heads side by side, each with its scores divided by the root of its width."""
    return _heads[Ty, H, L, D, None](Q, K, V)


@generic("Ty", "H", "L", "D", "M0", "M1")
def scaled_dot_product_attention(Q: "Ty[L, D]", K: "Ty[L, D]", V: "Ty[L, D]") -> "Ty[L, D]":
    """`attention` of a Q that the caller has scaled. M0 and M1 size Allo's own arrays, and have no effect."""
    return _heads[Ty, H, L, D, 1](Q, K, V)


@generic("Ty", "H", "L", "D", "SCALE")
def _heads(Q: "Ty[L, D]", K: "Ty[L, D]", V: "Ty[L, D]") -> "Ty[L, D]":
    mixed = dsl.attention(
        dsl.transpose(dsl.view(Q, (L, H, words("D", D, H))), (1, 0, 2)),
        dsl.transpose(dsl.view(K, (L, H, -1)), (1, 0, 2)),
        dsl.transpose(dsl.view(V, (L, H, -1)), (1, 0, 2)),
        scale=SCALE,
    )
    return dsl.view(dsl.transpose(mixed, (1, 0, 2)), (L, D))


@generic("Ty", "H", "L", "D")
def RoPE(X: "Ty[L, D]", cos: "Ty[L, words('D', D, 2 * H)]", sin: "Ty[L, D // H // 2]") -> "Ty[L, D]":
    """Turns each element of a head's first half with its partner in the second."""
    Z: Ty[L, D]
    for i, h, j in dsl.grid(L, H, D // H // 2, name="rotate"):
        first = h * (D // H) + j
        second = first + D // H // 2
        Z[i, first] = X[i, first] * cos[i, j] - X[i, second] * sin[i, j]
        Z[i, second] = X[i, first] * sin[i, j] + X[i, second] * cos[i, j]
    return Z


@generic("Ty", "B", "Cin", "Cout", "H", "W", "Kh", "Kw", "Oh", "Ow", "Sh", "Sw", "Pd0", "Pd1")
def conv2d(x: "Ty[B, Cin, H, W]", kernel: "Ty[Cout, Cin, Kh, Kw]", bias: "Ty[Cout]") -> "Ty[B, Cout, Oh, Ow]":
    return dsl.conv2d(x, kernel, bias=bias, stride=(Sh, Sw), padding=(Pd0, Pd1))


@generic("Ty", "B", "C", "H", "W", "K", "Oh", "Ow", "S", "Pd")
def maxpool2d(x: "Ty[B, C, H, W]") -> "Ty[B, C, Oh, Ow]":
    return dsl.maxpool(x, (K, K), stride=S, padding=Pd)


@generic("Ty", "B", "C", "H", "W", "K", "Oh", "Ow", "S", "Pd")
def avgpool2d(x: "Ty[B, C, H, W]") -> "Ty[B, C, Oh, Ow]":
    """Divides by K squared, padding or not."""
    return dsl.avgpool(x, (K, K), stride=S, padding=Pd)


@generic("Ty", "B", "C", "H", "W")
def batchnorm2d(
    X: "Ty[B, C, H, W]", gamma: "Ty[C]", beta: "Ty[C]", eps: float, mean: "Ty[C]", var: "Ty[C]"
) -> "Ty[B, C, H, W]":
    return dsl.batchnorm(X, gamma, beta, mean, var, eps)


@generic("Ty", "B", "C")
def batchnorm1d_2d(
    X: "Ty[B, C]", gamma: "Ty[C]", beta: "Ty[C]", eps: float, mean: "Ty[C]", var: "Ty[C]"
) -> "Ty[B, C]":
    return dsl.batchnorm(X, gamma, beta, mean, var, eps)


@generic("Ty", "B", "C", "L")
def batchnorm1d_3d(
    X: "Ty[B, C, L]", gamma: "Ty[C]", beta: "Ty[C]", eps: float, mean: "Ty[C]", var: "Ty[C]"
) -> "Ty[B, C, L]":
    return dsl.batchnorm(X, gamma, beta, mean, var, eps)


@generic("Ty", "B", "L", "C", "N")
def repeat_batch3d(X: "Ty[B, L, C]") -> "Ty[N * B, L, C]":
    return dsl.repeat(X, (N, 1, 1))


@generic("Ty", "B", "N1", "N2", "C")
def concat(X1: "Ty[B, N1, C]", X2: "Ty[B, N2, C]") -> "Ty[B, N1 + N2, C]":
    return dsl.concat(X1, X2, axis=1)


def _pipelining(name: str, template: Template) -> Callable[[Schedule], Schedule]:
    def recipe(s: Schedule) -> Schedule:
        """Pipelines the innermost loops."""
        for loop in loops_in(s.design.top.body):
            if not loops_in(loop.body):
                s.pipeline(handle_of(s.design, s.top_func_name, loop.var))
        return s

    recipe.__name__ = recipe.__qualname__ = f"schedule_{name}"
    return stock_schedule_of(template)(recipe)


schedule_linear2d = _pipelining("linear2d", linear2d)
schedule_linear3d = _pipelining("linear3d", linear3d)
schedule_relu2d = _pipelining("relu2d", relu2d)
schedule_relu3d = _pipelining("relu3d", relu3d)
schedule_relu4d = _pipelining("relu4d", relu4d)
schedule_gelu = _pipelining("gelu", GeLU)
schedule_softmax = _pipelining("softmax", softmax)
schedule_log_softmax = _pipelining("log_softmax", log_softmax)
schedule_layernorm = _pipelining("layernorm", layer_norm)
schedule_modulate_fused = _pipelining("modulate_fused", modulate_fused)
schedule_conv2d = _pipelining("conv2d", conv2d)
schedule_maxpool2d = _pipelining("maxpool2d", maxpool2d)
schedule_avgpool2d = _pipelining("avgpool2d", avgpool2d)
schedule_batchnorm2d = _pipelining("batchnorm2d", batchnorm2d)
schedule_batchnorm1d_2d = _pipelining("batchnorm1d_2d", batchnorm1d_2d)
schedule_batchnorm1d_3d = _pipelining("batchnorm1d_3d", batchnorm1d_3d)
schedule_repeat_batch3d = _pipelining("repeat_batch3d", repeat_batch3d)
schedule_concat = _pipelining("concat", concat)
