"""Small helpers for arrays and queues."""

from array import array
from collections import deque
from collections.abc import Iterable
from typing import Any, TypeVar

import numpy as np
from numpy.typing import DTypeLike, NDArray

from hayfork.system.files import private_memory

Item = TypeVar("Item")
NO_IDS = np.zeros(0, np.int32)


def mapped_zeros(count: int, dtype: DTypeLike) -> NDArray[Any]:
    """A large work array whose pages cost nothing until used, and go back to the system."""
    size = max(count * np.dtype(dtype).itemsize, 1)
    return np.frombuffer(private_memory(size), dtype, count)


def padded(values: NDArray[Any], size: int, fill: int) -> NDArray[Any]:
    """A copy of exactly `size` elements."""
    copy = np.full(size, fill, values.dtype)
    copy[: len(values)] = values[:size]
    return copy


def as_array(data: bytes) -> NDArray[np.uint8]:
    return np.frombuffer(data, np.uint8)


def from_integers(values: Iterable[int], dtype: DTypeLike) -> NDArray[Any]:
    """For a few 64-bit integers, or records of them. `np.array` would slow a search measurably."""
    return np.frombuffer(array("q", values), dtype)


def address_of(data: "array[int]") -> int:
    return data.buffer_info()[0]


def mask_of(ids: NDArray[np.int32], size: int) -> NDArray[np.bool_]:
    mask = np.zeros(size, np.bool_)
    mask[ids] = True
    return mask


def ids_of(mask: NDArray[Any]) -> NDArray[np.int32]:
    return mask.nonzero()[0].astype(np.int32)


def within(ids: NDArray[np.int32], mask: NDArray[np.bool_]) -> NDArray[np.int32]:
    ids = ids.compress(ids < len(mask))
    return ids.compress(mask.take(ids))


def take(queue: deque[Item]) -> Item | None:
    """The first item of a queue that several threads draw from."""
    try:
        return queue.popleft()
    except IndexError:
        return None
