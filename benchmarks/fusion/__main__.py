"""Times whole epochs of unchanged layers in CPU seconds: fused by gnnkit, in eager PyG and in compiled PyG.

    python -m benchmarks.fusion [LAYER[:HEADS] ...] [--data DATASET[:GRAPHS] ...] [--rounds 3]

A layer is one of `layers.py`, or a convolution of PyG. Each network has four of them, 96 wide, and a
process of its own that keeps freed memory. The datasets must have been generated.
"""

import argparse
import multiprocessing
from collections.abc import Sequence
from contextlib import ExitStack
from pathlib import Path
from statistics import geometric_mean, median

from benchmarks.training.contest import spread, start, take_turns, time_ratios
from benchmarks.training.worker import Case
from gnnkit.cli.views.output import show, table

WITH_OPS = ("Own", "Gate", "EdgeMLP")
EIGHT = ("GATv2Conv", "TransformerConv", "GINEConv", "GCNConv", "EdgeConv", *WITH_OPS)
MODULES = {
    "gnnkit": "benchmarks.training.in_gnnkit",
    "eager": "benchmarks.fusion.in_pyg",
    "compiled": "benchmarks.fusion.in_compiled",
}


def case_of(layer: str, data: str) -> Case:
    (name, _, heads), (dataset, _, graphs) = layer.partition(":"), data.partition(":")
    home = Path(__file__).with_name("layers.py") if name in WITH_OPS else "torch_geometric.nn"
    settings = {"model.width": 96, "model.layers": 4, "train.batch_size": 16 if dataset == "cluster" else 128}
    settings |= {"model.args.heads": int(heads)} if heads else {}
    return Case(f"{home}:{name}", dataset, 1, int(graphs) if graphs else None, settings, in_cpu_time=True)


def compare(layers: Sequence[str], data: str, peers: Sequence[str], rounds: int) -> None:
    speeds = [f"times {peer}" for peer in peers]
    rows, figures = table(data, "epoch (s)", *speeds, "MB above start-up", "of eager's"), []
    for layer in layers:
        if layer == "GINEConv" and data.startswith("cluster"):  # which has no edge features
            continue
        with ExitStack() as stack:
            case = case_of(layer, data)
            everyone = [start(MODULES[each], True, case, stack, "forkserver") for each in ("gnnkit", *peers)]
            assert len({each.params for each in everyone}) == 1, "the networks differ"
            take_turns(everyone, rounds, layer)
            memory = [each.ask("memory above start-up") / 1e6 for each in everyone]
        ours, *others = everyone
        ratios, share = [time_ratios(each, ours) for each in others], memory[0] / memory[1]
        figures.append([*map(median, ratios), share])
        sizes = " / ".join(f"{each:,.0f}" for each in memory)
        rows.add_row(layer, f"{median(ours.epochs):.2f}", *map(spread, ratios), sizes, f"{share:.2f}")
    *times, shares = zip(*figures, strict=True)
    for name, of_times, of_shares in (
        ("Geometric mean", geometric_mean, geometric_mean),
        ("Worst", min, max),
    ):
        rows.add_row(name, "", *(f"{of_times(each):.2f}" for each in times), "", f"{of_shares(shares):.2f}")
    show(rows)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("layers", nargs="*", default=EIGHT, metavar="LAYER[:HEADS]")
    parser.add_argument("--data", nargs="+", default=["zinc:1280", "cluster:64"], metavar="DATASET[:GRAPHS]")
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--eager-only", action="store_true", help="leave out compiled PyG")
    options = parser.parse_args()
    # Importing the libraries anew for each process would take longer than the epochs.
    multiprocessing.set_forkserver_preload([*MODULES.values(), "torch._dynamo"])
    peers = ["eager"] if options.eager_only else ["eager", "compiled"]
    for data in options.data:
        compare(options.layers, data, peers, options.rounds)


if __name__ == "__main__":
    main()
