"""Keeps what finished runs say of their study true, since a report reads only them."""

from collections.abc import Sequence

from msgspec.structs import replace

from gnnkit.core.files import write_json
from gnnkit.core.runs import RunFolder
from gnnkit.core.spec import RunSpec
from gnnkit.experiment.scheduler import Outcome


def update_descriptions(outcomes: Sequence[Outcome]) -> None:
    """A label may have been edited, or a search may have gone on and kept its winner. No id covers these."""
    for outcome in outcomes:
        folder = RunFolder(outcome.path)
        if outcome.state == "failed" or not folder.finished:
            continue
        result = folder.result()
        if (spec := _described(result.spec, outcome.spec)) != result.spec:
            if folder.info_file.exists():
                write_json(folder.info_file, replace(folder.info(), spec=spec))
            write_json(folder.result_file, replace(result, spec=spec))


def _described(stored: RunSpec, planned: RunSpec) -> RunSpec:
    """Trials that were made stay counted, even if the study now asks for fewer."""
    then, now = stored.search, planned.search
    went_on = then and now and now.is_drawn and now.trials > then.trials
    return replace(stored, label=planned.label, search=now if went_on else then)
