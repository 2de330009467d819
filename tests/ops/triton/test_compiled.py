"""Every kernel compiles for A100 and H100, as real steps launch it.

The steps run on the meta device, which has no data: a wait for the device or a shape that depends on
values would fail there. Triton itself specialises each launch, for a driver that only names a target.
"""

import gc
import re
from types import SimpleNamespace

import pytest
import torch
import triton
import triton.language as tl
from triton.backends.compiler import GPUTarget
from triton.runtime import JITFunction, driver

from gnnkit import ops
from gnnkit.graph import Graph
from gnnkit.ops import dispatch
from gnnkit.ops.reference import ACTIVATIONS, NormState
from gnnkit.ops.triton.launch import Kernel
from tests.models.toys import padded
from tests.ops.triton.cases import MODELS, moved, small_model

META = torch.device("meta")
ATOMIC = re.compile(r"^\s*(@\S+\s+)?(atom|red)\.", re.MULTILINE)


@pytest.fixture(scope="module", params=[80, 90], ids="sm_{}".format)
def compiled(request, tmp_path_factory):
    """The binaries that launches have asked for so far, each with its kernel. Nothing is run."""
    target, found, run = GPUTarget("cuda", request.param, 32), {}, JITFunction.run
    stand_in = SimpleNamespace(
        get_current_target=lambda: target,
        get_current_device=lambda: target,
        get_current_stream=lambda device: 0,
    )

    def only_compile(self, *arguments, warmup, **options):
        found[run(self, *arguments, warmup=True, **options)] = self

    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("TRITON_CACHE_DIR", str(tmp_path_factory.mktemp("triton")))
        patch.setattr(driver, "_active", stand_in, raising=False)
        patch.setattr(JITFunction, "run", only_compile)
        patch.setattr(dispatch, "_TRITON_DEVICES", ("meta",))
        yield SimpleNamespace(binaries=found, name=f"sm_{request.param}")
    dispatch.why_no_triton.cache_clear()


def learned(*shape, offset=0):
    return torch.empty(offset + torch.Size(shape).numel(), device=META)[offset:].view(shape).requires_grad_()


def run_other_branches(nodes, edges, width, offset=0):
    """What the four models leave out."""
    g = moved(Graph.from_edges([0] * edges, [0] * edges, nodes), META)
    h, on_edges = learned(nodes, width, offset=offset), learned(edges, width, offset=offset)
    scale, state = learned(nodes).detach(), NormState(*(learned(width) for _ in range(4)), True)
    results = [
        ops.propagate(g, h, weight=ops.edge_softmax(g, on_edges), src_scale=scale, dst_scale=scale),
        ops.aggregate(g, h, ["max"]),
        ops.gather_dst(g, h),
        ops.pool(g, h, "max"),
        ops.sum_with_own(g, h, learned()),
        ops.map_ends(g, h, h, learned(2, width), learned(2)),
        ops.unit_rows(h),
        ops.unit_rows(h, "relu"),
        ops.batch_norm(h, state, activation="gelu", residual=h),
        *(ops.batch_norm(h, None, activation=name) for name in ACTIVATIONS),
    ]
    sum(each.sum() for each in results).backward()


def test_every_kernel_compiles_without_atomics(compiled):
    for name in MODELS:
        network, _, batch = small_model(name)
        (values,) = network.to(META).train()(moved(padded(batch.graph), META)).levels.values()
        values.sum().backward()
    run_other_branches(5, 7, 3)

    gc.unfreeze()  # frozen objects are not listed
    every_kernel = {each.jitted for each in gc.get_objects() if type(each) is Kernel}
    gc.freeze()
    assert set(compiled.binaries.values()) == every_kernel
    for binary, function in compiled.binaries.items():
        assert f".target {compiled.name}" in binary.asm["ptx"] and binary.asm["cubin"], function
        assert not ATOMIC.search(binary.asm["ptx"]), function
        # A product of int32 would overflow as an offset into a large array.
        assert not re.search(r"arith\.muli .*[ x]i32\b", binary.asm["ttir"]), function


def test_new_sizes_and_addresses_compile_nothing(compiled):
    run_other_branches(5, 7, 3)
    before = len(compiled.binaries)
    # Left alone, Triton compiles anew for a 1, a multiple of 16 and an address that is not one.
    run_other_branches(1, 1, 1)
    run_other_branches(16, 4096, 160)
    run_other_branches(5, 7, 3, offset=1)
    assert len(compiled.binaries) == before > 0


def test_an_atomic_would_be_noticed(compiled):
    @triton.jit
    def count(total):
        tl.atomic_add(total, 1.0)

    count[(1,)](learned(1))
    binary, _ = compiled.binaries.popitem()
    assert ATOMIC.search(binary.asm["ptx"])
