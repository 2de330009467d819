import csv
import re
import shlex
from pathlib import Path

import gnnkit

PAGE = Path(__file__).parents[3] / "docs" / "own-data.md"
STEP = re.compile(r"cat > (\S+) <<'END'\n(.*?)^END\n|([^\n]+)\n", re.DOTALL | re.MULTILINE)


def test_the_commands_of_the_page_run_as_written(cli):
    script = "".join(re.findall(r"```sh\n(.*?)```", PAGE.read_text(encoding="utf-8"), re.DOTALL))
    for name, content, command in STEP.findall(script):
        if name:
            Path(name).write_text(content)
        else:
            program, *arguments = shlex.split(command)
            result = cli(*arguments)
            assert (program, result.exit_code) == ("gnnkit", 0), result.stderr

    good, mistyped, unseen = csv.DictReader(Path("predictions.csv").read_text().splitlines())
    assert list(good) == ["name", "smiles", "prediction", "spread", "note"]
    assert -42 < float(good["prediction"]) < 157 and not good["note"]
    assert not mistyped["prediction"] and "not a valid SMILES" in mistyped["note"]
    assert unseen["prediction"] and "element 'Se'" in unseen["note"]
    assert gnnkit.load_dataset("boiling-again").content_id == gnnkit.load_dataset("boiling").content_id
