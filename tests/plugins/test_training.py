import json
from pathlib import Path

import pytest

import gnnkit
from tests.plugins.writing import DEF_LINE, FORWARD_LINE, QUICK, SETUP_LINE, SOUND, flags, layer, write


@pytest.fixture
def train(cli, small):
    def run(model, *more, settings=QUICK):
        return cli("train", "--model", model, "--dataset", small.path, *flags(settings), "--json", *more)

    return run


def test_a_copy_of_a_built_in_layer_trains_to_the_same_weights(small):
    write("copied.py", (Path(gnnkit.__file__).parent / "layers" / "gcn.py").read_text())
    (ours,), (theirs,) = (gnnkit.train(model, small, settings=QUICK) for model in ("gcn", "copied.py:GCN"))
    assert ours.result.weights_id == theirs.result.weights_id


def test_a_layer_that_works_in_place_leaves_the_residual_alone(small):
    def weights(forward):
        (run,) = gnnkit.train(layer(forward), small, settings=QUICK | {"model.layers": 1})
        return run.result.weights_id

    assert weights("h *= 2\nreturn self.linear(h), e") == weights("return self.linear(2 * h), e")


def test_an_edit_never_reuses_a_run(train):
    def run():
        return json.loads(train("mine.py:Mine").stdout)["runs"][0]

    layer()
    first = run()
    assert run()["skipped"]
    layer(SOUND.replace("+", "-"))
    second = run()
    assert not second["skipped"]
    assert (second["path"], second["weights_id"]) != (first["path"], first["weights_id"])


def test_every_seed_trains_the_text_that_was_hashed(small):
    first, second = gnnkit.train(
        layer(setup="open('mine.py', 'w').close()"), small, seeds=[1, 2], settings=QUICK
    )
    assert Path("mine.py").read_text() == ""
    assert first.result.config_id == second.result.config_id


def test_eval_imports_only_what_the_user_names_and_checks_its_hash(train, cli, small):
    (run,) = json.loads(train(layer(setup="open('built', 'w').close()")).stdout)["runs"]
    Path("built").unlink()
    command = ["eval", run["path"], "--dataset", small.path, "--json"]

    unnamed = cli(*command)
    assert unnamed.exit_code == 2
    assert "--model mine.py:Mine" in unnamed.stderr
    other = cli(*command, "--model", layer(setup="open('built', 'w').close(); pass", path="other.py"))
    assert other.exit_code == 2
    assert "its hash is" in other.stderr
    assert not Path("built").exists()

    Path("mine.py").rename("moved.py")
    assert json.loads(cli(*command, "--model=moved.py:Mine").stdout)["results"][0]["value"] == run["test"]


def test_the_width_is_the_widest_that_the_layer_accepts_within_the_budget(cli, small):
    model = layer(setup="assert ctx.d_out % heads == 0", arguments=", heads: int = 1")

    def described(*more):
        return json.loads(
            cli("info", model, "--dataset", small.path, "--set=model.args.heads=5", "--json", *more).stdout
        )

    found = described("--params=10k")
    width = found["settings"]["model.width"]
    assert width % 5 == 0
    assert found["params"] <= 10_000 < described(f"--set=model.width={width + 5}")["params"]


def test_what_a_layer_prints_stays_out_of_the_results(train):
    result = train(layer(f"print('debugging')\n{SOUND}", setup="print('built')"))
    assert len(json.loads(result.stdout)["runs"]) == 1
    assert "debugging" in result.stderr


@pytest.mark.parametrize(
    ("written", "line", "cause"),
    [
        ({"forward": "return (h,"}, FORWARD_LINE, "SyntaxError"),
        ({"forward": "return self.lniear(h), e"}, FORWARD_LINE, "lniear"),
        ({"forward": "return self.linear(h.T), e"}, FORWARD_LINE, "\n    return self.linear(h.T), e"),
        ({"forward": "return h + e, e"}, FORWARD_LINE, "--set model.edge_features=true"),
        ({"forward": "return self.linear(h)"}, DEF_LINE, "the pair (h, e)"),
        ({"forward": "return h[:, :1], e"}, DEF_LINE, "[nodes, ctx.d_out]"),
        ({"forward": "z = self.linear(h).exp()\nz += 1\nreturn z, e"}, FORWARD_LINE, "inplace"),
        ({"forward": "assert self.training\nreturn h, e"}, FORWARD_LINE, "AssertionError"),
        ({"setup": "self.k = ctx.d_hidden"}, SETUP_LINE, "d_hidden"),
        ({"setup": "raise SystemExit(3)"}, SETUP_LINE, "SystemExit"),
        ({"setup": "self.lazy = nn.LazyLinear(3)"}, 7, "lazy parameters"),
        ({"arguments": ", hops"}, 7, "--set model.args.hops=VALUE"),
    ],
)
def test_a_slip_shows_its_line_before_anything_trains(train, written, line, cause):
    result = train(layer(**written))
    assert result.exit_code == 2
    assert f"mine.py, line {line}: " in result.stderr
    assert cause in result.stderr
    assert not Path("runs").exists()


@pytest.mark.parametrize(
    ("name", "text", "message"),
    [
        ("gone.py:Mine", "", "gone.py: no such file"),
        ("gone:Mine", "", "no module 'gone'"),
        ("mine.py", "", "file.py:Class"),
        ("mine.py:Mien", "from torch import nn\nclass Mine(nn.Module): ...", "Did you mean 'Mine'?"),
        ("mine.py:Mine", "def Mine(): ...", "not a subclass of torch.nn.Module"),
        ("mine.py:Mine", "\nimport not_installed", "mine.py, line 2: ModuleNotFoundError"),
        ("mine.py:Mine", "import helper", "helper.py, line 1: ZeroDivisionError"),
        (
            "mine.py:Mine",
            "from torch import nn\nclass Mine(nn.Module):\n def forward(s, x, y): ...",
            "line 3: Mine must",
        ),
    ],
)
def test_what_is_no_layer_is_explained(train, name, text, message):
    write("mine.py", text)
    write("helper.py", "1 / 0")
    result = train(name)
    assert result.exit_code == 2
    assert message in result.stderr


def test_arguments_are_checked_against_the_constructor(train):
    model = layer(
        setup="assert (hops, norm, lambda_) == (2, 'none', 0.5)",
        arguments=", hops: int, norm='l2', lambda_=1.0",
    )
    given = QUICK | {"model.args.norm": "none", "model.args.lambda": 0.5}
    assert train(model, settings=given | {"model.args.hops": 2}).exit_code == 0
    assert "Did you mean 'model.args.hops'" in train(model, settings=given | {"model.args.hop": 2}).stderr
    assert "cannot be 'many'" in train(model, settings=given | {"model.args.hops": "many"}).stderr


def test_a_late_error_is_a_failed_run(train):
    forward = f"self.calls += 1\nassert self.calls < 4\n{SOUND}"
    result = train(layer(forward, setup="self.calls = 0"), settings=QUICK | {"train.epochs": 3})
    assert result.exit_code == 1
    assert f"mine.py, line {FORWARD_LINE + 1}: AssertionError" in json.loads(result.stdout)["failures"][0]
