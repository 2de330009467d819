import sys
from pathlib import Path
from typing import Annotated

import typer

from gnnkit.cli import options
from gnnkit.cli.views.output import facts, show, show_json
from gnnkit.core.progress import log


def command(
    runs: Annotated[
        list[Path], typer.Argument(metavar="RUN...", help="A run, or a folder of seeds as an ensemble.")
    ],
    source: Annotated[
        str | None,
        typer.Option("--from", help="A file or folder such as the run's data came from, or a dataset."),
    ] = None,
    edges: options.Edges = None,
    nodes: options.Nodes = None,
    graphs: options.Graphs = None,
    out: Annotated[Path | None, typer.Option("--out", help="The CSV file to write. Default: stdout.")] = None,
    split: Annotated[str | None, typer.Option("--split", help="Only a dataset's train, val or test.")] = None,
    with_targets: Annotated[bool, typer.Option("--with-targets", help="Add a dataset's targets.")] = False,
    embeddings: Annotated[
        Path | None,
        typer.Option("--embeddings", metavar="FILE.npy", help="Save what the head reads, by row."),
    ] = None,
    interval: Annotated[
        float | None,
        typer.Option("--interval", help="Add bounds that hold this share of targets, such as 0.9."),
    ] = None,
    candidates_for: Annotated[
        list[str] | None,
        typer.Option(
            "--candidates-for", metavar="NODE", help="List its likeliest new links. May be repeated."
        ),
    ] = None,
    top: Annotated[
        int | None, typer.Option("--top", metavar="K", help="How many new links to list for each node.")
    ] = None,
    model: options.Plugin = None,
    level: Annotated[
        str | None, typer.Option("--level", help="graph, node or edge, where the run has targets at several.")
    ] = None,
    checkpoint: Annotated[str, typer.Option("--checkpoint", help="best or last.")] = "best",
    assignments: options.Assignments = None,
    gpu: options.Gpu = None,
    cpu: options.Cpu = False,
    data_dir: options.DataDir = None,
    as_json: options.Json = False,
) -> None:
    """Apply a finished run to new molecules, graphs or pairs of nodes.

    It writes the input's rows, with predictions added.
    """
    from gnnkit.core.settings import parse_assignments
    from gnnkit.prediction.predict import predict

    result = predict(
        runs,
        source,
        out or (None if as_json else sys.stdout),
        edges=edges,
        nodes=nodes,
        graphs=graphs,
        split=split,
        with_targets=with_targets,
        embeddings=embeddings,
        interval=interval,
        candidates_for=candidates_for or (),
        top=top,
        model=model,
        level=level,
        checkpoint=checkpoint,
        settings=parse_assignments(assignments or []),
        gpu=gpu,
        cpu=cpu,
        data_dir=data_dir,
    )
    if as_json:
        show_json({"path": out, "embeddings": embeddings, **vars(result)})
    elif out:
        used = result.runs[0] if len(result.runs) == 1 else f"{len(result.runs)} in {result.runs[0].parent}"
        written = {"path": out} | ({"embeddings": embeddings} if embeddings else {})
        show(facts({"runs": used, "rows": f"{result.count:,}", **written}))
    if result.failed:
        log.warning("no prediction for %d of %d rows; their notes say why", result.failed, result.count)
    if result.flagged:
        log.warning(
            "types not seen in training, or values far outside its range, in %d of %d rows; see their notes",
            result.flagged,
            result.count,
        )
