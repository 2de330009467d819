"""The precision and the order of sums that a step asks of a GPU."""

import pytest
import torch
from torch.utils._python_dispatch import TorchDispatchMode

from gnnkit.ops import dispatch
from gnnkit.training.engines.eager import make_engine
from gnnkit.training.precision import products_in
from gnnkit.training.runtime import exact_arithmetic
from tests.gpu.setups import set_up
from tests.models.toys import NUMBERS, toy
from tests.training.test_repeatable import outcome


class Products(TorchDispatchMode):
    def __init__(self):
        super().__init__()
        self.kinds = set()

    def __torch_dispatch__(self, func, types, args=(), kwargs=None):
        if func.overloadpacket.__name__ in ("mm", "addmm", "bmm", "baddbmm", "mv", "addmv"):
            self.kinds.add((args[0].dtype, torch.backends.cuda.matmul.allow_tf32))
        return func(*args, **(kwargs or {}))


@pytest.fixture(params=["reference", "kernels"])
def launches(request, monkeypatch):
    """On the kernels' route, the launches that a step makes, of which none runs. Else None."""
    if request.param == "reference":
        return None
    launch, seen = pytest.importorskip("gnnkit.ops.triton.launch", exc_type=ModuleNotFoundError), []
    monkeypatch.setattr(launch.Kernel, "__call__", lambda self, *arguments: seen.append(self))
    monkeypatch.setattr(dispatch, "_TRITON_DEVICES", ("meta",))
    monkeypatch.setattr(dispatch, "why_no_triton", lambda device: None)
    return seen


@pytest.mark.parametrize(
    ("precision", "kind"),
    [("float32", (torch.float32, False)), ("tf32", (torch.float32, True)), ("bf16", (torch.bfloat16, False))],
)
@pytest.mark.parametrize("form", ["pna", "gcn", "gatedgcn", "gatedgcn-e", "graphsage", "gin"])
def test_every_product_off_the_cpu_has_the_chosen_precision(form, precision, kind, launches):
    run = set_up(form, toy(NUMBERS, "edge"), torch.device("meta"))
    batch = next(run.train.epoch())
    with exact_arithmetic(), Products() as products, products_in(precision):
        outputs = run.model.network(batch.graph).levels
        run.model.task.loss(outputs, batch.targets).backward()
    assert products.kinds == {kind} and launches != []
    assert outputs["edge"].dtype == torch.float32


@pytest.mark.parametrize(("form", "only_warns"), [("gps", False), ("gcn", True)])
def test_only_attention_makes_the_backward_strictly_repeatable(form, only_warns):
    def mode():
        return (
            torch.are_deterministic_algorithms_enabled(),
            torch.is_deterministic_algorithms_warn_only_enabled(),
        )

    run, seen = set_up(form, toy(), torch.device("cpu"), {"model.layers": 1, "train.backend": "torch"}), []
    next(run.model.network.parameters()).register_hook(lambda grad: seen.append(mode()))
    with exact_arithmetic():
        make_engine(run.model, run.train).step(next(run.train.epoch()))
        assert (seen, mode()) == ([(True, only_warns)], (True, True))


@pytest.mark.filterwarnings("error:.*defaults to a non-deterministic algorithm")
def test_attention_repeats_bit_for_bit(gpu, train):
    first, second = (train("gps", settings={"model.width": 32}, runs_dir=each) for each in "ab")
    assert outcome(first) == outcome(second)
