"""A model and its batches on a device, as a run would have them."""

from types import SimpleNamespace

from gnnkit.batching.parts import Parts
from gnnkit.experiment.plan import plan_runs
from gnnkit.recipes.catalog import find_model
from gnnkit.training.model import new_model
from tests.models.toys import FORMS, shaken

_UNCAPTURED_MODELS = (
    "gps",
    "grit",
    "diffpool",
    "spectral",
    "deepwalk",
    "lle",
    "sne",
    "graph-factorisation",
    "graphsage-unsupervised",
)
UNCAPTURED = [
    form
    for form, (name, _) in FORMS.items()
    if name in _UNCAPTURED_MODELS or form.endswith(("/lstm", "/encode-process-decode"))
]
CAPTURED = [form for form in FORMS if form not in UNCAPTURED]
CASES = [(form, level) for form in CAPTURED for level in find_model(FORMS[form][0]).levels]


def set_up(form, dataset, device, settings=None):
    name, own = FORMS.get(form, (form, {}))
    small = {"model.width": 40} | ({"train.batch_size": 4} if len(dataset) > 1 else {})
    small |= {"model.layers": 2} if form in CAPTURED else {}
    small |= {"model.most_steps": 3} if name == "fixed-point" else {}
    small = {key: value for key, value in small.items() if not find_model(name).fixes(key)}
    spec = plan_runs(name, dataset, settings=small | own | (settings or {}))[0]
    parts = Parts(dataset, spec, device)
    train, statistics = parts.for_training()
    model = new_model(spec, parts.schema, statistics, device)
    if device.type != "meta":
        shaken(model.network)
    return SimpleNamespace(model=model, train=train, val=parts.for_scoring("val"))
