"""What Python gets back from a run, and what it can hand in."""

import json
import logging
import re
from pathlib import Path
from unittest import mock

import pytest
import torch

import gnnkit
from gnnkit.core import progress
from gnnkit.training.checkpoint import tensors_id
from tests.molecules import molecules
from tests.plugins.writing import QUICK, layer


def test_a_run_gives_its_files_and_its_trained_module():
    settings = QUICK | {"train.epochs": 2, "data.features": ["walk:2"]}
    (run,) = gnnkit.train(layer(), molecules(train=8), settings=settings)
    assert dict(run.result) == json.loads((run.path / "result.json").read_text())
    stored = json.loads((run.path / "history.json").read_text())
    assert len(stored) == 2 and [{key: epoch[key] for key in stored[0]} for epoch in run.history] == stored
    with pytest.raises(KeyError):
        run.result["keys"]

    model, (batch,) = gnnkit.load_model(run), gnnkit.load_batches(run)
    assert tensors_id(model.state_dict()) == run.result["weights_id"]
    errors = model(batch.graph).levels["graph"] - batch.targets["graph"]
    assert errors.abs().mean().item() == pytest.approx(run.result["test"], rel=1e-5)
    with pytest.raises(gnnkit.InputError, match="name it again"):
        gnnkit.load_model(run.path)
    assert not gnnkit.load_model(run.path, model="mine.py").training


def test_graphs_in_memory_are_imported_as_their_file_is():
    data = pytest.importorskip("torch_geometric.data")
    graphs = [
        data.Data(
            x=torch.arange(n)[:, None] / 7, edge_index=torch.tensor([[0], [n - 1]]), y=torch.tensor([n / 3])
        )
        for n in range(2, 14)
    ]
    torch.save(graphs, "graphs.pt")
    saved = gnnkit.generate("pyg", source="graphs.pt", alias="saved")
    for given in (graphs, iter(graphs), data.Batch.from_data_list(graphs)):
        assert gnnkit.generate("pyg", source=given).content_id == saved.content_id
    assert gnnkit.generate("pyg", source=graphs[1:]).content_id != saved.content_id
    gnnkit.export("saved", format="pyg", out="again.pt")
    assert gnnkit.generate("pyg", source="again.pt").content_id == saved.content_id

    refused = {
        "source: item 1 is a str": [graphs[0], "graphs.pt"],
        "graph 0: it has no nodes": data.HeteroData(),
        "it holds no graphs": [],
        "graph 1 has neither x nor num_nodes": [graphs[0], data.Data(edge_index=graphs[0].edge_index)],
    }
    for message, given in refused.items():
        with pytest.raises(gnnkit.InputError, match=message):
            gnnkit.generate("pyg", source=given)
    with pytest.raises(gnnkit.InputError, match="reads a file or a folder, and source is a list"):
        gnnkit.generate("smiles", source=["CC"])


def test_the_pages_example_runs(capsys):
    pytest.importorskip("torch_geometric")
    page = (Path(__file__).parents[2] / "docs" / "python.md").read_text()
    exec(re.search(r"```python\n(.*?)```", page, re.DOTALL)[1], {})
    assert "torch.Size([4, 1])" in capsys.readouterr().out and list(Path("paths-as-tu").glob("*_A.txt"))


def test_a_notebook_gets_one_line_that_ends_on_the_last_count(monkeypatch, caplog):
    monkeypatch.setattr(progress.stderr, "is_jupyter", True)
    with mock.patch("IPython.display.DisplayHandle") as handle:
        for level in (logging.NOTSET, logging.WARNING):
            with caplog.at_level(level, "gnnkit"), progress.track("<b>", 1000) as tracker:
                for _ in range(1000):
                    tracker.advance()
    assert handle().display.call_count == 1 and handle().update.call_count < 100
    last = handle().update.call_args.args[0]["text/html"]
    assert 'value="1000"' in last and "&lt;b&gt; 1000/1000" in last
