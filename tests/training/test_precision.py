"""TF32 and bf16 are used only when asked for. torch has their switches even where it has no GPU."""

from pathlib import Path

import pytest
import torch
from torch.nn import functional

from gnnkit.core.errors import InputError
from gnnkit.experiment.plan import plan_runs
from gnnkit.training.engines.eager import EagerEngine
from gnnkit.training.precision import check_precision, products_in, tf32
from gnnkit.training.runtime import exact_arithmetic
from tests.models.toys import built, toy


def tf32_allowed():
    return torch.backends.cuda.matmul.allow_tf32, torch.backends.cudnn.allow_tf32


@pytest.fixture
def matmul():
    """Its switches, which are put back afterwards."""
    with tf32(allowed=False):
        yield torch.backends.cuda.matmul


def test_a_run_turns_tf32_off_for_cudnn_too_and_gives_the_switches_back(matmul):
    matmul.allow_tf32 = torch.backends.cudnn.allow_tf32 = True
    assert tf32_allowed() == (True, True)
    with exact_arithmetic():
        assert tf32_allowed() == (False, False) and torch.are_deterministic_algorithms_enabled()
        with products_in("tf32"):
            assert tf32_allowed() == (True, True)
        assert tf32_allowed() == (False, False)
    assert tf32_allowed() == (True, True) and not torch.are_deterministic_algorithms_enabled()


@pytest.mark.skipif(
    not hasattr(torch.backends.cudnn, "conv"), reason="this torch has only the older switches"
)
def test_the_newer_switches_are_overruled_too(matmul):
    matmul.fp32_precision = "tf32"
    with exact_arithmetic():
        assert torch.backends.cuda.matmul.fp32_precision == torch.backends.cudnn.rnn.fp32_precision == "ieee"
    assert torch.backends.cuda.matmul.fp32_precision == "tf32"


def test_bf16_rounds_the_products_and_nothing_else():
    x, one = torch.tensor([[1 + 2**-10]]), torch.ones(1, 1)  # bf16 keeps 8 bits
    with products_in("bf16"):
        products = [functional.linear(x, one), x @ one, torch.einsum("ij,jk->ik", x, one)]
        others = [x * one, x.sum(), x.double() @ one.double()]
    assert [(each.item(), each.dtype) for each in products] == 3 * [(1.0, torch.float32)]
    assert [each.item() for each in others] == 3 * [x.item()]


def test_a_bf16_step_is_near_the_float32_one():
    def loss(precision):
        model = built("pna", toy(), {"train.backend": "torch"})
        engine = EagerEngine(model.network, model.task, model.spec.settings.optim, precision)
        return engine.step(next(model.train.epoch())).item()

    full, lower = loss("float32"), loss("bf16")
    assert lower != full and lower == pytest.approx(full, rel=0.02)


@pytest.mark.parametrize("precision", ["tf32", "bf16"])
def test_it_is_refused_where_it_has_no_effect(cli, command, monkeypatch, precision):
    result = cli(*command, "--cpu", "--set", f"train.precision={precision}")
    assert result.exit_code == 2 and "has no effect on the CPU" in " ".join(result.stderr.split())
    assert not list(Path().rglob("run.json"))
    monkeypatch.setattr(torch.cuda, "get_device_name", lambda device: "Tesla T4")
    monkeypatch.setattr(torch.cuda, "get_device_capability", lambda device: (7, 5))
    with pytest.raises(InputError, match="no effect on Tesla T4"):
        check_precision(precision, torch.device("cuda", 0))


def test_it_is_in_the_id_unless_it_is_float32(data):
    changes = [{}, *({"train.precision": each} for each in ("float32", "tf32", "bf16"))]
    unset, *ids = (plan_runs("gcn", data, settings=each)[0].config_id for each in changes)
    assert unset == ids[0] and len(set(ids)) == 3
