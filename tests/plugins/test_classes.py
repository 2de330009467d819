"""Classes that are given as such: from a notebook's cells, a function or a module."""

import itertools
import json
import linecache
import sys
from textwrap import dedent
from types import ModuleType

import pytest
from torch import nn

import gnnkit
from gnnkit import ops
from gnnkit.plugins.finding import find_plugin
from tests.plugins.writing import QUICK, layer, write

IMPORTS = "import torch.nn as nn\nfrom gnnkit import Layer, ops\nfrom typing import Optional\nSCALE = 1"
HELPER = "def heard(g, h):\n    return SCALE * ops.propagate(g, h)"
CLASS = """
class Mine(Layer):
    def __init__(self, ctx, unused: Optional[int] = None):
        super().__init__()
        self.linear = nn.Linear(ctx.d_in, ctx.d_out)

    def forward(self, g, h, e):
        return self.linear(h + heard(g, h)), e
"""


@pytest.fixture
def run_cell(monkeypatch):
    """As IPython does it: in a `__main__` without a file, with the text in linecache."""
    main, numbers = ModuleType("__main__"), itertools.count(1)
    monkeypatch.setitem(sys.modules, "__main__", main)

    def run(text):
        name, text = f"<cell {next(numbers)}>", dedent(text).lstrip("\n")
        monkeypatch.setitem(linecache.cache, name, (len(text), None, text.splitlines(keepends=True), name))
        exec(compile(text, name, "exec"), vars(main))
        return main

    run(IMPORTS), run(HELPER)
    return run


def test_a_cells_class_trains_as_the_same_layer_in_a_file_and_is_scored_again(run_cell, small):
    mine = run_cell(CLASS).Mine
    (ours,), (theirs,) = (gnnkit.train(each, small, settings=QUICK) for each in (mine, layer()))
    assert (ours.result.weights_id, ours.result.spec.model.name) == (theirs.result.weights_id, "Mine")
    assert gnnkit.train(run_cell(CLASS).Mine, small, settings=QUICK)[0].skipped
    assert gnnkit.evaluate([ours.path], dataset=small, model=mine)[0].value == ours.result.test


def test_its_run_is_not_stale_and_gives_the_class_back_as_a_file(run_cell, small, cli):
    (run,) = gnnkit.train(run_cell(CLASS).Mine, small, settings=QUICK)
    assert [each["stale"] for each in json.loads(cli("list", "runs", "--json").stdout)["runs"]] == [False]
    assert "--source old" in cli("eval", run.path, "--dataset", small.path).stderr
    assert cli("info", run.path, "--source", "old").exit_code == 0
    scored = cli("eval", run.path, "--dataset", small.path, "--model", "old/cells.py:Mine", "--json")
    assert json.loads(scored.stdout)["results"][0]["value"] == run.result.test


@pytest.mark.parametrize(
    ("cell", "changes"),
    [
        (CLASS.replace("+", "-"), True),
        (HELPER.replace("*", "+"), True),
        ("SCALE = 2", True),
        ("from own import heard", True),
        ("h = g = object()\nunrelated = 3", False),
        (f"# a remark\nx = 1\n{CLASS}", False),
    ],
    ids=["class", "function", "constant", "module", "other names", "other lines"],
)
def test_the_hash_covers_what_the_class_uses_and_no_more(run_cell, monkeypatch, cell, changes):
    write("own.py", "def heard(g, h): return h")
    monkeypatch.syspath_prepend(".")
    before = find_plugin(run_cell(CLASS).Mine).source_id
    plugin = find_plugin(run_cell(cell).Mine)
    assert (plugin.source_id != before) == changes
    assert ("own" in plugin.sources) == bool(sys.modules.pop("own", None))


def test_annotations_still_check_the_arguments(run_cell, small):
    with pytest.raises(gnnkit.InputError, match="cannot be 'many'"):
        gnnkit.train(run_cell(CLASS).Mine, small, settings=QUICK | {"model.args.unused": "many"})


def test_a_base_from_an_earlier_cell_is_covered(run_cell):
    run_cell(CLASS)
    before = find_plugin(run_cell("class Child(Mine):\n    accepts_padding = True").Child).source_id
    run_cell(CLASS.replace("+", "-"))
    assert find_plugin(run_cell("class Child(Mine):\n    accepts_padding = True").Child).source_id != before


def test_a_slip_shows_the_line_of_its_cell(run_cell, small):
    run_cell(HELPER.replace("propagate", "propagat"))
    with pytest.raises(gnnkit.InputError, match=r"<cell 3>, line 2: AttributeError.*\n    return SCALE \*"):
        gnnkit.train(run_cell(CLASS).Mine, small, settings=QUICK)


def test_what_cannot_be_hashed_is_refused(run_cell):
    mine = run_cell(f"SCALE = nn.Linear(2, 2).weight\n{CLASS}").Mine
    with pytest.raises(gnnkit.InputError, match="heard uses SCALE, a Parameter from outside it"):
        find_plugin(mine)
    with pytest.raises(gnnkit.InputError, match="as a class, not as a Linear"):
        gnnkit.train(nn.Linear(2, 2), "zinc")
    with pytest.raises(gnnkit.InputError, match="no source of Made"):
        find_plugin(type("Made", (nn.Module,), {}))


def test_a_class_of_a_function_keeps_what_it_closes_over(small):
    def make(rounds):
        class Local(gnnkit.Model):
            def __init__(self, ctx):
                super().__init__()
                self.encode, self.head = ctx.encoder(), ctx.head(ctx.width)

            def forward(self, g):
                h, _ = self.encode(g)
                for _ in range(rounds):
                    h = ops.propagate(g, h, reduce="mean")
                return self.head(g, h)

        return Local

    one, two = (gnnkit.train(make(rounds), small, settings=QUICK)[0].result for rounds in (1, 2))
    assert one.config_id != two.config_id and one.weights_id != two.weights_id


def test_a_class_of_a_module_is_the_plug_in_of_that_name(monkeypatch):
    layer(path="by_import.py")
    monkeypatch.syspath_prepend(".")
    monkeypatch.delitem(sys.modules, "by_import", raising=False)
    given, named = find_plugin(__import__("by_import").Mine), find_plugin("by_import.py:Mine")
    del sys.modules["by_import"]
    assert (given.name, given.source_id) == (named.name, named.source_id)
