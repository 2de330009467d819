"""Where each built-in layer and network is defined. Runs store these names, so none may change."""

from typing import Any

from gnnkit.core.lazy import LazyTable

# In place of a network's name: the plug-in's class is itself the network.
WHOLE = "whole"

LAYERS: LazyTable[Any] = LazyTable(
    {
        "chebnet": "gnnkit.layers.chebnet:ChebNet",
        "dcnn": "gnnkit.layers.dcnn:DCNN",
        "dir_gnn": "gnnkit.layers.dir_gnn:DirGNN",
        "edge_network": "gnnkit.layers.edge_network:EdgeNetwork",
        "gat": "gnnkit.layers.gat:GAT",
        "gat_sep": "gnnkit.layers.gat_sep:SeparatedGAT",
        "gatedgcn": "gnnkit.layers.gatedgcn:GatedGCN",
        "gatedgcn_plus": "gnnkit.layers.gatedgcn_plus:GatedGCNPlus",
        "gatv2": "gnnkit.layers.gatv2:GATv2",
        "gcn": "gnnkit.layers.gcn:GCN",
        "gcn_e": "gnnkit.layers.gcn_e:EdgeGCN",
        "gcn_mean": "gnnkit.layers.gcn_mean:MeanGCN",
        "gcn_plus": "gnnkit.layers.gcn_plus:GCNPlus",
        "gin": "gnnkit.layers.gin:GIN",
        "gin_plus": "gnnkit.layers.gin_plus:GINPlus",
        "gine": "gnnkit.layers.gine:GINE",
        "gps": "gnnkit.layers.gps:GPS",
        "graphsage": "gnnkit.layers.graphsage:GraphSage",
        "graphsnn": "gnnkit.layers.graphsnn:GraphSNN",
        "graphsnn_gat": "gnnkit.layers.graphsnn_gat:GraphSNNGAT",
        "graphsnn_gcn": "gnnkit.layers.graphsnn_gcn:GraphSNNGCN",
        "graphsnn_gin": "gnnkit.layers.graphsnn_gin:GraphSNNGIN",
        "graphsnn_sage": "gnnkit.layers.graphsnn_sage:GraphSNNSage",
        "mlp": "gnnkit.layers.mlp:NodeLinear",
        "mlp_gated": "gnnkit.layers.mlp_gated:GatedNodeLinear",
        "monet": "gnnkit.layers.monet:MoNet",
        "pna": "gnnkit.layers.pna:PNA",
        "rgcn": "gnnkit.layers.rgcn:RGCN",
        "sgc": "gnnkit.layers.sgc:SGC",
        "spectral": "gnnkit.layers.spectral:Spectral",
    }
)

NETWORKS: LazyTable[Any] = LazyTable(
    {
        "appnp": "gnnkit.models.networks.appnp:APPNP",
        "boosted_fingerprint": "gnnkit.models.networks.boosted_fingerprint:BoostedFingerprint",
        "deepset": "gnnkit.models.networks.deepset:DeepSet",
        "deepwalk": "gnnkit.models.networks.deepwalk:DeepWalk",
        "diffpool": "gnnkit.models.networks.diffpool:DiffPool",
        "encode_process_decode": "gnnkit.models.networks.encode_process_decode:EncodeProcessDecode",
        "fingerprint": "gnnkit.models.networks.fingerprint:Fingerprint",
        "fixed_point": "gnnkit.models.networks.fixed_point:FixedPoint",
        "gcnii": "gnnkit.models.networks.gcnii:GCNII",
        "gfn": "gnnkit.models.networks.gfn:GFN",
        "ggnn": "gnnkit.models.networks.ggnn:GGNN",
        "graph_factorisation": "gnnkit.models.networks.graph_factorisation:GraphFactorisation",
        "graph_network": "gnnkit.models.networks.graph_network:GraphNetwork",
        "grit": "gnnkit.models.networks.grit:GRIT",
        "lgcn": "gnnkit.models.networks.lgcn:LGCN",
        "lle": "gnnkit.models.networks.lle:LLE",
        "mpnn": "gnnkit.models.networks.mpnn:MPNN",
        "ncn": "gnnkit.models.networks.ncn:NCN",
        "neighbour_overlap": "gnnkit.models.networks.neighbour_overlap:NeighbourOverlap",
        "pre_norm": "gnnkit.models.networks.pre_norm:PreNorm",
        "relational": "gnnkit.models.networks.relational:Relational",
        "sagpool": "gnnkit.models.networks.sagpool:SAGPool",
        "sne": "gnnkit.models.networks.sne:SNE",
        "simple_hgn": "gnnkit.models.networks.simple_hgn:SimpleHGN",
        "spectral": "gnnkit.models.networks.spectral:SpectralCNN",
        "unsupervised_sage": "gnnkit.models.networks.unsupervised_sage:UnsupervisedSage",
        "wl_kernel": "gnnkit.models.networks.wl_kernel:WLKernel",
        "stack": "gnnkit.models.stack:Stack",
    }
)

# Raise a number when the equations change, so that a finished run of the old ones is not taken for a new
# run. Other rounding or another random stream is no such change. What is not listed has revision 1.
LAYER_REVISIONS: dict[str, int] = {}
NETWORK_REVISIONS: dict[str, int] = {}


def revision_of(network: str, layer: str | None) -> int:
    """It grows whenever either of the two does."""
    return NETWORK_REVISIONS.get(network, 1) + LAYER_REVISIONS.get(layer or "", 1) - 1
