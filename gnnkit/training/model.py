"""A network with its task: new from a spec, or as a finished run left it."""

from collections.abc import Callable
from dataclasses import dataclass

import torch
from msgspec.structs import replace

from gnnkit.batching.statistics import Statistics
from gnnkit.core.calls import names_code
from gnnkit.core.errors import InputError
from gnnkit.core.progress import log
from gnnkit.core.runs import Fusion, RunFolder, Which
from gnnkit.core.seeds import derive_seed
from gnnkit.core.spec import RunSpec
from gnnkit.data.schema import Schema
from gnnkit.features.registry import with_traits
from gnnkit.models.build import Builder, count_parameters
from gnnkit.models.network import Network
from gnnkit.models.plugins.fusion import use_fusion
from gnnkit.nn.modules import use_backend
from gnnkit.plugins.finding import Plugins
from gnnkit.plugins.functions import UsersFunction
from gnnkit.recipes.model_classes import revision_of
from gnnkit.tasks.task import Task
from gnnkit.training.checkpoint import Header, load_checkpoint
from gnnkit.training.runtime import describe_environment


@dataclass(frozen=True)
class Model:
    header: Header
    network: Network
    task: Task
    new_network: Callable[[], Network]  # as the run's was before its first step

    @property
    def params(self) -> int:
        return count_parameters(self.network)

    @property
    def settings(self) -> dict[str, object]:
        return self.header.spec.settings.flat() | {"model.width": self.header.width}

    def twin(self, fusion: Fusion | None) -> "Model":
        """With the same weights, in a network that has seen no batch."""
        network = self.new_network()
        network.load_state_dict(self.network.state_dict())
        use_fusion(network, fusion)
        return Model(self.header, network, self.task, self.new_network)


def new_model(
    spec: RunSpec,
    schema: Schema,
    statistics: Statistics,
    device: torch.device,
    plugins: Plugins = (),
    width: int | None = None,
) -> Model:
    """Initial weights are drawn on the CPU, so they are the same on every device."""
    train = spec.settings.train
    named = [name for name in (train.loss, train.metric) if name and names_code(name)]
    functions = {name: UsersFunction.of_run(name, spec.settings.sources, plugins) for name in named}
    task = Task(schema, statistics, train, functions)
    seen = with_traits(schema, spec.settings.data.features)
    builder = Builder(spec.model, spec.settings.model, seen, statistics, task.outputs, plugins)
    builder.refuse_idle(spec.changes)
    width = width or builder.choose_width()

    def new_network() -> Network:
        with torch.random.fork_rng(devices=[]):
            torch.default_generator.manual_seed(derive_seed(spec.seed, "init", spec.fold))
            network = builder.build(width)
        use_backend(network, spec.settings.train.backend)
        return network.to(device)

    version = max(2 if spec.settings.data.standardise else 1, schema.format_version)
    header = Header(format_version=version, spec=spec, schema=schema, statistics=statistics, width=width)
    return Model(header, new_network(), task.to(device), new_network)


def on_reference(spec: RunSpec) -> RunSpec:
    """For scoring a run whose kernels were refused. Its ids are no longer the run's."""
    train = replace(spec.settings.train, backend="torch")
    return replace(spec, settings=replace(spec.settings, train=train))


def load_model(run: RunFolder, device: torch.device, which: Which = "best", plugins: Plugins = ()) -> Model:
    if not run.finished:
        raise InputError(f"the run is {run.why_unfinished()}", path=run.path)
    header, tensors = load_checkpoint(run.checkpoint_file(which))
    run.verify_checkpoint(which, run.result())
    trained = header.spec.model
    if trained.revision != (revision := revision_of(trained.network, trained.layer)):
        message = "%s was trained with revision %d of the equations of %s, and is now run with revision %d."
        log.warning(message, run.path, trained.revision, trained.name, revision)
    refused = device.type == "cuda" and run.result().engine.kernels_refused
    spec = on_reference(header.spec) if refused else header.spec
    model = new_model(spec, header.schema, header.statistics, device, plugins, header.width)
    model.network.load_state_dict(tensors["weights"])
    use_fusion(model.network.eval(), _proven_fusion(run, device))
    return model


def _proven_fusion(run: RunFolder, device: torch.device) -> Fusion | None:
    """The run's, on the hardware and versions where it was compared with plain torch."""
    if (fusion := run.result().engine.fusion) is None:
        return None
    then = run.info().environment
    return fusion if then == describe_environment(device, then.threads) else None


def schema_difference(trained: Schema, other: Schema, *roles: str) -> str | None:
    """The first field of these roles that a model of the one would misread in the other."""
    ours, theirs = (
        {
            f"{f.level} field {f.name!r}": (f.role, f.shape, f.vocabulary, f.columns)
            for f in schema.fields
            if f.role in roles
        }
        for schema in (trained, other)
    )
    for name in sorted(ours.keys() | theirs.keys()):
        if name not in ours or name not in theirs:
            return f"{name} is in only one of the two"
        if ours[name] != theirs[name]:
            return f"{name} has another shape, columns or vocabulary"
    return None
