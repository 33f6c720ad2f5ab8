"""Find the order that sorts rows by their keys."""

import numpy as np

from ckpttrace.trace.table import Ints

_BITS = 63


def ordering(*keys: Ints) -> Ints:
    """A stable argsort by the first key, then by the second, and so on.

    numpy sorts plain numbers many times faster than it finds their order. So each row's position goes into
    the low bits of a number, under as many keys as fit. The least significant keys are sorted first.
    """
    count = len(keys[0])
    row_bits = used = count.bit_length()
    numbers, order = np.arange(count), None

    def sorted_so_far() -> Ints:
        numbers.sort()
        np.bitwise_and(numbers, (1 << row_bits) - 1, out=numbers)
        return numbers if order is None else order[numbers]

    for key in reversed(keys) if count else ():
        least, differing = int(key.min()), int(np.bitwise_or.reduce(key) ^ np.bitwise_and.reduce(key))
        shift = max((differing & -differing).bit_length() - 1, 0)
        span = (int(key.max()) - least).bit_length()
        if row_bits + span - shift > _BITS or span > _BITS:
            return np.lexsort(keys[::-1])
        if used + span - shift > _BITS:
            order = sorted_so_far()
            numbers, used = np.arange(count), row_bits
        if span:
            digits = key.astype(np.int64) if order is None else key[order].astype(np.int64, copy=False)
            digits -= least
            digits >>= shift
            digits <<= used
            numbers |= digits
            used += span - shift
            del digits
    return sorted_so_far()
