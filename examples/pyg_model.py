"""A model written for PyG, with nothing of gnnkit's in it. PyG's own models need no file.

gnnkit train --model examples/pyg_model.py:Net --dataset zinc --params 100k
gnnkit train --model torch_geometric.nn.models:GIN --dataset zinc --params 100k --set model.args.norm=batch
"""

from torch import Tensor, nn
from torch_geometric.data import Batch
from torch_geometric.nn import MLP, GINEConv, global_add_pool


class Net(nn.Module):
    def __init__(
        self, in_channels: int, hidden_channels: int, out_channels: int, num_layers: int, edge_dim: int
    ) -> None:
        super().__init__()
        inputs = [in_channels] + [hidden_channels] * (num_layers - 1)
        self.convs = nn.ModuleList(
            GINEConv(MLP([d_in, hidden_channels, hidden_channels]), edge_dim=edge_dim) for d_in in inputs
        )
        self.head = MLP([hidden_channels, hidden_channels, out_channels], norm=None)

    def forward(self, batch: Batch) -> Tensor:
        x = batch.x
        for conv in self.convs:
            x = conv(x, batch.edge_index, batch.edge_attr).relu()
        return self.head(global_add_pool(x, batch.batch))
