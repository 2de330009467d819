from itertools import islice
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import stats

import gnnkit
from gnnkit.experiment.sweep.study import read_study
from gnnkit.experiment.tuning.drawing import draws
from gnnkit.experiment.tuning.space import Choice, Range
from tests.experiment.test_protocols import FOLDS, pairs

START = 'datasets = ["pairs"]\nmodels = ["gcn"]\n'
SPACE = START + "[search]\ntrials = 3\n[search.space]\noptim.clip = [1, 2]\n"
PICKY = """
from torch import nn
from gnnkit import Layer

class Picky(Layer):
    def __init__(self, ctx, *, hops: int = 1, share: float = 0.5):
        super().__init__()
        assert hops < 9, "too far"
        self.linear = nn.Linear(ctx.d_in, ctx.d_out)

    def forward(self, g, h, e):
        return self.linear(h), e
"""


@pytest.fixture(scope="module")
def data(tmp_path_factory):
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("GNNKIT_DATA", str(tmp_path_factory.mktemp("data")))
        pairs(name="folded")
        return pairs(folds=FOLDS[:1]).path.parent.parent


@pytest.mark.parametrize(
    ("text", "line", "cause"),
    [
        (START + "search = 12", 3, "a table"),
        (START + "[search]\ntrials = 0", 4, "a whole number from 1"),
        (START + "[search]\ntrials = 2.5", 4, "a whole number from 1"),
        (START + "[search]\ntrials = 1_000_000", 4, "the limit is"),
        (START + "[search]\ntrails = 2", 4, "Did you mean 'trials'?"),
        (START + "[search]\nmethod = 'bayes'", 4, "random, tpe"),
        (START + "[search]\nstop_after = true", 4, "an epoch"),
        (START + "[search]\n'optim.lr' = [0.1]", 4, "under [search.space]"),
        (START + "[search]\nseeds = [1]", 4, "above [search]"),
        (START + "seeds = [-1]\n[search]", 3, "from 0"),
        (SPACE + "wave = 2", 7, "under [search]"),
        (SPACE + "'optim.lr' = 0.1", 7, "belongs under [set]"),
        (SPACE + "'optim.lr' = []", 7, "a list of values"),
        (SPACE + "'optim.lr' = [0.1, 0.1]", 7, "0.1 twice"),
        (SPACE + "'optim.lr' = [0.1, nan]", 7, "finite"),
        (SPACE + "'optim.lr' = [{ log = [1, 2] }]", 7, "not a list of tables"),
        (SPACE + "'optim.lr' = { logs = [1, 2] }", 7, "Did you mean 'log'?"),
        (SPACE + "'optim.lr' = { low = 1, high = 2 }", 7, "{ range = [LOW, HIGH] }"),
        (SPACE + "'optim.lr' = { log = [1] }", 7, "two finite numbers"),
        (SPACE + "'optim.lr' = { log = ['1e-4', 1] }", 7, "two finite numbers"),
        (SPACE + "'optim.lr' = { log = [1e-2, 1e-4] }", 7, "from low to high"),
        (SPACE + "'optim.lr' = { log = [0, 1] }", 7, "above 0"),
        (SPACE + "'optim.lr' = { log = [1e-7, 1] }", 7, "below optim.min_lr"),
        (SPACE + "'optim.lrr' = { log = [1e-4, 1] }", 7, "Did you mean 'optim.lr'?"),
        (SPACE + "'optim.clip' = [3]", 6, "given twice"),
        (SPACE + "model.dropout = { range = [0, 1] }", 7, "cannot be 1"),
        (SPACE + "model.layers = { range = [1.5, 4] }", 7, "cannot be 1.5"),
        (SPACE + "model.layers = [2, 4, 'many']", 7, "cannot be 'many'"),
        (SPACE + "optim.milestones = { range = [1, 4] }", 7, "no effect"),
        (SPACE + "train.metric = ['mae', 'rmse']", 7, "different metrics"),
        (SPACE + "model.args.hops = [1, 2]", 7, "hops"),
        (SPACE + "optim.schedule = ['plateau', 'cosine']\noptim.patience = [10, 5]", 8, "no effect"),
        (SPACE + "[set]\noptim.clip = 3", 6, "also set elsewhere"),
        (SPACE.replace("gcn", "gat") + "model.width = { range = [8, 64] }", 7, "do not divide"),
        (SPACE.replace("gcn", "gat") + "model.heads = [2, 0]", 7, "heads"),
        (SPACE.replace("gcn", "picky.py:Picky") + "model.args.hops = { range = [1, 9] }", 7, "too far"),
        (SPACE.replace("gcn", "picky.py:Picky") + "model.args.share = { range = [0, 1] }", 7, "[0.0, 1.0]"),
        (START + "[[parts]]\n[search.space]\noptim.lr = 1", 5, "belongs under [set]"),
        (SPACE + "[[parts]]\n[[parts]]\n[parts.search.space]\noptim.clip = [-1]", 10, "cannot be -1"),
        (SPACE + "[[parts]]\nsearch.trials = 30", 8, "every model is tuned alike"),
        (SPACE + "[[parts]]\n[parts.space]", 8, "search.space"),
        (START + "[[parts]]\nsearch.space.optim.lr = [0.1]", 4, "give the study a [search]"),
        (START.replace("pairs", "folded") + "protocol = 'k-fold'\n[search]", 3, "on test data"),
        (START + "[[parts]]\nlabel = 3", 4, "must be text"),
        (START + "[[parts]]\nlabel = ' '", 4, "one line of text"),
        (START + "[[parts]]\nmodels = ['gcn', 'gin']\nlabel = 'Ours'", 5, "names one model"),
    ],
)
def test_a_bad_search_names_its_line_before_anything_trains(data, text, line, cause):
    Path("picky.py").write_text(PICKY)
    Path("study.toml").write_text(text)
    with pytest.raises(gnnkit.InputError) as raised:
        gnnkit.sweep("study.toml", jobs=1, data_dir=data)
    assert str(raised.value).startswith(f"study.toml, line {line}: ")
    assert (raised.value.exit_status, cause in raised.value.cause) == (2, True)
    assert not Path("runs").exists()


