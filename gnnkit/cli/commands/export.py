from pathlib import Path
from typing import Annotated

import typer

from gnnkit.cli import options
from gnnkit.cli.views.output import facts, show, show_json


def command(
    name: Annotated[str, typer.Argument(metavar="DATASET", help="A generated dataset, or NAME@ID.")],
    form: Annotated[str, typer.Option("--format", metavar="dgl|pyg|tu", help="Whose files to write.")],
    out: Annotated[Path, typer.Option("--out", help="The file to write; for tu, the folder.")],
    data_dir: options.DataDir = None,
    as_json: options.Json = False,
) -> None:
    """Write a dataset for DGL or PyG, or as TU text files."""
    from gnnkit.data.store import load_dataset
    from gnnkit.datasets.export.export import export

    dataset = load_dataset(name, data_dir=data_dir)
    files = export(dataset, form, out)
    if as_json:
        described = {"name": dataset.name, "content_id": dataset.content_id, "graphs": len(dataset)}
        show_json({**described, "path": out, "files": files})
    else:
        show(
            facts(
                {"dataset": dataset.label, "graphs": f"{len(dataset):,}", "files": "\n".join(map(str, files))}
            )
        )
