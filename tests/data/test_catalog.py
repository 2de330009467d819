import re
from pathlib import Path

import pytest

from gnnkit.core.errors import InputError
from gnnkit.core.settings import build
from gnnkit.data.catalog import load_catalog
from gnnkit.datasets.generation.generate import generate
from gnnkit.datasets.generation.scoring import Scoring
from gnnkit.datasets.links.settings import take_link_settings
from gnnkit.datasets.source import FLAGS, find_source
from tests.data.builders import write_folder


@pytest.mark.parametrize("entry", load_catalog().values(), ids=lambda entry: entry.name)
def test_every_entry_has_a_source_that_takes_its_settings_and_is_documented(entry):
    source = find_source(entry.source)
    own = {key: value for key, value in entry.settings.items() if key not in Scoring.__struct_fields__}
    take_link_settings(own, {})
    assert isinstance(build(source.Settings, own), source.Settings)
    assert set(source.OPTIONS) <= set(FLAGS)
    assert f"`{entry.name}`" in (Path(__file__).parents[2] / "docs" / "datasets.md").read_text()


def test_an_own_entry_finds_its_files_beside_the_catalogue():
    files = {"T_A.txt": "1, 2\n2, 1\n", "T_graph_indicator.txt": "1\n1\n2\n3\n"}
    write_folder("project/raw", files)
    write_folder("project", {"mine.toml": '[My_Set]\nsource = "tu"\nfrom = "raw"\n'})
    dataset = generate("my-set", catalog="project/mine.toml")
    assert (dataset.name, dataset.standard, dataset.node_counts.tolist()) == ("my-set", False, [2, 1, 1])


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ('[a]\nsorce = "sbm"', "unknown key 'sorce'. Did you mean 'source'?"),
        ('[a]\ndescription = "x"', "missing required field `source`"),
        ('[a]\nsource = "sbm"\ncounts = { train = 0, val = 1, test = 1 }', "at least 1"),
        ('[zinc]\nsource = "sbm"', "catalogue already"),
        ('[a_b]\nsource = "sbm"\n[A-B]\nsource = "sbm"', "given twice"),
        ('source = "sbm"', "under a dataset's heading"),
        ("[a", "not valid TOML"),
    ],
)
def test_a_bad_catalogue_is_refused_with_its_cause(text, cause):
    place = "mine.toml, line 1, column 3" if cause == "not valid TOML" else "mine.toml"
    with pytest.raises(InputError, match=f"{place}: .*{re.escape(cause)}"):
        load_catalog(write_folder(".", {"mine.toml": text}) / "mine.toml")
