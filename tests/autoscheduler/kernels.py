"""Kernels at any size and type, each with its NumPy reference."""

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

import allo_like as allo
from allo_like.designs.example import Example
from allo_like.ir.types import float32, int8, int32

_NUMPY = {float32: np.float32, int8: np.int8, int32: np.int32}


def _draw(dtype, *shapes):
    def draw(rng):
        if dtype is float32:
            return tuple(rng.uniform(-1, 1, shape).astype(np.float32) for shape in shapes)
        return tuple(rng.integers(-128, 128, shape).astype(_NUMPY[dtype]) for shape in shapes)

    return draw


def _wide(dtype):
    return float32 if dtype is float32 else int32


def product(dtype, M, N, K):
    Sum = _wide(dtype)

    def matmul(A: dtype[M, K], B: dtype[K, N]) -> Sum[M, N]:
        C: Sum[M, N] = 0
        for i, j in allo.grid(M, N):
            for k in allo.reduction(K):
                C[i, j] += A[i, k] * B[k, j]
        return C

    return Example("matmul", matmul, _draw(dtype, (M, K), (K, N)), np.matmul)


def product_in_scalar(dtype, M, N, K):
    Sum = _wide(dtype)

    def linear(X: dtype[M, K], W: dtype[N, K], bias: dtype[N]) -> Sum[M, N]:
        Y: Sum[M, N] = 0
        for row in range(M):
            for out in range(N):
                total: Sum = bias[out]
                for k in allo.reduction(K):
                    total += X[row, k] * W[out, k]
                Y[row, out] = max(total, 0)
        return Y

    draw = _draw(dtype, (M, K), (N, K), (N,))
    return Example("linear", linear, draw, lambda X, W, bias: np.maximum(X @ W.T + bias, 0))


def two_products(dtype, M, N, K):
    Sum = _wide(dtype)

    def chain(A: dtype[M, K], B: dtype[K, N], C: dtype[N, K]) -> Sum[M, K]:
        T: Sum[M, N] = 0
        for i, j in allo.grid(M, N):
            for k in allo.reduction(K):
                T[i, j] += A[i, k] * B[k, j]
        D: Sum[M, K] = 0
        for i, j in allo.grid(M, K):
            for k in allo.reduction(N):
                D[i, j] += T[i, k] * C[k, j]
        return D

    return Example("chain", chain, _draw(dtype, (M, K), (K, N), (N, K)), lambda A, B, C: A @ B @ C)


def convolution(dtype, OUT, IN, H, W, K, stride=1):
    Sum, ROWS, COLUMNS = _wide(dtype), (H - K) // stride + 1, (W - K) // stride + 1

    def conv(image: dtype[IN, H, W], weights: dtype[OUT, IN, K, K]) -> Sum[OUT, ROWS, COLUMNS]:
        out: Sum[OUT, ROWS, COLUMNS] = 0
        for o, y, x in allo.grid(OUT, ROWS, COLUMNS):
            for c, r, s in allo.reduction(IN, K, K):
                out[o, y, x] += image[c, stride * y + r, stride * x + s] * weights[o, c, r, s]
        return out

    def reference(image, weights):
        windows = sliding_window_view(image, (K, K), axis=(1, 2))[:, ::stride, ::stride]
        return np.einsum("cyxrs,ocrs->oyx", windows, weights)

    return Example("conv", conv, _draw(dtype, (IN, H, W), (OUT, IN, K, K)), reference)


def fir(dtype, N, TAPS):
    Sum = _wide(dtype)

    def fir(x: dtype[N + TAPS - 1], h: dtype[TAPS]) -> Sum[N]:
        y: Sum[N] = 0
        for n in range(N):
            for t in allo.reduction(TAPS):
                y[n] += x[n + t] * h[t]
        return y

    return Example("fir", fir, _draw(dtype, (N + TAPS - 1,), (TAPS,)), lambda x, h: np.correlate(x, h))


def dot(N):
    def dot(x: float32[N], y: float32[N]) -> float32:
        total: float32 = 0.0
        for i in allo.reduction(N):
            total += x[i] * y[i]
        return total

    return Example("dot", dot, _draw(float32, (N,), (N,)), np.dot, tolerance=1e-4)


def blur_and_edges(H, W):
    def filters(image: int32[H, W]) -> int32[H - 4, W - 4]:
        blurred: int32[H - 2, W - 2] = 0
        for y, x in allo.grid(H - 2, W - 2, name="blur"):
            total: int32 = 0
            for r, c in allo.reduction(3, 3):
                total += image[y + r, x + c]
            blurred[y, x] = total
        edges: int32[H - 4, W - 4] = 0
        for y, x in allo.grid(H - 4, W - 4, name="edge"):
            edges[y, x] = blurred[y, x] + blurred[y + 2, x + 2] - 2 * blurred[y + 1, x + 1]
        return edges

    def reference(image):
        blurred = sliding_window_view(image, (3, 3)).sum(axis=(2, 3))
        return blurred[:-2, :-2] + blurred[2:, 2:] - 2 * blurred[1:-1, 1:-1]

    return Example("filters", filters, _draw(int32, (H, W)), reference)


def batched_layers(BATCH, N):
    def layers(X: float32[BATCH, N], W: float32[N, N]) -> float32[BATCH, N]:
        Y: float32[BATCH, N] = 0.0
        for n in range(BATCH):
            hidden: float32[N] = 0.0
            for j in range(N):
                for k in allo.reduction(N):
                    hidden[j] += X[n, k] * W[j, k]
            for j in range(N):
                Y[n, j] = hidden[j] / (1.0 + abs(hidden[j]))
        return Y

    draw = _draw(float32, (BATCH, N), (N, N))
    return Example("layers", layers, draw, lambda X, W: X @ W.T / (1 + abs(X @ W.T)))