@pytest.mark.parametrize(
    "written",
    [
        '[search.space]\n"optim.lr" = { log = [1e-4, 1e-2] }\n"model.args.range" = [1, 2]',
        "[search.space]\noptim.lr.log = [0.0001, 0.01]\nmodel.args.range = [1, 2]",
        '[search.space]\n"optim.lr.log" = [0.0001, 0.01]\nmodel = { args = { range = [1, 2] } }',
        "[search.space.optim.lr]\nLog = [1e-4, 1e-2]\n[search.space.model.args]\nrange = [1, 2]",
    ],
)
def test_a_space_reads_alike_however_its_tables_are_written(written):
    Path("study.toml").write_text(START + written)
    (part,) = read_study("study.toml").parts
    assert part.space == {"optim.lr": Range(1e-4, 1e-2, log=True), "model.args.range": Choice([1, 2])}


def test_a_rate_between_whole_numbers_is_drawn_as_a_fraction():
    pairs(folds=FOLDS[:1])
    Path("study.toml").write_text(SPACE + "optim.weight_decay = { range = [0, 1] }")
    runs = gnnkit.sweep("study.toml", status=True).runs
    assert [0 < run.grid["optim.weight_decay"] < 1 for run in runs if run.trial] == [False, True, True]


@settings(max_examples=20)
@given(low=st.floats(1e-9, 1e3), ratio=st.floats(1.0001, 1e6), log=st.booleans(), seed=st.integers(0, 2**63))
def test_draws_stay_in_their_space_and_differ(low, ratio, log, seed):
    space = {"a": Range(low, low * ratio, log), "b": Range(2, 5, log), "c": Choice([[1], True, 1])}
    points = list(islice(draws(space, seed), 6))
    for point in points:
        assert low <= point["a"] <= low * ratio
        assert repr(point["b"]) in "2345"
        assert repr(point["c"]) in ("[1]", "True", "1")
    assert len({point["a"] for point in points}) > 2


def test_random_draws_follow_scipys_distributions():
    space = {"rate": Range(1e-4, 1e-2, log=True), "share": Range(0.0, 0.5)}
    points = [next(draws(space, seed)) for seed in range(200)]
    for key, law in {"rate": stats.loguniform(1e-4, 1e-2), "share": stats.uniform(0, 0.5)}.items():
        assert stats.kstest([point[key] for point in points], law.cdf).pvalue > 0.001
