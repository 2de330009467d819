"""An image as a graph of SLIC superpixels, by the recipe of Knyazev et al. and benchmarking-gnns."""

import functools
from collections import defaultdict

import numpy as np
from scipy.spatial.distance import cdist
from skimage.segmentation import slic
from skimage.util import regular_grid

from gnnkit.data.records import Array

try:
    # Not public, so not relied on. It lets the requests that share a grid share one clustering too.
    from skimage.segmentation._slic import _enforce_label_connectivity_cython as _merge_fragments
except ImportError:
    _merge_fragments = None

NEIGHBOURS = 8


@functools.lru_cache(maxsize=1024)
def distinct_requests(shape: tuple[int, int], first: int) -> list[tuple[int, int, list[tuple[int, int]]]]:
    """The count-down from `first` segments, less the steps that would repeat the one before.

    A request decides only a grid of centres and the smallest and largest segment allowed. For each
    grid this gives a request that leads to it, its number of centres, and those pairs of sizes. They
    follow the request, as they did in scikit-image in 2019; today's takes them from the grid.
    """
    pixels = shape[0] * shape[1]
    steps: dict[tuple[range, ...], list[int]] = defaultdict(list)
    for request in range(first, 0, -1):
        grid = regular_grid((1, *shape), request)[1:]
        steps[tuple(range(*each.indices(side)) for each, side in zip(grid, shape, strict=True))].append(
            request
        )
    return [
        (
            requests[0],
            len(rows) * len(columns),
            list(dict.fromkeys((pixels // (2 * each), 3 * pixels // each) for each in requests)),
        )
        for (rows, columns), requests in steps.items()
    ]


def segment(image: Array, *, max_nodes: int, first_request: int, compactness: float) -> Array:
    """Each pixel's segment, for the largest request that gives at most `max_nodes` of them.

    `image` is rows by columns by channels, from 0 to 1.
    """
    run = functools.partial(slic, image, compactness=compactness, start_label=0)
    for request, centres, bounds in distinct_requests(image.shape[:2], first_request):
        clusters = run(request, enforce_connectivity=False)[np.newaxis] if _merge_fragments else None
        for smallest, largest in bounds:
            if _merge_fragments:
                labels = _merge_fragments(clusters, smallest, max(largest, 1), start_label=0)[0]
            else:
                low, high = (np.array([smallest, max(largest, 1)]) + 0.5) * centres / image[..., 0].size
                labels = run(request, min_size_factor=low, max_size_factor=high)
            if labels.max() < max_nodes:
                return labels
    return np.zeros(image.shape[:2], dtype=np.intp)


def describe_segments(image: Array, labels: Array) -> tuple[Array, Array]:
    """Each segment's mean colour, and its centre of mass as (row, column) over the image's longer side."""
    members = labels.ravel()
    planes = [*np.moveaxis(image, -1, 0), *np.indices(labels.shape)]
    sums = np.stack([np.bincount(members, plane.ravel()) for plane in planes], axis=1)
    means = sums / np.bincount(members)[:, np.newaxis]
    return means[:, :-2], means[:, -2:] / max(labels.shape)


def neighbour_edges(positions: Array) -> tuple[Array, Array, Array]:
    """(src, dst, weight): from each node to the 8 others of largest Gaussian weight, ties by index."""
    size = len(positions)
    count = min(NEIGHBOURS, size - 1)
    distances = cdist(positions, positions)
    scale = np.sort(distances, axis=1)[:, 1 : count + 1].sum(axis=1) / max(count, 1) + 1e-8
    one_sided = np.exp(-np.square(distances / scale[:, np.newaxis]))
    # Ranked as they are stored, so that a last-bit difference between CPUs' exp decides no edge.
    weights = ((one_sided + one_sided.T) / 2).astype(np.float32)
    ranks = (-weights.view(np.int32).astype(np.int64) << 32) + np.arange(size)
    np.fill_diagonal(ranks, np.iinfo(np.int64).max)
    src, dst = np.repeat(np.arange(size), count), (np.sort(ranks, axis=1)[:, :count] & 0xFFFFFFFF).ravel()
    return src, dst, weights[src, dst]
