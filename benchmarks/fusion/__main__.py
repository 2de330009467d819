"""Times whole epochs of unchanged layers in CPU seconds: fused by gnnkit, in eager PyG and in compiled PyG.

    python -m benchmarks.fusion zinc:2560 [LAYER[:HEADS] ...] [--batch-size 128] [--rounds 3]

A layer is one of `layers.py`, or a convolution of PyG. Each network has four of them, 96 wide, and a
process of its own that keeps freed memory. The dataset must have been generated.
"""

import argparse
import multiprocessing
from contextlib import ExitStack
from pathlib import Path
from statistics import geometric_mean, median

from benchmarks.training.contest import spread, start, take_turns, time_ratios
from benchmarks.training.worker import Case
from gnnkit.cli.views.output import show, table

WITH_OPS = ("Own", "Gate", "EdgeMLP")
EIGHT = ("GATv2Conv", "TransformerConv", "GINEConv", "GCNConv", "EdgeConv", *WITH_OPS)
MODULES = ("benchmarks.training.in_gnnkit", "benchmarks.fusion.in_pyg", "benchmarks.fusion.in_compiled")


def case_of(layer: str, data: str, batch_size: int) -> Case:
    (name, _, heads), (dataset, _, graphs) = layer.partition(":"), data.partition(":")
    home = Path(__file__).with_name("layers.py") if name in WITH_OPS else "torch_geometric.nn"
    settings = {"model.width": 96, "model.layers": 4, "train.batch_size": batch_size}
    settings |= {"model.args.heads": int(heads)} if heads else {}
    return Case(f"{home}:{name}", dataset, 1, int(graphs) if graphs else None, settings, in_cpu_time=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("data", metavar="DATASET[:GRAPHS]")
    parser.add_argument("layers", nargs="*", default=EIGHT, metavar="LAYER[:HEADS]")
    parser.add_argument("--batch-size", type=int, default=128)
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--eager-only", action="store_true", help="leave out compiled PyG")
    options = parser.parse_args()
    modules = MODULES[: 2 if options.eager_only else 3]
    # Importing the libraries anew for each process would take longer than the epochs.
    multiprocessing.set_forkserver_preload([*modules, "torch._dynamo"])
    peers = ["times eager", "times compiled"][: len(modules) - 1]
    rows, figures = table("layer", "epoch (s)", *peers, "MB above start-up", "of eager's"), []
    for layer in options.layers:
        with ExitStack() as stack:
            case = case_of(layer, options.data, options.batch_size)
            ours, *others = [start(module, True, case, stack, "forkserver") for module in modules]
            assert all(each.params == ours.params for each in others), "the networks differ"
            take_turns([ours, *others], options.rounds, layer)
            memory = [each.ask("memory above start-up") / 1e6 for each in (ours, *others)]
        ratios = [time_ratios(each, ours) for each in others]
        figures.append([*map(median, ratios), memory[0] / memory[1]])
        sizes = " / ".join(f"{each:,.0f}" for each in memory)
        rows.add_row(
            layer, f"{median(ours.epochs):.2f}", *map(spread, ratios), sizes, f"{figures[-1][-1]:.2f}"
        )
    *speeds, share = (f"{geometric_mean(column):.2f}" for column in zip(*figures, strict=True))
    rows.add_row("Geometric mean", "", *speeds, "", share)
    show(rows)


if __name__ == "__main__":
    main()
