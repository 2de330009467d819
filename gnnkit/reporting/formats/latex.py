"""booktabs tables in plain ASCII, to `\\input` into a paper under any engine and font encoding."""

import re
import unicodedata
from collections.abc import Iterable

from gnnkit.core.text import printable
from gnnkit.reporting.document import Report
from gnnkit.reporting.formats.grids import grids
from gnnkit.reporting.layout import Cell, Grid

_GREEK = (
    "alpha beta gamma delta epsilon zeta eta theta iota kappa lambda mu nu xi pi rho sigma tau upsilon "
    "phi chi psi omega"
)
_SYMBOLS = {
    **{each: f"\\{each}" for each in "&%$#_{}"},
    **{each: f"{{{each}}}" for each in "[]*"},  # at the start of a line, `\\` would take them as its own
    **{
        unicodedata.lookup(f"greek small letter {name.replace('lambda', 'lamda')}"): f"$\\{name}$"
        for name in _GREEK.split()
    },
    "\\": r"\textbackslash{}",
    "^": r"\textasciicircum{}",
    "~": r"\textasciitilde{}",
    "`": r"\`{}",
    '"': r"\texttt{\char34}",
    "<": r"\textless{}",
    ">": r"\textgreater{}",
    "|": r"\textbar{}",
    "±": r"$\pm$",
    "↑": r"$\uparrow$",
    "↓": r"$\downarrow$",
    "ß": r"\ss{}",
    "ø": r"\o{}",
}
_ACCENTS = dict(zip("\u0300\u0301\u0302\u0303\u0308\u030a\u030c\u0327", "`'^~\"rvc", strict=True))
_LIGATURE = re.compile(r"([-,'])(?=\1)")
_MINUS = re.compile(r"(?<!e)-(?=\d)")
_LONGEST_UNWRAPPED_NAME = 36


def render(report: Report) -> str:
    comments = [r"Needs \usepackage{booktabs}. With graphicx too, a wide table shrinks to fit."]
    comments += [f"warning: {each}" for each in report.warnings]
    return "\n\n".join(["\n".join(map(_comment, comments)), *map(_table, grids(report))]) + "\n"


def _comment(text: str) -> str:
    return f"% {printable(text).encode('ascii', 'backslashreplace').decode()}"


def _table(grid: Grid) -> str:
    wraps = max(len(line[0].text) for line in grid.lines) > _LONGEST_UNWRAPPED_NAME
    names = r"p{16em}" if wraps else "l"
    caption = _escape(f"{grid.title}. {grid.caption}".strip())
    head = [_line(map(_escape, each), wraps) for each in (grid.headings, grid.subheadings) if each]
    body = []
    for place, (name, *numbers) in enumerate(grid.lines):
        body += [r"\midrule"] * (place in (0, *grid.rules))
        body.append(_line([_escape(name.text), *map(_number, numbers)], wraps))
    lines = [
        *map(_comment, grid.details),
        r"\begin{table}[htbp]",
        r"\centering\small\setlength{\tabcolsep}{4pt}\renewcommand{\arraystretch}{1.15}",
        rf"\caption{{{caption}}}" + (r"\label{tab:results}" if grid.caption else "") + r"\smallskip",
        r"\providecommand{\resizebox}[3]{#3}",
        r"\resizebox{\ifdim\width>\linewidth\linewidth\else\width\fi}{!}{%",
        rf"\begin{{tabular}}{{{names}{('c' if grid.subheadings else 'r') * (len(grid.headings) - 1)}}}",
        r"\toprule",
        *head,
        *body,
        r"\bottomrule",
        r"\end{tabular}}",
        r"\par\smallskip\raggedright\footnotesize",
        *(rf"{_escape(note)}\par" for note in grid.notes),
        r"\end{table}",
    ]
    return "\n".join(lines)


def _line(texts: Iterable[str], wraps: bool) -> str:
    return (r"\raggedright " if wraps else "") + " & ".join(texts) + r" \\"


def _number(cell: Cell) -> str:
    text = _MINUS.sub("$-$", _escape(cell.text))
    text = rf"\textbf{{\boldmath {text}}}" if cell.bold else text
    return rf"\underline{{{text}}}" if cell.best else text


def _escape(text: str) -> str:
    return _LIGATURE.sub(r"\1{}", "".join(map(_character, unicodedata.normalize("NFC", printable(text)))))


def _character(character: str) -> str:
    if character in _SYMBOLS or character.isascii():
        return _SYMBOLS.get(character, character)
    letter, *marks = list(unicodedata.normalize("NFD", character))
    if letter.isascii() and letter.isalpha() and len(marks) == 1 and marks[0] in _ACCENTS:
        return f"\\{_ACCENTS[marks[0]]}{{{letter}}}"
    return f"{{[}}U+{ord(character):04X}{{]}}"  # pdfLaTeX stops at a character that it has no font for
