"""The one table of models by datasets."""

import json
import re
import shutil
import subprocess
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from rich.cells import cell_len
from scipy import stats

from gnnkit import report
from gnnkit.core.spec import Published
from gnnkit.experiment import records
from gnnkit.reporting.statistics import ranks
from tests.reporting.reading import NAMES, Page, from_csv, from_markdown
from tests.reporting.records import make_spec, write_result, write_row, write_search

MAE = {"Ours": [0.20, 0.21, 0.19], "gin": [0.21, 0.20, 0.22], "gcn": [0.40, 0.42, 0.41]}
ACCURACY = {"Ours": [70.0, 71.0, 72.0], "gin": [60.0, 61.0, 62.0], "gcn": [80.0, 81.0, 82.0]}
LINES = [
    ["Ours", "71.00 ± 1.00", "0.200 ± 0.010", "1.50"],
    ["gcn", "81.00 ± 1.00", "0.410 ± 0.010", "2.00"],
    ["gin", "61.00 ± 1.00", "0.210 ± 0.010", "2.50"],
]


@pytest.fixture
def paper():
    for name in MAE:
        model, label = ("my_layer.py:Mine", name) if name == "Ours" else (name, None)
        write_search(model, [0.5, 0.3, 0.4], MAE[name], label=label)
        write_search(model, [5, 3, 4], ACCURACY[name], label=label, dataset="cluster", metric="accuracy")
    return report(winners=True, by="dataset")


def test_every_printed_format_holds_the_one_table(paper):
    for page in (
        from_markdown(paper.render("markdown")),
        Page(paper.render("html")),
        Page(paper._repr_html_()),
    ):
        assert page.rows[1:] == LINES and page.tags.count("table") == 1
        assert re.fullmatch(r"cluster,? accuracy \(%\) ↑", page.rows[0][1])
        assert re.fullmatch(r"zinc,? mae ↓", page.rows[0][2])
    printed = [re.split(r"\s{2,}", line) for line in str(paper).splitlines()]
    assert ["Ours", "71.00 ± 1.00", "^* 0.200 ± 0.010", "1.50"] in printed
    assert ["gin", "61.00 ± 1.00", "* 0.210 ± 0.010", "2.50"] in printed
    latex = paper.render("latex")
    assert latex.count(r"\begin{table}") == 1
    assert r"gcn & \underline{\textbf{\boldmath 81.00 $\pm$ 1.00}} & 0.410 $\pm$ 0.010 & 2.00 \\" in latex


def test_json_and_csv_agree_with_numpy_and_scipy(paper):
    lines = json.loads(paper.render("json"))["by_dataset"]["lines"]
    places = [
        stats.rankdata([sign * np.mean(each[name]) for name in MAE])
        for each, sign in ((MAE, 1), (ACCURACY, -1))
    ]
    assert {line["name"]: line["mean_rank"] for line in lines} == dict(
        zip(MAE, np.mean(places, 0), strict=True)
    )
    for line, in_csv in zip(lines, from_csv(paper.render("csv")), strict=True):
        cell, scores = line["cells"][1], MAE[line["name"]]
        assert (cell["mean"], cell["std"]) == pytest.approx((np.mean(scores), np.std(scores, ddof=1)))
        assert cell["bold"] == (stats.ttest_ind(scores, MAE["Ours"], equal_var=False).pvalue >= 0.05)
        assert (in_csv["model"], float(in_csv["zinc mae mean"])) == (line["name"], cell["mean"])


@given(st.lists(st.integers(0, 4).map(float), min_size=1))
def test_ranks_are_scipys(values):
    assert ranks(values) == list(stats.rankdata(values))


def caption_of(made):
    return json.loads(made.render("json"))["by_dataset"]["caption"]


def test_the_caption_states_protocol_seeds_budget_and_trials(paper):
    for fact in ("one fixed split", "3 seeds", "100k parameters", "3 trials, chosen on validation"):
        assert fact in caption_of(paper) and fact in paper.render("latex")
    assert paper.warnings == []


def test_the_caption_names_who_was_treated_otherwise_and_no_rank_rests_on_a_gap(paper):
    write_row("gat", [0.1, 0.11])
    made = report(winners=True, by="dataset")
    assert "3 seeds (2 seeds for gat)" in caption_of(made) and "3 trials (1 trial for gat)" in caption_of(
        made
    )
    assert from_markdown(made.render("markdown")).rows[1:] == [*LINES, ["gat", "-", "0.105 ± 0.007", "-"]]


