import pytest
import torch

from gnnkit.layers.gin import GIN
from tests.graphs import awkward_batch
from tests.layers.test_benchmark_layers import WIDTH, block_of


@pytest.mark.parametrize(
    ("arguments", "reduce"),
    [({}, torch.sum), ({"reduce": "mean"}, torch.mean), ({"reduce": "max"}, torch.amax)],
)
def test_gin_against_a_loop_over_nodes(arguments, reduce):
    g = awkward_batch(0)
    torch.manual_seed(0)
    h = torch.randn(g.num_nodes, WIDTH, dtype=torch.float64)
    layer = block_of(GIN, h, arguments).layer
    senders = [h[g.src[g.dst == node]] for node in range(g.num_nodes)]
    around = torch.stack([reduce(each, 0) if len(each) else h.new_zeros(WIDTH) for each in senders])
    torch.testing.assert_close(layer(g, h, None)[0], layer.mlp((1 + layer.eps) * h + around, None))
