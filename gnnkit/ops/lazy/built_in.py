"""Fusion for gnnkit's own layers, in place of a kernel written by hand."""

import functools
from collections.abc import Callable
from typing import Any, TypeVar, cast

from gnnkit.graph import Graph

Forward = TypeVar("Forward", bound=Callable[..., Any])


def fused_on_cpu(forward: Forward) -> Forward:
    """For a method whose first argument is the graph."""

    @functools.wraps(forward)
    def call(self: object, g: Graph, *args: Any, **kwargs: Any) -> Any:
        run = functools.partial(forward, self, g, *args, **kwargs)
        if g.backend != "auto" or not g.src.is_cpu:
            return run()
        from gnnkit.ops.lazy.mode import call_fused  # which loads numba

        return call_fused("kernels", g, run)

    return cast(Forward, call)
