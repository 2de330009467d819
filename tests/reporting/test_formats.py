"""Each format is read back by something other than the code that wrote it."""

import io
import json
import os
import re
import shutil
import subprocess
from pathlib import Path

import pytest
from hypothesis import example, given
from hypothesis import strategies as st
from markdown_it import MarkdownIt
from rich.cells import cell_len
from rich.console import Console

from gnnkit import report
from gnnkit.core.spec import Published
from gnnkit.reporting.formats import markdown, table
from gnnkit.reporting.layout import Cell, Grid
from tests.reporting.reading import NAMES, Page, from_csv, from_markdown
from tests.reporting.records import machine, make_spec, write_result, write_row, write_unfinished

FORMATS = ["table", "json", "csv", "markdown", "latex", "html"]


@pytest.fixture
def study():
    published = Published(0.188, "Corso et al.", 0.004)
    write_row("pna", [0.18, 0.19, 0.20], published=published, result={"params": 95_111, "curve": [0.5, 0.2]})
    write_row("gcn", [0.40, 0.41, 0.42], result={"params": 103_077, "seconds_per_epoch": 10.0})
    return report()


@pytest.fixture
def hostile():
    for rank, name in enumerate(NAMES):
        changes = {"model.args.kind": name}
        write_row(name, [rank, rank + 0.1], dataset=NAMES[4], data_notes=NAMES, changes=changes)
    write_unfinished(make_spec(), f"two\nlines {NAMES[4]}")
    return report(by="model.kind")


# The margin is t(0.975, 2) = 4.303 times 0.01 / sqrt(3).
PNA = ["pna", "95,111", "3", "0.1900 ± 0.0100", "±0.0248", "ref", "2", "2", "0.188 ± 0.004"]
GCN = ["gcn", "103,077", "3", "0.4100 ± 0.0100", "±0.0248", "<0.001", "100", "10", "-"]


def test_every_table_format_holds_the_same_cells(study):
    assert from_markdown(study.render("markdown")).rows[1:] == [PNA, GCN]
    assert Page(study.render("html")).rows[1:] == [PNA, GCN]
    lines = [re.split(r"\s{2,}(?:\* )?", line) for line in str(study).splitlines()]
    assert PNA in lines and GCN in lines
    assert "Published for pna: the test score at the last epoch (Corso et al.)" in str(study)
    latex = study.render("latex")
    assert r"pna & 95,111 & 3 & \textbf{\boldmath 0.1900 $\pm$ 0.0100} & " in latex
    assert r"gcn & 103,077 & 3 & 0.4100 $\pm$ 0.0100 & " in latex


def test_csv_and_json_hold_the_unrounded_numbers(study):
    rows = json.loads(study.render("json"))["rows"]
    lines = from_csv(study.render("csv"))
    for row, in_json, in_csv in zip(study.rows, rows, lines, strict=True):
        for name in ("mean", "std", "params", "n"):
            assert in_json[name] == float(in_csv[name]) == getattr(row, name)
        assert in_json["interval"] == [float(in_csv["interval_low"]), float(in_csv["interval_high"])]
    assert rows[0]["published"] == {"mean": 0.188, "std": 0.004, "source": "Corso et al.", "rule": "last"}
    assert [line["published_rule"] for line in lines] == ["last", ""]


@pytest.mark.parametrize(
    ("unit", "text"),
    [
        (1e-5, "0.0000130 ± 0.0000014"),
        (1e-19, "1.300e-19 ± 1.414e-20"),
        (1e-200, "1.300e-200 ± 1.414e-201"),
        (1e200, "1.300e+200 ± 1.414e+199"),
    ],
)
def test_small_and_large_scores_keep_their_digits(unit, text):
    write_row("gcn", [1.2 * unit, 1.4 * unit])
    assert text in str(report())


@pytest.mark.parametrize("format", FORMATS)
def test_notes_are_repeated_in_every_format(format):
    write_row("gcn", [0.1], data_notes=["3 tours are unproven"], result={"notes": ("resumed elsewhere",)})
    text = report().render(format)
    assert "3 tours are unproven" in text and "resumed elsewhere" in text


@pytest.mark.parametrize("format", ["table", "json", "markdown", "latex", "html"])
def test_warnings_are_in_the_document_even_with_no_finished_run(format):
    write_unfinished(make_spec(), "out of luck")
    assert "failed: out of luck" in report(by="model.layers", baseline="gcn").render(format)


@pytest.mark.parametrize("width", [45, 60, 80, 90, 120])
def test_a_narrow_terminal_loses_no_number(study, width):
    write_row("a_long_file_name.py:WithALongClassName", [0.5, 0.6, 0.7], changes={"model.layers": 16})
    console = Console(file=io.StringIO(), width=width)
    console.print(table.renderable(report()))
    text = console.file.getvalue()
    assert all(cell in text for cell in PNA + GCN) and "…" not in text
    assert max(map(cell_len, text.splitlines())) <= width


def test_the_usual_table_fits_80_columns_in_one_block(study):
    console = Console(file=io.StringIO(), width=80)
    console.print(table.renderable(study))
    assert " ".join(GCN) in [" ".join(line.split()) for line in console.file.getvalue().splitlines()]


def test_names_stay_text_in_the_terminal_and_json(hostile):
    assert all(f"\n{row.label}  " in str(hostile) for row in hostile.rows)
    assert [row["model"] for row in json.loads(hostile.render("json"))["rows"]] == NAMES


