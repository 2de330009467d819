"""A small graph of authors, papers and venues, in each form that users have."""

from pathlib import Path

import numpy as np
import torch

_RANDOM = np.random.default_rng(0)
SIZES = {"author": 30, "paper": 40, "venue": 3}
AGE = _RANDOM.integers(20, 70, (30, 1)).astype(np.float32)
YEAR_AND_PAGES = _RANDOM.integers((1990, 4), (2020, 30), (40, 2)).astype(np.float32)
AREA = np.arange(30) % 3
PART = np.arange(30) // 3 % 5 // 2 * (np.arange(30) >= 15)  # 0, 1 or 2
# An author's area is the venue of their papers, and nothing else tells it.
WRITES = np.array([(a, p) for p in range(40) for a in (p % 30, (p + 3) % 30)]).T
IN_VENUE = np.stack([np.arange(40), np.arange(40) % 3])
EDGES = {
    ("author", "writes", "paper"): WRITES,
    ("paper", "by", "author"): WRITES[::-1].copy(),
    ("paper", "in", "venue"): IN_VENUE,
    ("venue", "has", "paper"): IN_VENUE[::-1].copy(),
}
MASKS = {f"{part}_mask": torch.tensor(number == PART) for number, part in enumerate(["train", "val", "test"])}


def hetero_data(masks=MASKS):
    from torch_geometric.data import HeteroData

    data = HeteroData()
    data["venue"].num_nodes = SIZES["venue"]
    data["paper"].x = torch.tensor(YEAR_AND_PAGES)
    data["author"].update({"x": torch.tensor(AGE), "y": torch.tensor(AREA), **masks})
    for relation, ends in EDGES.items():
        data[relation].edge_index = torch.tensor(ends)
    return data


def heterograph():
    from gnnkit.core.dgl import import_dgl

    graph = import_dgl().heterograph({key: tuple(torch.tensor(ends)) for key, ends in EDGES.items()})
    graph.nodes["paper"].data["feat"] = torch.tensor(YEAR_AND_PAGES)
    graph.nodes["author"].data.update({"feat": torch.tensor(AGE), "label": torch.tensor(AREA), **MASKS})
    return graph


def write_tables(folder="tables"):
    """`size` is an author's age and a paper's pages."""
    folder, parts = Path(folder), ["train", "val", "test"]
    folder.mkdir(exist_ok=True)
    nodes = [f"author{k},author,{AGE[k, 0]:g},,,,{'abc'[AREA[k]]},{parts[PART[k]]}" for k in range(30)]
    nodes += [
        f"paper{k},paper,{pages:g},{year:g},On {k}s,,," for k, (year, pages) in enumerate(YEAR_AND_PAGES)
    ]
    nodes += [f"venue{k},venue,,,,{city},," for k, city in enumerate(["Oslo", "Lima", "Pune"])]
    (folder / "nodes.csv").write_text("\n".join(["id,kind,size,year,title,city,area,split", *nodes, ""]))
    edges = [f"{a}{i},{b}{j},{name}" for (a, name, b), ends in EDGES.items() for i, j in ends.T]
    (folder / "edges.csv").write_text("\n".join(["source,target,relation", *edges, ""]))
    return folder


def from_tables(folder=None, **settings):
    import gnnkit

    settings = {"node_type": "kind", "edge_type": "relation"} | settings
    target = None if settings.get("task") == "link" else "area"
    return gnnkit.generate(
        "tables", source=folder or write_tables(), target=target, alias="lit", settings=settings
    )
