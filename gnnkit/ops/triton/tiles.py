"""What kernels share: the shape of a tile, and masked access to the rows of a matrix.

A segment is a run `ptr[i]:ptr[i + 1]`, such as the edges into a node or the nodes of a graph. A program
owns some columns of one segment, and walks it a tile at a time. Offsets are int64 throughout.
"""

import triton
import triton.language as tl

# A warp has a thread for each column, so it sums a tile's entries without any exchange between threads.
ENTRIES = tl.constexpr(16)
COLUMNS = tl.constexpr(32)


@triton.jit
def own_block(AXIS: tl.constexpr, SIZE: tl.constexpr) -> tl.tensor:
    return tl.program_id(AXIS).to(tl.int64) * SIZE + tl.arange(0, SIZE)


@triton.jit
def own_segment(ptr: tl.tensor) -> tl.tensor:
    """This program's segment: its number, its first entry and its length."""
    i = tl.program_id(0).to(tl.int64)
    start = tl.load(ptr + i)
    return i, start, tl.load(ptr + i + 1) - start


@triton.jit
def next_entries(start: tl.tensor, done: tl.tensor, length: tl.tensor, SIZE: tl.constexpr) -> tl.tensor:
    """The entries after the first `done`, and which of them are still in the segment."""
    k = start + done + tl.arange(0, SIZE)
    return k, k < start + length


@triton.jit
def look_up(index: tl.tensor, k: tl.tensor, live: tl.tensor) -> tl.tensor:
    """index[k], or k itself where the index is None."""
    found = k
    if index is not None:
        found = tl.load(index + k, live, other=0).to(tl.int64)
    return found


@triton.jit
def load_row(values: tl.tensor, i: tl.tensor, c: tl.tensor, width: tl.tensor) -> tl.tensor:
    return tl.load(values + i * width + c, c < width, other=0.0)


@triton.jit
def store_row(values: tl.tensor, i: tl.tensor, c: tl.tensor, width: tl.tensor, row: tl.tensor) -> None:
    tl.store(values + i * width + c, row, c < width)


@triton.jit
def load_rows(
    values: tl.tensor, rows: tl.tensor, live: tl.tensor, c: tl.tensor, width: tl.tensor
) -> tl.tensor:
    """Zeros in the rows that are not live."""
    inside = live[:, None] & (c < width)[None, :]
    return tl.load(values + rows[:, None] * width + c[None, :], inside, other=0.0)


@triton.jit
def store_rows(
    values: tl.tensor, rows: tl.tensor, live: tl.tensor, c: tl.tensor, width: tl.tensor, tile: tl.tensor
) -> None:
    tl.store(values + rows[:, None] * width + c[None, :], tile, live[:, None] & (c < width)[None, :])


@triton.jit
def tower_places(i: tl.tensor, c: tl.tensor, rows: tl.tensor, slots: tl.tensor, f: tl.tensor) -> tl.tensor:
    """Where row i's columns c, of `towers * f`, lie in the first slot of a [towers, rows, slots, f]."""
    return (c // f * rows + i) * slots * f + c % f


@triton.jit
def sum_live(tile: tl.tensor, live: tl.tensor) -> tl.tensor:
    return tl.sum(tl.where(live[:, None], tile, 0.0), 0)
