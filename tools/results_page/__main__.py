"""python -m tools.results_page [ROOT]"""

import sys
from pathlib import Path

from gnnkit.core.errors import InputError
from gnnkit.core.files import write_bytes
from tools.results_page.goals import GOALS
from tools.results_page.lines import read_lines
from tools.results_page.page import PLOTS, page, readme
from tools.results_page.plots import draw, plots_of


def write(root: Path) -> None:
    lines, folder = read_lines(root / "results"), root / "docs" / PLOTS
    files = {folder / f"{plot.name}.svg": draw(plot) for goal in GOALS for plot in plots_of(goal, lines)}
    files[root / "docs" / "results.md"] = page(lines).encode()
    files[root / "README.md"] = readme(root / "README.md", lines).encode()
    for outdated in set(folder.glob("*.svg")) - files.keys():
        outdated.unlink()
    for path, content in files.items():
        write_bytes(path, content)


if __name__ == "__main__":
    try:
        write(Path(sys.argv[1]) if sys.argv[1:] else Path(__file__).parent.parent.parent)
    except InputError as error:
        sys.exit(f"error: {error}")