@pytest.mark.parametrize("format", ["table", "csv", "markdown", "html"])
def test_control_characters_are_spelt_out(format):
    write_row("a\x1b[2J\nb", [0.1], dataset="c\x1b", data_notes=["d\x1b"])
    text = report().render(format)
    assert "\x1b" not in text and "\\x1b" in text and "\nb" not in text


def test_no_csv_cell_is_a_formula_and_numbers_stay_numbers(hostile):
    lines = from_csv(hostile.render("csv"))
    assert [line["model"] for line in lines] == [f"'{name}" if name[0] in "=-" else name for name in NAMES]
    assert lines[1]["model.args.kind"] == lines[1]["model"]
    assert float(lines[0]["interval_low"]) < 0


@pytest.mark.parametrize("format", ["markdown", "html"])
def test_names_stay_text_in_a_page(hostile, format):
    page = (from_markdown if format == "markdown" else Page)(hostile.render(format))
    assert [row[0] for row in page.rows[1 : len(NAMES) + 1]] == [row.label for row in hostile.rows]
    assert page.rows[len(NAMES) + 1][1:] == sorted(NAMES)
    assert {f"Note on the data: {name}" for name in NAMES} <= set(page.items)
    assert page.tags.count("script") == (format == "html")
    assert not {"a", "em", "code", "s", "c"} & set(page.tags)


@given(st.text("\\`*_[]()<>&#|~$:@!-+.1 w/;", min_size=1).map(str.strip).filter(bool))
@example("1. a")
@example("- a")
@example("&amp; \\| www.a.b :x:")
def test_any_text_survives_markdown(text):
    page = from_markdown("\n\n".join(markdown.blocks(Grid("t", ["h"], [[Cell(text)]], [text]))))
    assert (page.rows[1], page.items) == ([text], [text])


def test_the_page_has_its_charts_and_refers_to_nothing_outside(study):
    text = report(by="model.layers").render("html")
    page = Page(text)
    assert page.tags.count("svg") == 5
    assert all(value.startswith("#") for name, value in page.attributes if name.endswith(("href", "src")))
    assert "://" not in text
    assert text == report(by="model.layers").render("html")


@pytest.mark.skipif(not shutil.which("pdflatex"), reason="needs pdflatex, with booktabs")
@pytest.mark.parametrize("packages", ["booktabs", "booktabs,graphicx"])
def test_latex_compiles(hostile, packages):
    Path("tables.tex").write_text(hostile.render("latex"), encoding="ascii")
    preamble = rf"\documentclass{{article}}\usepackage{{{packages}}}"
    Path("paper.tex").write_text(preamble + r"\begin{document}\input{tables}\end{document}")
    done = subprocess.run(
        ["pdflatex", "-halt-on-error", "-interaction=nonstopmode", "paper"], capture_output=True
    )
    assert done.returncode == 0, done.stdout.decode(errors="replace")
    assert "Missing character" not in Path("paper.log").read_text(errors="replace")


def test_latex_escapes(hostile):
    text = hostile.render("latex")
    assert r"a\_b\&\textless{}c\textgreater{}" in text
    assert r"\textbackslash{}input\{x\} 5\% \#1" in text
    assert r"-\'{e}, $\lambda$, {[}U+4E2D{]}" in text


_CLICKS = """<script>
const orders = [1, 1, 8, 8, 0].map((column) => {
  document.querySelectorAll("thead button")[column].click();
  return [...document.querySelectorAll("tbody th")].map((name) => name.textContent).join(" ");
});
document.title = orders.join(", ");
</script>"""


@pytest.mark.skipif(not shutil.which("chromium"), reason="needs chromium")
def test_the_page_sorts_in_a_browser(study, tmp_path):
    write_row("mlp", [0.7], published=Published(0.706, "Dwivedi et al."), result={"params": 9_999})
    page = tmp_path / "page.html"
    page.write_text(report().render("html") + _CLICKS, encoding="utf-8")
    off = ["gpu", "quic", "background-networking", "component-update", "sync"]
    flags = ["--headless", "--no-first-run", f"--user-data-dir={tmp_path / 'profile'}"]
    flags += [f"--disable-{each}" for each in off]
    if hasattr(os, "geteuid") and os.geteuid() == 0:
        flags.append("--no-sandbox")
    shown = subprocess.run(
        ["chromium", *flags, "--dump-dom", page.as_uri()], capture_output=True, timeout=120
    )
    orders = "mlp pna gcn, gcn pna mlp, pna mlp gcn, mlp pna gcn, gcn mlp pna"
    assert f"<title>{orders}</title>" in shown.stdout.decode()


@pytest.mark.parametrize(
    ("other", "named"),
    [
        (machine(), None),
        (machine("a GPU"), "a GPU, 1 thread; a processor, 1 thread."),
        (machine(threads=4), "a processor, 1 thread; a processor, 4 threads."),
    ],
)
@pytest.mark.parametrize("model", ["gcn", "gin"], ids=["in a row", "between rows"])
def test_times_from_unequal_machines_are_noted(model, other, named):
    write_row("gcn", [1.0, 2.0])
    write_result(make_spec(model, 7), 3.0, environment=other)
    write_result(make_spec(dataset="cluster"), 3.0, environment=machine("alone in its table"))
    notes = Page(MarkdownIt().render(report().render("markdown"))).items
    found = [note.split(": ")[1] for note in notes if note.startswith("s/epoch is no fair comparison")]
    assert found == ([named] if named else [])
