"""Masks with one bit for each byte of a text, so that NumPy looks at 64 bytes in a step."""

import numpy as np
from numpy.typing import NDArray

Bytes = NDArray[np.uint8]
Mask = NDArray[np.uint64]
Positions = NDArray[np.int64]

CR, LF = b"\r\n"
_STRIDE = 1 << 20  # small enough that a comparison's result is still in the cache when it is packed
_ONE = np.uint64(1)


def empty(text: Bytes) -> Mask:
    """There is always room for a bit just past the text's end."""
    return np.zeros(len(text) // 64 + 1, np.uint64)


def where(text: Bytes, byte: int, compare: np.ufunc = np.equal) -> Mask:
    mask = np.empty(len(text) // 64 + 1, np.uint64)
    mask[-1] = 0
    packed = mask.view(np.uint8)
    scratch = np.empty(min(len(text), _STRIDE), np.bool_)
    for start in range(0, len(text), _STRIDE):
        part = text[start : start + _STRIDE]
        piece = np.packbits(compare(part, byte, out=scratch[: len(part)]), bitorder="little")
        packed[start // 8 : start // 8 + len(piece)] = piece
    return mask


def after(mask: Mask) -> Mask:
    """The bytes that follow a marked one."""
    moved = mask << _ONE
    moved[1:] |= mask[:-1] >> np.uint64(63)
    return moved


def before(mask: Mask) -> Mask:
    """The bytes that precede a marked one."""
    moved = mask >> _ONE
    moved[:-1] |= mask[1:] << np.uint64(63)
    return moved


def between(mask: Mask) -> Mask:
    """From each odd mark up to, but without, the next mark."""
    parity = mask.copy()
    scratch = np.empty_like(mask)
    for shift in (1, 2, 4, 8, 16, 32):
        parity ^= np.left_shift(parity, np.uint64(shift), out=scratch)
    carried = np.bitwise_xor.accumulate(parity.view(np.int64) >> 63)
    parity[1:] ^= carried[:-1].view(np.uint64)
    return parity


def spans(text: Bytes, starts: Positions, ends: Positions) -> Mask:
    """The bytes of ranges that do not overlap."""
    edges = np.concatenate((starts, ends))
    mask = empty(text)
    np.bitwise_xor.at(mask, edges >> 6, _ONE << (edges & 63).view(np.uint64))
    return between(mask)


def flags_of(text: Bytes, starts: Positions, ends: Positions) -> NDArray[np.bool_]:
    """The same for ranges in order, with a whole flag for each byte."""
    edges = np.concatenate(([0], np.stack((starts, ends), axis=1).ravel(), [len(text)]))
    return np.repeat(np.arange(len(edges) - 1) % 2 == 1, np.diff(edges))


def count(mask: Mask) -> int:
    return int(np.bitwise_count(mask).sum(dtype=np.uint32))


def positions(mask: Mask) -> Positions:
    index = np.flatnonzero(mask != 0)
    words = mask[index]
    index <<= 6
    counts = np.bitwise_count(words)
    if counts.max(initial=0) <= 1:
        index += np.bitwise_count(words - _ONE)
        return index
    slots = np.cumsum(counts, dtype=np.int64)
    found = np.empty(slots[-1], np.int64)
    slots -= counts
    while len(words):
        rest = words & (words - _ONE)
        found[slots] = index + np.bitwise_count((words ^ rest) - _ONE)
        left = np.flatnonzero(rest != 0)
        words, index, slots = rest[left], index[left], slots[left] + 1
    return found


def are_set(mask: Mask, at: Positions) -> NDArray[np.bool_]:
    shifted: Mask = mask[at >> 6] >> (at & 63).view(np.uint64)
    return (shifted & _ONE).astype(np.bool_)


def rank(mask: Mask, at: Positions) -> Positions:
    """How many marks come before each position."""
    word = at >> 6
    totals = np.cumsum(np.bitwise_count(mask), dtype=np.int64)
    found: Positions = totals[word] - np.bitwise_count(mask[word] >> (at & 63).view(np.uint64))
    return found


def line_ends(data: bytes) -> tuple[Mask, Mask | None]:
    """The last byte of each line; and the carriage returns, if there are any."""
    text = np.frombuffer(data, np.uint8)
    feeds = where(text, LF)
    if CR not in data:
        return feeds, None
    returns = where(text, CR)
    return feeds | (returns & ~before(feeds)), returns
