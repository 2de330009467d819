"""Options that several commands share."""

from pathlib import Path
from typing import Annotated

import typer

Json = Annotated[bool, typer.Option("--json", help="Print one JSON document instead of text.")]
DataDir = Annotated[
    Path | None, typer.Option("--data-dir", help="Where datasets live: GNNKIT_DATA, or else ./data.")
]
RunsDir = Annotated[
    Path | None, typer.Option("--runs-dir", help="Where runs live: GNNKIT_RUNS, or else ./runs.")
]
Catalog = Annotated[
    Path | None, typer.Option("--catalog", help="A TOML file of your own datasets, added to the catalogue.")
]
Assignments = Annotated[
    list[str] | None, typer.Option("--set", metavar="KEY=VALUE", help="Change a setting. May be repeated.")
]
Gpu = Annotated[
    int | None, typer.Option("--gpu", metavar="I", help="The GPU to use. Default: the first, if any.")
]
Cpu = Annotated[bool, typer.Option("--cpu", help="Use the CPU even where there is a GPU.")]
Epochs = Annotated[int | None, typer.Option("--epochs", help="The most epochs to train for.")]
Params = Annotated[str | None, typer.Option("--params", help="The parameter budget, such as 100k or 500k.")]
Recipe = Annotated[str | None, typer.Option("--recipe", help="Other published settings, such as v1.")]
Protocol = Annotated[
    str | None, typer.Option("--protocol", help="How the data is split and the score chosen.")
]
Backend = Annotated[
    str | None, typer.Option("--backend", help="auto (fused kernels), torch (the plain reference) or dgl.")
]
Config = Annotated[Path | None, typer.Option("--config", help="A TOML file of settings.")]
Plugin = Annotated[
    list[str] | None,
    typer.Option(
        "--model", "--plugin", metavar="FILE[:NAME]", help="The file of a run's plug-ins. May be repeated."
    ),
]
SaveRecords = Annotated[
    Path | None,
    typer.Option("--save-records", metavar="DIR", help="Also keep the scores there, in a small file a run."),
]
LiveCurves = Annotated[
    Path | None,
    typer.Option("--tensorboard", metavar="DIR", help="Write TensorBoard logs there while runs train."),
]
Edges = Annotated[Path | None, typer.Option("--edges", help="An edge list, or a table of edges.")]
Nodes = Annotated[Path | None, typer.Option("--nodes", help="A table of nodes, to go with --edges.")]
Graphs = Annotated[Path | None, typer.Option("--graphs", help="A table of graphs, to go with --edges.")]
