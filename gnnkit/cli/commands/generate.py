from pathlib import Path
from typing import Annotated

import typer

from gnnkit.cli import cluster_options, options


def command(
    name: Annotated[str, typer.Argument(help="A name from `gnnkit list datasets`.")],
    n: Annotated[
        int | None,
        typer.Option("--n", help="Training graphs. Validation and test follow in the catalogue's ratio."),
    ] = None,
    seed: Annotated[int | None, typer.Option("--seed", help="Decides the graphs, or the split.")] = None,
    source: Annotated[
        Path | None, typer.Option("--from", help="A file, archive or folder, in place of the download.")
    ] = None,
    edges: options.Edges = None,
    nodes: options.Nodes = None,
    graphs: options.Graphs = None,
    alias: Annotated[str | None, typer.Option("--as", help="Store the result under this name.")] = None,
    workers: Annotated[
        int | None,
        typer.Option("--workers", help="The most processes to use. Default: one a core, or one a job."),
    ] = None,
    assignments: options.Assignments = None,
    target: Annotated[
        list[str] | None, typer.Option("--target", metavar="COLUMN", help="What to predict. May be repeated.")
    ] = None,
    solver: Annotated[
        str | None,
        typer.Option("--solver", metavar="auto|builtin|concorde", help="What solves TSP instances."),
    ] = None,
    skip_invalid: Annotated[
        bool, typer.Option("--skip-invalid", help="List bad rows and go on, instead of stopping.")
    ] = False,
    on: cluster_options.On = "local",
    jobs: Annotated[int | None, typer.Option("--jobs", help="The most jobs at a time on a cluster.")] = None,
    slurm: cluster_options.Slurm = None,
    data_dir: options.DataDir = None,
    catalog: options.Catalog = None,
    as_json: options.Json = False,
) -> None:
    """Generate, download or import a dataset."""
    from gnnkit.cli.views.dataset import show_generated
    from gnnkit.core.folders import data_folder
    from gnnkit.core.settings import parse_assignments
    from gnnkit.datasets.generation.generate import generate
    from gnnkit.executors import make_cluster

    cluster = make_cluster(on, jobs, workers, data_folder(data_dir), cluster_options.parse_slurm(slurm))
    dataset = generate(
        name,
        n=n,
        seed=seed,
        source=source,
        edges=edges,
        nodes=nodes,
        graphs=graphs,
        alias=alias,
        workers=workers,
        settings=parse_assignments(assignments or []),
        target=target,
        solver=solver,
        skip_invalid=skip_invalid,
        cluster=cluster,
        data_dir=data_dir,
        catalog=catalog,
    )
    show_generated(dataset, as_json=as_json)
