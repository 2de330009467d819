from pathlib import Path
from typing import Annotated

import typer

from gnnkit.cli import options
from gnnkit.core.errors import InputError
from gnnkit.core.names import normalise, suggest
from gnnkit.core.runs import one_run, runs_below
from gnnkit.core.settings import parse_assignments


def command(
    subject: Annotated[str, typer.Argument(metavar="DATASET_OR_MODEL_OR_RUN")],
    graph: Annotated[int | None, typer.Option("--graph", metavar="I", help="Show one graph, from 0.")] = None,
    plot: Annotated[Path | None, typer.Option("--plot", help="Draw that graph into an image file.")] = None,
    verify: Annotated[bool, typer.Option("--verify", help="Reread every checksum.")] = False,
    source: Annotated[
        Path | None,
        typer.Option("--source", metavar="DIR", help="Write a run's plug-ins there, as it saw them."),
    ] = None,
    dataset: Annotated[str | None, typer.Option("--dataset", help="The data to size a model for.")] = None,
    epochs: options.Epochs = None,
    params: options.Params = None,
    recipe: options.Recipe = None,
    protocol: options.Protocol = None,
    backend: options.Backend = None,
    config: options.Config = None,
    assignments: options.Assignments = None,
    data_dir: options.DataDir = None,
    runs_dir: options.RunsDir = None,
    catalog: options.Catalog = None,
    as_json: options.Json = False,
) -> None:
    """Describe a dataset, a run, or a model on --dataset."""
    from gnnkit.cli.views import dataset as dataset_info
    from gnnkit.cli.views import model as model_info
    from gnnkit.data.catalog import load_catalog
    from gnnkit.data.store import DatasetNotFound, list_versions, load_dataset
    from gnnkit.recipes.catalog import find_model, list_models

    for_graphs: dict[str, object] = {"--graph": graph, "--plot": plot}
    asked = {"epochs": epochs, "params": params, "recipe": recipe}
    asked |= {"protocol": protocol, "backend": backend}
    if source is not None:
        others = {
            "--verify": verify or None,
            "--dataset": dataset,
            "--config": config,
            "--set": assignments or None,
        }
        _refuse(
            {**for_graphs, **others, **{f"--{name}": value for name, value in asked.items()}},
            "a description, not with --source",
        )
        return model_info.show_source(one_run(subject), source.expanduser(), as_json=as_json)
    if dataset is not None:
        from gnnkit.experiment.describe import describe_model
        from gnnkit.experiment.train import open_dataset

        _refuse({**for_graphs, "--verify": verify or None}, "a dataset")
        entry, stored = find_model(subject), open_dataset(dataset, data_dir, catalog)
        settings = parse_assignments(assignments or [])
        description = describe_model(entry, stored, config=config, settings=settings, **asked)
        return model_info.show_model(description, as_json=as_json)

    flags = {f"--{name}": value for name, value in asked.items()}
    _refuse({**flags, "--config": config, "--set": assignments or None}, "a model and --dataset")
    try:
        stored = load_dataset(subject, data_dir=data_dir)
    except DatasetNotFound as error:
        is_name = normalise(subject) in (*list_models(), *load_catalog(catalog))
        if Path(subject).is_dir() and (not is_name or any(runs_below(Path(subject)))):
            _refuse(for_graphs, "a dataset")
            return model_info.show_run(one_run(subject), verify=verify, as_json=as_json)
        if normalise(subject) in list_models() or ":" in subject:
            _refuse({**for_graphs, "--verify": verify or None}, "a dataset")
            return model_info.show_entry(find_model(subject), as_json=as_json)
        if normalise(subject) in load_catalog(catalog):
            raise InputError(f"{subject} is not generated yet; run `gnnkit generate {subject}`") from error
        if "@" in subject:
            raise
        known = [*(each.name for each in list_versions(data_dir)), *list_models(), *load_catalog(catalog)]
        raise InputError(
            f"no dataset, model or run is named {subject!r}. {suggest(subject, known)}"
        ) from error
    return dataset_info.show_dataset(stored, graph=graph, plot=plot, verify=verify, as_json=as_json)


def _refuse(given: dict[str, object], needs: str) -> None:
    for flag, value in given.items():
        if value is not None:
            raise InputError(f"{flag} goes with {needs}")
