"""AES-128 encryption (FIPS 197) of independent blocks, in place."""

# `no_type_check` does not cover the annotations of locals in a module-level kernel.
# mypy: disable-error-code="valid-type"

from typing import no_type_check

import numpy as np

import allo_like as allo
from allo_like.ir.types import uint8

from ..command import main
from ..example import Array, Example, Inputs, Rng, integers

SIZES = {"small": (3,), "medium": (256,)}
ROUNDS = 10


def _field_powers() -> Array:
    """The powers of x + 1, which generates the non-zero elements of Rijndael's field."""
    powers = [1]
    for _ in range(254):
        last = powers[-1]
        powers.append(last ^ last << 1 ^ (0x11B if last & 0x80 else 0))
    return np.array(powers)


_POWERS = _field_powers()
_LOGS = np.append(0, np.argsort(_POWERS))


def _substitution_box() -> Array:
    """The inverse in the field, then the standard's affine map."""
    inverse = np.append(0, _POWERS[-_LOGS[1:] % 255])
    rotations = [(inverse << n | inverse >> 8 - n) & 0xFF for n in range(5)]
    box: Array = np.bitwise_xor.reduce(rotations) ^ 0x63
    return box


SBOX = _substitution_box()


@no_type_check
def substitute(byte: uint8) -> uint8:
    box: uint8[256] = SBOX
    return box[byte]


@no_type_check
def times_x(byte: uint8) -> uint8:
    return byte << 1 ^ (0x1B if byte[7] else 0)


@no_type_check
def expand_key(key: uint8[16], round_keys: uint8[ROUNDS + 1, 16]):
    round_keys[0] = key
    constant: uint8 = 1
    for r in range(1, ROUNDS + 1):
        for b in range(4):
            rotated = substitute(round_keys[r - 1, 12 + (b + 1) % 4])
            round_keys[r, b] = round_keys[r - 1, b] ^ rotated ^ (constant if b == 0 else 0)
        for b in range(4, 16):
            round_keys[r, b] = round_keys[r - 1, b] ^ round_keys[r, b - 4]
        constant = times_x(constant)


@no_type_check
def encrypt(block: uint8[16], round_keys: uint8[ROUNDS + 1, 16]):
    """Byte `4 * column + row` of the block is that entry of the standard's state."""
    state: uint8[16] = 0
    for b in range(16):
        state[b] = block[b] ^ round_keys[0, b]
    for r in range(1, ROUNDS + 1):
        shifted: uint8[4, 4] = 0
        for column, row in allo.grid(4, 4):
            shifted[column, row] = substitute(state[4 * ((column + row) % 4) + row])
        for column in range(4):
            parity = shifted[column, 0] ^ shifted[column, 1] ^ shifted[column, 2] ^ shifted[column, 3]
            for row in range(4):
                byte = shifted[column, row]
                if r < ROUNDS:
                    byte ^= parity ^ times_x(byte ^ shifted[column, (row + 1) % 4])
                state[4 * column + row] = byte ^ round_keys[r, 4 * column + row]
    block[:] = state


def example(BLOCKS: int) -> Example:
    @no_type_check
    def aes(key: uint8[16], blocks: uint8[BLOCKS, 16]):
        round_keys: uint8[ROUNDS + 1, 16] = 0
        expand_key(key, round_keys)
        for n in range(BLOCKS):
            encrypt(blocks[n], round_keys)

    def primitives(s: allo.Schedule) -> None:
        # Pipelining the rounds unrolls each, so it needs the whole state and a whole round key at once.
        s.partition(s.round_keys, dim=2)
        s.partition("encrypt:state")
        s.partition("encrypt:shifted")
        s.pipeline("encrypt:r")

    def draw(rng: Rng) -> Inputs:
        return integers(rng, np.uint8, 16), integers(rng, np.uint8, BLOCKS, 16)

    return Example("irregular.aes", aes, draw, _reference, primitives)


def _product(a: Array, b: Array) -> Array:
    product: Array = np.where(a * b == 0, 0, _POWERS[(_LOGS[a] + _LOGS[b]) % 255])
    return product


def _reference(key: Array, blocks: Array) -> None:
    """All blocks at once, with MixColumns as a matrix product over the field."""
    mix = np.array([np.roll([2, 3, 1, 1], row) for row in range(4)])
    words = key.reshape(4, 4).copy()
    state = blocks.reshape(-1, 4, 4) ^ words
    for r in range(ROUNDS):
        words[0] ^= SBOX[np.roll(words[3], -1)]
        words[0, 0] ^= _POWERS[r * _LOGS[2] % 255]
        words = np.bitwise_xor.accumulate(words)
        state = np.stack([np.roll(SBOX[state[:, :, row]], -row, axis=1) for row in range(4)], axis=2)
        if r < ROUNDS - 1:
            state = np.bitwise_xor.reduce(_product(mix, state[:, :, None, :]), axis=3)
        state ^= words
    blocks[:] = state.reshape(-1, 16)


if __name__ == "__main__":
    main(SIZES, example)
