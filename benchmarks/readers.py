"""How an import's CPU time grows with ten times the rows, for each kind of users' file.

    python -m benchmarks.readers [graphml sdf ...] [--edges 4000] [--molecules 200] [--rounds 3]

A graph has a node for every two edges. The whole of `generate` is timed, and the best round counts.
It exits with 1 if ten times the rows take over twelve times as long.
"""

import argparse
import random
import sys
import time
from collections.abc import Callable, Iterable, Sequence
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import networkx as nx
from openpyxl import Workbook

from gnnkit.cli.views.output import show, table
from gnnkit.datasets.generation.generate import generate

FACTOR, MOST = 10, 12
FRAGMENTS = ("C", "CC", "N", "CO", "C(=O)", "C(C)", "c1ccc(cc1)", "C=C", "S", "C(F)")

Arguments = dict[str, Any]  # of `generate`


def random_graph(edges: int) -> Any:
    graph, draw = nx.gnm_random_graph(edges // 2, edges, seed=0), random.Random(0)
    for values in graph.nodes.values():
        values.update(size=draw.random(), kind=draw.choice("uvw"), y=draw.random())
    for values in graph.edges.values():
        values["weight"] = draw.random()
    return graph


def write_rows(path: Path, rows: Iterable[Sequence[object]], delimiter: str = " ") -> Path:
    if path.suffix == ".xlsx":
        book = Workbook(write_only=True)
        sheet = book.create_sheet()
        for row in rows:
            sheet.append(row)
        book.save(path)
    else:
        path.write_text("".join(delimiter.join(map(str, row)) + "\n" for row in rows))
    return path


def edge_list(folder: Path, count: int, *, dictionaries: bool = False) -> Arguments:
    edges = random_graph(count).edges(data=True if dictionaries else "weight")
    return {"name": "tables", "edges": write_rows(folder / "links.txt", edges), "target": "weight"}


def tables(folder: Path, count: int, ending: str) -> Arguments:
    graph = random_graph(count)
    nodes = [["id", "feat", "kind", "train_mask", "test_mask", "y"]]
    for node, values in graph.nodes.items():
        vector, held_out = f"[{values['size']} {node % 7}]", node % 5 == 0
        nodes.append([node, vector, values["kind"], not held_out, held_out, values["y"]])
    edges = [("source", "target", "weight"), *graph.edges(data="weight")]
    return {
        "name": "tables",
        "nodes": write_rows(folder / f"people{ending}", nodes, ","),
        "edges": write_rows(folder / f"links{ending}", edges, ","),
        "target": "y",
    }


def graph_file(folder: Path, count: int, kind: str) -> Arguments:
    getattr(nx, f"write_{kind}")(random_graph(count), folder / f"graph.{kind}")
    return {"name": "graphml", "source": folder / f"graph.{kind}", "target": "y"}


def molecules(folder: Path, count: int, kind: str) -> Arguments:
    from rdkit import Chem

    draw, path = random.Random(0), folder / f"molecules.{kind}"
    rows = [("".join(draw.choices(FRAGMENTS, k=8)), f"m{number}", draw.random()) for number in range(count)]
    if kind == "smi":
        write_rows(path, [("smiles", "name", "y"), *rows])
    else:
        with Chem.SDWriter(str(path)) as writer:
            for smiles, _, y in rows:
                molecule = Chem.MolFromSmiles(smiles)
                molecule.SetDoubleProp("y", y)
                writer.write(molecule)
    return {"name": "smiles", "source": path, "target": "y"}


OF_EDGES: dict[str, Callable[[Path, int], Arguments]] = {
    "edge-list": edge_list,
    "networkx-list": partial(edge_list, dictionaries=True),
    **{kind: partial(tables, ending=f".{kind}") for kind in ("csv", "xlsx")},
    **{kind: partial(graph_file, kind=kind) for kind in ("graphml", "gml", "gexf")},
}
WRITERS = {**OF_EDGES, **{kind: partial(molecules, kind=kind) for kind in ("smi", "sdf")}}


def cpu_seconds(arguments: Arguments) -> float:
    with TemporaryDirectory() as store:
        start = time.process_time()
        generate(**arguments, workers=1, data_dir=store)
        return time.process_time() - start


def measure(reader: str, count: int, rounds: int) -> tuple[float, float]:
    with TemporaryDirectory() as first, TemporaryDirectory() as second:
        cpu_seconds(WRITERS[reader](Path(first), 100))  # so that no import of a library is timed
        small, large = WRITERS[reader](Path(first), count), WRITERS[reader](Path(second), FACTOR * count)
        times = [(cpu_seconds(small), cpu_seconds(large)) for _ in range(rounds)]
    return min(each for each, _ in times), min(each for _, each in times)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("readers", nargs="*", default=list(WRITERS), help=", ".join(WRITERS))
    parser.add_argument("--edges", type=int, default=4000)
    parser.add_argument("--molecules", type=int, default=200)
    parser.add_argument("--rounds", type=int, default=3)
    options = parser.parse_args()
    if unknown := set(options.readers) - set(WRITERS):
        parser.error(f"there is no reader {min(unknown)!r}")
    rows, worst = table("reader", "rows", "CPU seconds", "with ten times the rows", "ratio"), 0.0
    for reader in options.readers:
        count = options.edges if reader in OF_EDGES else options.molecules
        small, large = measure(reader, count, options.rounds)
        rows.add_row(reader, f"{count:,}", f"{small:.2f}", f"{large:.2f}", f"{large / small:.1f}")
        worst = max(worst, large / small)
    show(rows)
    sys.exit(worst > MOST)


if __name__ == "__main__":
    main()
