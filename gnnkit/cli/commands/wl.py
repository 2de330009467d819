from typing import Annotated

import typer

from gnnkit.cli import options
from gnnkit.cli.views.output import facts, show, show_json
from gnnkit.core.settings import parse_assignments


def command(
    source: Annotated[str, typer.Argument(metavar="FILE_OR_DATASET", help="A graph6 file, or a dataset.")],
    model: Annotated[
        str | None, typer.Option("--model", help="Test this model, untrained, in place of refinement.")
    ] = None,
    weights: Annotated[
        str | None, typer.Option("--weights", help="Tag neighbours with GraphSNN's weights: omega or p.")
    ] = None,
    lambda_: Annotated[
        int | None, typer.Option("--lambda", help="The exponent in those weights. Default: 1.")
    ] = None,
    inputs: Annotated[
        str, typer.Option("--inputs", help="Which of a dataset's inputs count: none, nodes or all.")
    ] = "nodes",
    seed: Annotated[int | None, typer.Option("--seed", help="Of the model's weights. Default: 0.")] = None,
    assignments: options.Assignments = None,
    data_dir: options.DataDir = None,
    as_json: options.Json = False,
) -> None:
    """Count the graph pairs that 1-WL or a model cannot tell apart."""
    from gnnkit.diagnostics.wl.wl import wl

    result = wl(
        source,
        model=model,
        weights=weights,
        lambda_=lambda_,
        inputs=inputs,
        seed=seed,
        settings=parse_assignments(assignments or []),
        data_dir=data_dir,
    )
    if as_json:
        show_json(result)
        return
    pairs = result.graphs * (result.graphs - 1) // 2
    rows = {
        "source": result.source,
        "test": result.test,
        "rounds": result.rounds,
        "layers": result.layers,
        "tolerance": None if result.tolerance is None else f"{result.tolerance:.1e}",
        "graphs": f"{result.graphs:,}",
        "classes": f"{result.classes:,}",
        "undistinguished pairs": f"{result.undistinguished_pairs:,} of {pairs:,}",
    }
    show(facts({name: value for name, value in rows.items() if value is not None}))