def test_a_setting_that_lost_is_neither_marked_nor_ranked(paper):
    write_row("gcn", [0.01, 0.02, 0.03], changes={"optim.lr": 0.9}, result={"val": 0.9})
    lines = {
        line["name"]: line for line in json.loads(report(by="dataset").render("json"))["by_dataset"]["lines"]
    }
    lost = lines["gcn (optim.lr=0.9)"]
    assert (lost["mean_rank"], lost["cells"][1]["bold"], lost["cells"][1]["best"]) == (None, False, False)
    assert lines["Ours"]["cells"][1]["best"]


def test_a_label_that_spells_another_model_hides_no_row():
    write_row("gcn", [0.1])
    write_row("gcn", [0.2], changes={"model.layers": 2})
    write_row("gin", [0.3], label="gcn")
    assert len(report(by="dataset").overview.lines) == 3


@pytest.mark.parametrize(
    ("scores", "text"),
    [
        ([1234.0, 1250.0], "1242 ± 11"),
        ([0.00012, 0.00014], "0.000130 ± 0.000014"),
        ([0.5, 0.5002], "0.5001 ± 0.0001"),
        ([1.2e-19, 1.4e-19], "1.300e-19 ± 1.414e-20"),
    ],
)
def test_digits_suit_the_column(scores, text):
    write_row("gcn", scores)
    assert from_markdown(report(by="dataset").render("markdown")).rows[1] == ["gcn", text]


def test_each_target_can_have_a_column():
    for model, shift in (("gcn", 0), ("gin", 1)):
        for seed in (1, 2):
            details = {"logP": seed + shift, "mass": 10 * seed - shift}
            write_result(make_spec(model, seed), 5.0, test_details=details)
    rows = from_markdown(report(by="target").render("markdown")).rows
    assert rows[0][2:4] == ["zinc: logP, mae ↓", "zinc: mass, mae ↓"]
    assert [row[2:4] for row in rows[1:]] == [
        ["1.500 ± 0.707", "15.00 ± 7.07"],
        ["2.500 ± 0.707", "14.00 ± 7.07"],
    ]


def test_shipped_and_published_lines_are_marked_and_our_ablations_are_for_programs(monkeypatch):
    elsewhere = {"root": "elsewhere"}
    write_row("gcn", [0.4, 0.5], published=Published(0.416, "Dwivedi et al.", 0.006), result=elsewhere)
    write_row("gcn", [0.2, 0.3], changes={"model.layers": 16}, result=elsewhere)
    report("elsewhere", save_records="shipped")
    monkeypatch.setattr(records, "shipped_folder", lambda: Path("shipped"))
    write_row("mine", [0.3, 0.4])
    made = report(with_baselines=True)
    assert [row[0] for row in from_markdown(made.render("markdown")).rows[1:]] == ["mine", "gcn (shipped)"]
    assert len(json.loads(made.render("json"))["rows"]) == len(from_csv(made.render("csv"))) == 3
    made = report(with_baselines=True, with_published=True, by="dataset")
    assert from_markdown(made.render("markdown")).rows[1:] == [
        ["mine", "0.350 ± 0.071", "1.00"],
        ["gcn (shipped)", "0.450 ± 0.071", "2.00"],
        ["gcn (published)", "0.416 ± 0.006", "-"],
    ]
    assert "Dwivedi et al." in made.render("latex")


@pytest.mark.parametrize("format", ["table", "markdown", "latex", "html"])
def test_leaks_and_the_positive_class_are_named_under_it(format):
    result = {"metric": "f1", "positive": "toxic"}
    write_row("gcn", [0.5], data_notes=["3 test graphs are in train"], result=result)
    text = report(winners=True, by="dataset").render(format)
    assert "3 test graphs are in train" in text and "f1 is that of the class toxic" in text


def typeset(**options):
    """What a paper's reader sees."""
    latex = report(winners=True, by="dataset", **options).render("latex")
    return "\n".join(line for line in latex.splitlines() if line[:1] != "%").replace("\\_", "_")


def test_a_fine_tuned_row_is_named_and_warned_of_unless_all_are():
    write_row("gin", [0.1, 0.2], changes={"train.init_from": "61f9c754972c"}, label="Ours")
    write_row("gat", [0.2, 0.3], changes={"train.init_from": "0123456789ab"})
    assert report().warnings == []
    write_row("gcn", [0.4, 0.5])
    (warning,) = report().warnings
    assert warning.startswith("zinc: only some rows start from trained weights: Ours, gat")
    assert "Note on Ours: fine-tuned from the weights 61f9c754972c" in typeset()
    assert "Note on gat: fine-tuned from the weights 0123456789ab" in typeset()


