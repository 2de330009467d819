"""`gnnkit.load_model` and `gnnkit.load_batches`: a finished run's module, and graphs as it takes them."""

from collections.abc import Iterator
from typing import cast

from torch import nn

from gnnkit.batching.batch import Batch
from gnnkit.batching.parts import Parts
from gnnkit.core.folders import PathLike
from gnnkit.core.names import choose
from gnnkit.core.runs import Which, one_run
from gnnkit.data.records import PARTS, Part
from gnnkit.experiment.evaluate import named_code
from gnnkit.experiment.own_data import own_dataset
from gnnkit.models.plugins.fusion import use_fusion
from gnnkit.models.plugins.model import UsersNetwork
from gnnkit.plugins.naming import Names
from gnnkit.training import model as stored
from gnnkit.training.runtime import choose_device


def load_model(
    run: PathLike, *, checkpoint: str = "best", model: Names = None, gpu: int | None = None
) -> nn.Module:
    """The run's network, or its own `Model`, in eval mode. It is on the CPU unless `gpu` is given.

    `model` names the run's plug-ins again. A run that `train` has just returned needs none.
    """
    network = _load(run, checkpoint, model, gpu).network
    use_fusion(network, None)  # the caller may look inside it in ways that no comparison has tried
    return network.model if isinstance(network, UsersNetwork) else network


def load_batches(
    run: PathLike,
    *,
    split: str = "test",
    model: Names = None,
    gpu: int | None = None,
    data_dir: PathLike | None = None,
) -> Iterator[Batch]:
    """A split in order, with the run's derived features and scaled inputs. Each has `graph` and `targets`."""
    part, folder = cast(Part, choose(split, PARTS, "split")), one_run(run)
    header, plugins = (
        _load(run, "best", model, gpu).header,
        named_code([run], [folder], model).plugins_of(folder),
    )
    dataset = own_dataset(header.spec.dataset, folder, data_dir)
    dataset.verify_once()
    parts = Parts(dataset, header.spec, choose_device(gpu, gpu is None), header.statistics, plugins)
    return parts.for_scoring(part).epoch()


def _load(run: PathLike, checkpoint: str, model: Names, gpu: int | None) -> stored.Model:
    which, folder = cast(Which, choose(checkpoint, ("best", "last"), "checkpoint")), one_run(run)
    plugins = named_code([run], [folder], model).plugins_of(folder)
    return stored.load_model(folder, choose_device(gpu, gpu is None), which, plugins)
