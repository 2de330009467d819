"""What a panel draws is read off its axes, and the files by their own formats."""

import json
from itertools import combinations
from pathlib import Path
from random import Random
from xml.etree import ElementTree

import numpy as np
import pytest
from matplotlib.figure import Figure
from matplotlib.path import Path as Path2D
from matplotlib.text import Text

from gnnkit import report
from gnnkit.reporting.figures.panels import looks_for, panels
from gnnkit.reporting.figures.point_labels import spread_labels
from tests.reporting.reading import NAMES, Page
from tests.reporting.records import write_row, write_search


def drawn(kind):
    (table,) = report().tables
    found = []
    for panel in panels(table, looks_for([table])):
        if panel.kind == kind:
            found.append(Figure(figsize=(3.4, 2.5), layout="tight").add_subplot())
            panel.draw(found[-1])
    return found


def test_points_stand_at_their_cost_and_score_under_their_names():
    write_row("gcn", [0.4, 0.6], result={"params": 1000, "seconds_per_epoch": 3.0})
    write_row("mine", [0.1, 0.3], label="Ours", result={"params": 1200, "seconds_per_epoch": 7.0})
    for kind, costs in (("size", (1000, 1200)), ("time", (3, 7))):
        (axes,) = drawn(kind)
        found = {label.get_text(): label.xy for label in axes.texts}
        assert found == {"gcn": (costs[0], 0.5), "Ours": (costs[1], pytest.approx(0.2))}


def test_the_names_of_crowded_points_do_not_cover_each_other():
    for rank in range(6):
        write_row(f"model-{rank}", [0.3 + rank / 1000], result={"params": 1000 + rank})
    write_row("far", [0.9], result={"params": 2000})
    (axes,) = drawn("size")
    spread_labels(axes.figure)
    axes.figure.draw_without_rendering()
    boxes = [Text.get_window_extent(label) for label in axes.texts]
    assert len(boxes) == 7 and not any(one.overlaps(other) for one, other in combinations(boxes, 2))


@pytest.mark.parametrize("seed", range(4))
def test_a_name_without_a_leading_line_is_nearest_to_its_own_point_and_clear_of_the_bars(seed):
    random = Random(seed)
    for rank in range(5):
        scores = [0.5 + random.random() / 20 + shift for shift in (-0.02, 0, 0.02)]
        write_row(f"model-{rank}", scores, result={"params": 1000 + 60 * rank + random.randrange(30)})
    (axes,) = drawn("size")
    spread_labels(axes.figure)
    axes.figure.draw_without_rendering()
    points = axes.transData.transform([label.xy for label in axes.texts])
    bars = [
        Path2D(axes.transData.transform(ends)) for each in axes.collections for ends in each.get_segments()
    ]
    for own, label in enumerate(axes.texts):
        box = Text.get_window_extent(label)
        gaps = np.linalg.norm(points - np.clip(points, box.min, box.max), axis=1)
        assert label.arrow_patch.get_visible() or gaps.argmin() == own
        assert not any(bar.intersects_bbox(box, filled=False) for bar in bars)


def test_one_large_error_makes_the_trials_panel_logarithmic():
    write_search("gcn", [0.5, 0.4], [1, 2])
    assert drawn("trials")[0].get_yscale() == "linear"
    write_search("gin", [50, 40], [1, 2])
    assert drawn("trials")[0].get_yscale() == "log"


@pytest.mark.parametrize(("metric", "best"), [("mae", [5, 5, 3, 3]), ("accuracy", [5, 6, 6, 6])])
def test_the_trials_panel_has_the_best_so_far_and_counts_failed_trials(metric, best):
    write_search("gcn", [None, 5, 6, 3, None], [1, 2], metric=metric)
    ((line,),) = (axes.lines for axes in drawn("trials"))
    assert (list(line.get_xdata()), list(line.get_ydata())) == ([2, 3, 4, 5], best)


def test_curves_follow_the_history_with_its_auxiliary_losses():
    (run,) = write_row("gcn", [0.2], result={"curve": [0.5, 0.2]})
    history = json.loads(run.history_file.read_text())
    history[1]["auxiliary"] = {"size": 0.25}
    run.history_file.write_text(json.dumps(history))
    found = {axes.get_ylabel(): list(axes.lines[0].get_ydata()) for axes in drawn("curves") + drawn("loss")}
    assert found == {
        "validation mae": [0.5, 0.2],
        "training loss": [1, 0.5],
        "auxiliary loss: size": [0, 0.25],
    }


def test_each_ending_gives_its_format_and_names_stay_text(cli):
    for rank, name in enumerate([*NAMES[:6], "_hidden"]):
        write_row(f"model-{rank}", [rank + 1], label=name)
    plots = [each for ending in ("pdf", "SVG", "png") for each in ("--plot", f"a.{ending}")]
    assert cli("report", "--figure", "size", *plots).exit_code == 0
    assert Path("a.png").read_bytes().startswith(b"\x89PNG")
    pdf = Path("a.pdf").read_bytes()
    assert pdf.startswith(b"%PDF") and b"/Type3" not in pdf and b"CreationDate" not in pdf
    texts = {each.text for each in ElementTree.parse("a.SVG").iter("{http://www.w3.org/2000/svg}text")}
    assert {*NAMES[:6], "_hidden"} <= texts


def test_the_page_labels_its_points():
    write_row("mine", [0.1], label=NAMES[4])
    text = report().render("html")
    assert text.count("&lt;/script&gt;</text>") == 2 and Page(text).tags.count("script") == 1


def test_out_with_a_figures_ending_warns_and_points_to_plot(cli):
    write_row("gcn", [0.1])
    done = cli("report", "--out", "report.pdf")
    assert done.exit_code == 0 and "--plot report.pdf" in done.stderr


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["--plot", "a.jpg"], "a.jpg: --plot takes a file that ends in one of .pdf, .svg, .png"),
        (["--plot", "a.pdf", "--figure", "trials"], "--figure trials needs the runs of a search"),
        (["--plot", "a.pdf", "--figure", "curve"], "Did you mean 'curves'?"),
        (["--figure", "size"], "add --plot FILE"),
    ],
)
def test_a_figure_that_cannot_be_drawn_is_refused(cli, arguments, message):
    write_row("gcn", [0.1])
    done = cli("report", *arguments)
    assert done.exit_code == 2 and message in done.stderr and not [*Path().glob("a.*")]