def test_a_bare_name_hides_no_setting_that_was_given_to_it_alone():
    everywhere = {"train.batch_size": 7}
    write_row("gcn", [0.4, 0.5], changes=everywhere | {"model.layers": 1, "model.width": 300})
    write_row("gat", [0.4, 0.5], changes=everywhere)
    write_row("mine", [0.1, 0.2], changes=everywhere | {"model.layers": 9}, label="Ours")
    assert re.findall("Note on .*", typeset()) == [r"Note on gcn: trained with model.layers=1.\par"]


def test_what_tuning_chose_is_not_typeset_unless_it_makes_another_method():
    write_search("gat", [0.5, 0.3], [0.4, 0.5])
    for rate, score in ((0.1, 0.4), (0.2, 0.3)):
        write_row("gcn", [score] * 2, changes={"optim.lr": rate, "model.layers": 2})
    write_row("gin", [0.4, 0.5])
    write_row("gin", [0.2, 0.3], changes={"data.transform": "my.py:hops", "optim.lr": 0.5})
    assert re.findall("Note on (.*): trained with (.*).\\\\par", typeset()) == [
        ("gin", "data.transform=my.py:hops"),
        ("gcn", "model.layers=2"),
    ]


def test_preprocessing_time_is_reported_but_not_typeset():
    write_row("gcn", [0.4, 0.5], result={"preprocessing": {"my.py:heat": 12.5}})
    assert "my.py:heat took 12.50 s" in str(report(by="dataset")) and "took" not in typeset()


def test_an_ablation_beside_it_has_only_the_comparison(paper):
    made = report(winners=True, by="dataset", ablate="Ours")
    rows = from_markdown(made.render("markdown")).rows
    assert Page(made.render("html")).rows[-4:] == rows[-4:]
    assert rows[-4] == ["model", "mean ± std", "difference", "its 95% CI", "p"]
    paired = stats.ttest_rel(MAE["gcn"], MAE["Ours"]).confidence_interval()
    assert rows[-1][2:4] == ["+0.2100", f"{paired.low:+.4f} to {paired.high:+.4f}"]


def test_its_title_claims_no_validation_where_there_was_none():
    for fold in (0, 1):
        spec = make_spec(protocol="best-averaged-epoch", folds=2, fold=fold)
        write_result(spec, 0.5, curve=[0.6, 0.5])
    assert "Test scores at an optimistic epoch" in typeset()


def test_the_page_opens_with_it_unasked(paper):
    assert Page(report().render("html")).rows[1:4] == LINES


@pytest.fixture
def labelled():
    for rank, name in enumerate(NAMES):
        write_row(f"model-{rank}", [rank, rank + 0.1], label=name, dataset=NAMES[0])
    return report(winners=True, by="dataset")


def test_labels_stay_text(labelled):
    for page in (from_markdown(labelled.render("markdown")), Page(labelled._repr_html_())):
        assert [row[0] for row in page.rows[1:]] == NAMES
        assert not {"a", "em", "code", "s", "c", "script", "style"} & set(page.tags)
    assert all(f"\n{name}  " in str(labelled) for name in NAMES)
    in_csv = [line["model"] for line in from_csv(labelled.render("csv"))]
    assert in_csv == [f"'{name}" if name[0] in "=-" else name for name in NAMES]


@pytest.mark.skipif(
    not shutil.which("pdflatex") or not shutil.which("pdftotext"), reason="needs pdflatex and pdftotext"
)
def test_labels_come_out_of_latex_as_they_went_in(labelled):
    Path("table.tex").write_text(labelled.render("latex"), encoding="ascii")
    preamble = r"\documentclass{article}\usepackage{booktabs,graphicx}"
    Path("paper.tex").write_text(preamble + r"\begin{document}\input{table}\end{document}")
    subprocess.run(["pdflatex", "-halt-on-error", "-interaction=nonstopmode", "paper"], check=True)
    text = subprocess.run(["pdftotext", "-layout", "paper.pdf", "-"], capture_output=True, text=True).stdout
    for name in ("=1+1", "[red]x[/] :smile:", r"\input{x} 5% #1", "</td><script>"):
        assert name in text
    assert "Overfull" not in Path("paper.log").read_text(errors="replace")


def test_many_datasets_go_on_in_blocks_that_list_only_their_own_models():
    for place in range(12):
        write_row(f"model-{place}", [place + 1, place + 2], dataset=f"dataset-{place:02}")
    lines = str(report(by="dataset")).splitlines()
    assert max(map(cell_len, lines)) <= 120 and sum(line.startswith("─") for line in lines) == 2
    for place in range(12):
        (line,) = (line for line in lines if line.startswith(f"model-{place} "))
        assert f" {place + 1.5}" in line


def test_the_shipped_results_fit_120_columns(cli):
    done = cli("report", records.shipped_folder())
    assert "(recipe=v1)" in done.stdout and max(map(cell_len, done.stdout.splitlines())) <= 120
