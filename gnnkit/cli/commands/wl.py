from typing import TYPE_CHECKING, Annotated

import typer

from gnnkit.cli import options
from gnnkit.cli.views.output import facts, show, show_json, table
from gnnkit.core.settings import parse_assignments

if TYPE_CHECKING:
    from gnnkit.diagnostics.wl.pairs import PairCount


def command(
    source: Annotated[str, typer.Argument(metavar="FILE_OR_DATASET", help="A graph6 file, or a dataset.")],
    model: Annotated[
        str | None, typer.Option("--model", help="Test this model in place of refinement.")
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
    pairs: Annotated[
        bool, typer.Option("--pairs", help="Compare graph 1 with 2, 3 with 4 and so on, as for brec.")
    ] = False,
    families: Annotated[
        list[str] | None, typer.Option("--family", help="Only brec's pairs of this family. Repeatable.")
    ] = None,
    untrained: Annotated[
        bool, typer.Option("--untrained", help="On pairs too, compare a model's outputs without training.")
    ] = False,
    assignments: options.Assignments = None,
    data_dir: options.DataDir = None,
    as_json: options.Json = False,
) -> None:
    """Count the graph pairs that 1-WL or a model cannot tell apart."""
    from gnnkit.diagnostics.wl.wl import Distinction, wl

    result = wl(
        source,
        model=model,
        weights=weights,
        lambda_=lambda_,
        inputs=inputs,
        seed=seed,
        settings=parse_assignments(assignments or []),
        pairs=pairs,
        families=families or (),
        untrained=untrained,
        data_dir=data_dir,
    )
    if as_json:
        show_json(result)
        return
    if not isinstance(result, Distinction):
        _show_pairs(result)
        return
    every = result.graphs * (result.graphs - 1) // 2
    rows = {
        "source": result.source,
        "test": result.test,
        "rounds": result.rounds,
        "layers": result.layers,
        "tolerance": None if result.tolerance is None else f"{result.tolerance:.1e}",
        "graphs": f"{result.graphs:,}",
        "classes": f"{result.classes:,}",
        "undistinguished pairs": f"{result.undistinguished_pairs:,} of {every:,}",
    }
    show(facts({name: value for name, value in rows.items() if value is not None}))


def _show_pairs(result: "PairCount") -> None:
    rows = {
        "source": result.source,
        "test": result.test,
        "layers": result.layers,
        "separated pairs": f"{result.separated_pairs:,} of {result.pairs:,}",
        "reliability failures": result.reliability_failures,
    }
    show(facts({name: value for name, value in rows.items() if value is not None}))
    if result.families:
        by_family = table("family", "pairs", "separated")
        for name, family in result.families.items():
            by_family.add_row(name, f"{family.pairs:,}", f"{family.separated_pairs:,}")
        show(by_family)
