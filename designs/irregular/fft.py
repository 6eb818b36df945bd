"""The discrete Fourier transform of 2**BITS complex points in place, by radix-2 decimation in time."""

from typing import no_type_check

import numpy as np

import allo_like as allo
from allo_like.ir.types import UInt, float32

from ..command import main
from ..example import Array, Example, Inputs, Rng, uniform

SIZES = {"small": (5,), "medium": (10,)}


def example(BITS: int) -> Example:
    N = 1 << BITS
    twiddles = np.exp(-2j * np.pi * np.arange(N // 2) / N)
    COSINES, SINES = twiddles.real, twiddles.imag

    @no_type_check
    def fft(re: float32[N], im: float32[N]):
        cosines: float32[N // 2] = COSINES
        sines: float32[N // 2] = SINES
        for i in range(N):
            position: UInt(BITS) = i
            mirrored = position.reverse()
            if i < mirrored:
                re[i], re[mirrored] = re[mirrored], re[i]
                im[i], im[mirrored] = im[mirrored], im[i]
        for stage, butterfly in allo.grid(BITS, N // 2):
            half: UInt(BITS) = 1 << stage
            offset = butterfly & half - 1
            top: UInt(BITS) = 2 * butterfly - offset
            bottom = top | half
            angle: UInt(BITS - 1) = offset << BITS - 1 - stage
            turned_re = cosines[angle] * re[bottom] - sines[angle] * im[bottom]
            turned_im = cosines[angle] * im[bottom] + sines[angle] * re[bottom]
            re[top], re[bottom] = re[top] + turned_re, re[top] - turned_re
            im[top], im[bottom] = im[top] + turned_im, im[top] - turned_im

    def draw(rng: Rng) -> Inputs:
        return uniform(rng, N), uniform(rng, N)

    def reference(re: Array, im: Array) -> None:
        spectrum = np.fft.fft(re + 1j * im)
        re[:], im[:] = spectrum.real, spectrum.imag

    return Example("irregular.fft", fft, draw, reference)


if __name__ == "__main__":
    main(SIZES, example)
