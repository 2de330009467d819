"""Peak memory of one epoch with each sampler, beside a full-graph epoch, on a generated graph.

    python -m benchmarks.samplers [--nodes 1000000] [SAMPLER...]

Each epoch runs in a process of its own, and the figure is that process's peak resident memory. It
covers loading, the sampler's set-up, the steps and validation on the whole graph, but no checkpoint.
The exit status is 1 if a sampler takes half of the full graph's memory, or more.
"""

import argparse
import multiprocessing
import resource
import sys
import tempfile
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

import numpy as np

from gnnkit.cli.views.output import show, table
from gnnkit.data.dataset import Dataset
from gnnkit.data.records import GraphRecord, Split
from gnnkit.data.schema import Field, Schema, numbered
from gnnkit.experiment.plan import plan_runs
from gnnkit.recipes.sampler_arguments import ARGUMENTS
from tests.data.builders import stored

FEATURES, CLASSES, MEAN_DEGREE, COMMUNITY, LABELLED = 16, 8, 10, 250, 2048

# The benchmark's own GCN, in place of the two narrow layers that one graph gets by default.
MODEL = {
    "model.layers": 4,
    "model.width": 128,
    "model.input_map": True,
    "model.residual": True,
    "model.batch_norm": True,
    "model.head": "mlp",
    "model.dropout": 0.0,
    "model.input_dropout": 0.0,
}
# Over four layers, the default 25 and 10 would reach much of the graph from every batch.
CHANGED_ARGUMENTS = {"node-wise": {"train.sampler_args.fanouts": 3}}


def generate(nodes: int, folder: str) -> Path:
    """Communities, with one edge in ten leading anywhere. A node's class is that of its community."""
    random = np.random.default_rng(0)
    src = np.arange(nodes).repeat(MEAN_DEGREE // 2)
    near = (src // COMMUNITY * COMMUNITY + random.integers(0, COMMUNITY, len(src))) % nodes
    dst = np.where(random.random(len(src)) < 0.1, random.integers(0, nodes, len(src)), near)
    y = np.arange(nodes) // COMMUNITY % CLASSES
    x = random.standard_normal((nodes, FEATURES), np.float32) + np.eye(FEATURES, dtype=np.float32)[y]
    fields = (
        Field("x", "node", "input", "float32", (FEATURES,)),
        Field("y", "node", "target", "uint8", vocabulary=numbered(CLASSES)),
    )
    graph = GraphRecord(nodes, np.r_[src, dst], np.r_[dst, src], {"x": x, "y": y})
    train, val, test = random.choice(nodes, (3, LABELLED), replace=False)
    return stored([graph], Schema(fields), [Split(train, val, test, "node")], data_dir=folder).path


def peak_of_an_epoch(path: Path, sampler: str | None) -> int:
    import torch

    from gnnkit.batching.parts import Parts
    from gnnkit.training.checkpoint import Position
    from gnnkit.training.engines.eager import make_engine
    from gnnkit.training.loop import Trainer
    from gnnkit.training.model import new_model

    dataset, cpu = Dataset(path), torch.device("cpu")
    sampling = {"train.sampler": sampler, **CHANGED_ARGUMENTS.get(sampler, {})} if sampler else {}
    (spec,) = plan_runs("gcn", dataset, epochs=1, settings=MODEL | sampling)
    parts = Parts(dataset, spec, cpu)
    train, statistics = parts.for_training()
    model = new_model(spec, parts.schema, statistics, cpu)
    trainer = Trainer(spec, model.network, make_engine(model, train), Position(), {})
    trainer.fit(train, parts.for_scoring("val"), save=lambda: None)
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * (1 if sys.platform == "darwin" else 1024)


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("samplers", nargs="*", default=list(ARGUMENTS), metavar="SAMPLER")
    parser.add_argument("--nodes", type=int, default=1_000_000)
    options = parser.parse_args()
    with (
        tempfile.TemporaryDirectory() as folder,
        ProcessPoolExecutor(1, multiprocessing.get_context("spawn"), max_tasks_per_child=1) as processes,
    ):
        path = processes.submit(generate, options.nodes, folder).result()
        peaks = {}
        for name in [None, *options.samplers]:
            peaks[name] = processes.submit(peak_of_an_epoch, path, name).result()
            print(f"{name or 'full graph'}: {peaks[name] / 1e9:.2f} GB", file=sys.stderr)
    rows = table("epoch", "peak GB", "share of the full graph's", title=f"{options.nodes:,} nodes")
    for name, peak in peaks.items():
        rows.add_row(name or "full graph", f"{peak / 1e9:.2f}", f"{peak / peaks[None]:.2f}")
    show(rows)
    return int(any(2 * peaks[name] >= peaks[None] for name in options.samplers))


if __name__ == "__main__":
    sys.exit(main())
