"""Passes over a segment's messages. Each pass forms them anew, so none is ever stored."""

import triton
import triton.language as tl

from gnnkit.ops.triton.tiles import COLUMNS, ENTRIES, load_rows, look_up, next_entries, sum_live


@triton.jit
def messages(
    src: tl.tensor, at_src: tl.tensor, at_edge: tl.tensor, edge_rows: tl.tensor, table_rows: tl.tensor,
    k: tl.tensor, live: tl.tensor, c: tl.tensor, width: tl.tensor,
) -> tl.tensor:  # fmt: skip
    """The source and edge terms of the entries k."""
    tile = tl.full([ENTRIES, COLUMNS], 0.0, tl.float32)
    if at_src is not None:
        tile = load_rows(at_src, look_up(src, k, live), live, c, width)
    if edge_rows is not None:
        # Raising an error would mean waiting for the device, so a row that the table lacks shows as NaN.
        rows = look_up(edge_rows, k, live)
        known = (rows >= 0) & (rows < table_rows)
        tile += tl.where(known[:, None], load_rows(at_edge, rows, live & known, c, width), float("nan"))
    elif at_edge is not None:
        tile += load_rows(at_edge, k, live, c, width)
    return tile


@triton.jit
def sum_and_range(
    src: tl.tensor, at_src: tl.tensor, at_edge: tl.tensor, edge_rows: tl.tensor, table_rows: tl.tensor,
    start: tl.tensor, length: tl.tensor, c: tl.tensor, width: tl.tensor,
) -> tl.tensor:  # fmt: skip
    total = tl.full([COLUMNS], 0.0, tl.float32)
    nans = tl.full([COLUMNS], 0.0, tl.float32)
    high = tl.full([COLUMNS], float("-inf"), tl.float32)
    low = tl.full([COLUMNS], float("inf"), tl.float32)
    for done in range(0, length, ENTRIES):
        k, live = next_entries(start, done, length, ENTRIES)
        tile = messages(src, at_src, at_edge, edge_rows, table_rows, k, live, c, width)
        total += sum_live(tile, live)
        nans += sum_live(tl.where(tile == tile, 0.0, tile), live)
        high = tl.maximum(high, tl.max(tl.where(live[:, None], tile, float("-inf")), 0))
        low = tl.minimum(low, tl.min(tl.where(live[:, None], tile, float("inf")), 0))
    # Triton's max and min skip a NaN, which would hide a run that has diverged.
    return total, high + nans, low + nans


@triton.jit
def spread_and_ties(
    src: tl.tensor, at_src: tl.tensor, at_edge: tl.tensor, edge_rows: tl.tensor, table_rows: tl.tensor,
    start: tl.tensor, length: tl.tensor, c: tl.tensor, width: tl.tensor,
    mean: tl.tensor, high: tl.tensor, low: tl.tensor,
) -> tl.tensor:  # fmt: skip
    """The sums of the deviations and of their squares, and how many messages equal each extreme."""
    deviations = tl.full([COLUMNS], 0.0, tl.float32)
    squares = tl.full([COLUMNS], 0.0, tl.float32)
    at_high = tl.full([COLUMNS], 0.0, tl.float32)
    at_low = tl.full([COLUMNS], 0.0, tl.float32)
    for done in range(0, length, ENTRIES):
        k, live = next_entries(start, done, length, ENTRIES)
        tile = messages(src, at_src, at_edge, edge_rows, table_rows, k, live, c, width)
        deviation = tile - mean[None, :]
        deviations += sum_live(deviation, live)
        squares += sum_live(deviation * deviation, live)
        at_high += sum_live((tile == high[None, :]).to(tl.float32), live)
        at_low += sum_live((tile == low[None, :]).to(tl.float32), live)
    return deviations, squares, at_high, at_low
