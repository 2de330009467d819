import re
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from gnnkit import InputError
from gnnkit.experiment.sweep.study import read_study, shipped_studies
from gnnkit.recipes.catalog import find_model
from tests.experiment.sweep.small import small_dataset
from tests.plugins.writing import layer

START = 'datasets = ["small"]\nmodels = ["gcn"]\n'


@pytest.mark.parametrize(
    ("text", "line", "cause"),
    [
        (START + "seeds = [1, 2", 3, "not valid TOML"),
        (START + "seeds = 1 2\nparams = 9", 3, "not valid TOML"),
        (START + "# seed = 1\nseed = 1", 4, "Did you mean 'seeds'?"),
        (START + "[grids]", 3, "Did you mean 'grid'?"),
        (START + "seeds = [1, true]", 3, "a list of whole numbers"),
        (START + "seeds = []", 3, "a list of whole numbers"),
        (START + "seeds = [1, 1]", 3, "holds 1 twice"),
        (START + "seeds = [-1]", 3, "from 0"),
        (START + 'params = "lots"', 3, "a count such as 100k"),
        (START + 'recipe = "v9"', 3, "unknown recipe"),
        (START + 'protocol = "k-fold"', 3, "no folds"),
        ("", 1, "datasets is missing"),
        ('datasets = ["small"]\n[set]\nmodels = ["gcn"]', 3, "above the first [heading]"),
        ('models = ["gcn"]\ndatasets = [\n"small",\n"zink"]', 4, "Did you mean 'zinc'?"),
        ('datasets = ["small"]\nmodels = [\n"gcn",\n"gcnn"]', 4, "unknown model 'gcnn'"),
        ('datasets = ["small"]\nmodels = ["gcn", "gone.py:X"]', 2, "gone.py: no such file"),
        ('datasets = ["small"]\nmodels = ["gcn", "mine.py:Mine"]', 2, "mine.py, line 13: NameError"),
        (START + '[set]\n"train.epochs" = 1\n"optim.lrr" = 1', 5, "Did you mean 'optim.lr'?"),
        (START + "[set.train]\nbatch_size = 2\nepochs = 0", 5, "train.epochs cannot be 0"),
        (START + "[set]\ntrain.epochs = 2\nmodel.args.hops = 2", 5, "model.args.hops"),
        (START + "[set]\ntrain.epochs = 2\ntrain.metric = 'mae'", 5, "does not suit classes"),
        (START + "[set]\ntrain.epochs = 2\noptim.milestones = [2]", 5, "has no effect"),
        (START + "[set]\ntrain.epochs = 2\ntrain.sampler = 'ladies'", 5, "one large graph"),
        (START.replace("gcn", "gat") + "[set]\ntrain.epochs = 2\nmodel.width = 7", 5, "do not divide"),
        (START + "[set]\nmodel.layers = 2\nmodel.readout = 'model.layers'", 5, "Choose from"),
        (START + "seeds = [1, 2\n\n", 3, "not valid TOML"),
        (START + '[grid]\n"model.layers" = 4', 4, "a list of values"),
        (START + '[grid]\n"model.layers" = [4, "x"]', 4, "cannot be 'x'"),
        (START + "set.optim.lr = 1\ngrid.optim.lr = [1]", 3, "both [set] and [grid]"),
        (START + "[[parts]]\nset.optim.lr = 0.1\n[[parts]]\nset.optim.lr = -1", 6, "cannot be -1"),
        (START + '[slurm]\nmem = "1G\\nrm -r ~"', 4, "one line of text"),
        (START + '[slurm]\ntime = "soon"', 4, "HH:MM:SS"),
    ],
)
def test_a_malformed_study_names_its_line_before_anything_trains(cli, small, text, line, cause):
    layer("return hh, e")
    Path("study.toml").write_text(text)
    result = cli("sweep", "study.toml", "--data-dir", small.path.parent.parent)
    assert result.exit_code == 2
    said = result.stderr.partition("error: ")[2]
    assert said.startswith("study.toml")
    assert re.search(r"line (\d+)", said)[1] == str(line)
    assert cause in said
    assert not Path("runs").exists()


@pytest.fixture(scope="module")
def small(tmp_path_factory):
    return small_dataset(tmp_path_factory.mktemp("data"))


@given(
    lines=st.permutations([*START.splitlines(), "sedes = 1", "# sedes = 2", "", "set.optim.lr = 0.1"]),
    ending=st.sampled_from(["\n", "\r\n"]),
    encoding=st.sampled_from(["utf-8", "utf-8-sig", "utf-16"]),
)
def test_the_line_is_right_however_the_file_is_saved(lines, ending, encoding):
    Path("study.toml").write_bytes(ending.join(lines).encode(encoding))
    with pytest.raises(InputError) as raised:
        read_study("study.toml")
    assert raised.value.line == lines.index("sedes = 1") + 1


def test_a_part_is_laid_over_what_stands_above():
    above = "seeds = [1]\nset.optim.lr = 0.1\nset.train.epochs = 2\n"
    Path("study.toml").write_text(
        START + above + '[[parts]]\n[[parts]]\nmodels = "gin"\ngrid.optim.lr = [1, 2]'
    )
    first, second = read_study("study.toml").parts
    assert (first.models, first.set, first.grid) == (["gcn"], {"optim.lr": 0.1, "train.epochs": 2}, {})
    assert (second.models, second.seeds) == (["gin"], [1])
    assert (second.set, second.grid) == ({"train.epochs": 2}, {"optim.lr": [1, 2]})


def test_shipped_studies_name_real_models_and_a_dry_run_generates_nothing(cli):
    assert "zinc" in shipped_studies()
    for name, description in shipped_studies().items():
        assert description
        assert all(find_model(model) for part in read_study(name).parts for model in part.models)
    assert cli("sweep", "ZINC", "--dry-run").stdout.strip().endswith("52 pending")
    assert not list(Path().iterdir())
    assert "Did you mean 'zinc'?" in cli("sweep", "zink").stderr
