"""Small tables, and small runs on them."""

from pathlib import Path

import gnnkit

PARTS = ["train"] * 6 + ["val", "val", "test", "test"]


def write(folder, **files):
    Path(folder).mkdir(exist_ok=True)
    for name, columns in files.items():
        rows = [columns, *zip(*columns.values(), strict=True)]
        Path(folder, f"{name}.csv").write_text("".join(",".join(map(str, row)) + "\n" for row in rows))
    return folder


def ring(nodes, edges=None, folder="ring"):
    """One graph whose nodes have these columns, and the split `PARTS` over and over."""
    count = len(next(iter(nodes.values())))
    ids = range(count)
    return write(
        folder,
        nodes={"node_id": ids, "split": [PARTS[k % 10] for k in ids], **nodes},
        edges={"src_id": ids, "dst_id": [(k + 1) % count for k in ids], **(edges or {})},
    )


def dots(graphs, mass, folder="dots"):
    """Graphs of one node each."""
    ids = range(len(mass))
    return write(
        folder,
        graphs={"graph_id": ids, **graphs},
        nodes={"graph_id": ids, "node_id": [0] * len(ids), "mass": mass},
        edges={"graph_id": ids, "src_id": [0] * len(ids), "dst_id": [0] * len(ids)},
    )


def imported(folder, target="y", **settings):
    return gnnkit.generate("tables", source=folder, target=target, settings=settings, alias=folder)


def trained(dataset, model="mlp", epochs=2, settings=None, **options):
    small = {"model.width": 8, "train.backend": "torch", **(settings or {})}
    return gnnkit.train(model, dataset, epochs=epochs, threads=1, settings=small, **options)[0]
