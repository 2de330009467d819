"""What a new user with a GPU types first, and what happens where torch counts a GPU that it cannot use."""

import json
import re
import subprocess
import sys
from pathlib import Path

import pytest
import torch

from benchmarks.molecules import molecules
from gnnkit.training import runtime

README = Path(__file__).parents[2] / "README.md"
TOO_OLD = "CUDA error: no kernel image is available for execution on the device"


def test_the_readmes_line_trains_on_the_captured_engine(gpu):
    line = re.search(r"^gnnkit (train --model pna [^#]*)#.* (--gpu 0)", README.read_text(), re.MULTILINE)
    molecules(1000, "data")
    words = [sys.executable, "-m", "gnnkit", *" ".join(line.groups()).split(), "--epochs", "5", "--json"]
    done = subprocess.run(words, capture_output=True, text=True, check=False)
    assert done.returncode == 0, done.stderr
    assert "warning" not in done.stderr.lower()
    folder = Path(json.loads(done.stdout)["runs"][0]["path"])
    result, history = (json.loads((folder / f"{name}.json").read_text()) for name in ("result", "history"))
    assert (result["environment"]["device"], result["engine"]["name"]) == ("cuda", "captured")
    assert history[-1]["train_loss"] < history[0]["train_loss"] / 2


@pytest.fixture
def unusable_gpu(monkeypatch):
    ones = torch.ones

    def failing_on_cuda(*shape, device=None, **options):
        if device is not None and torch.device(device).type == "cuda":
            raise RuntimeError(f"{TOO_OLD}\nCUDA kernel errors might be asynchronously reported")
        return ones(*shape, device=device, **options)

    monkeypatch.setattr(torch.cuda, "device_count", lambda: 1)
    monkeypatch.setattr(torch, "ones", failing_on_cuda)
    runtime._warn_once.cache_clear()


def test_a_gpu_that_cannot_compute_gives_way_to_the_cpu(cli, command, unusable_gpu):
    result = cli(*command, "--seeds", "1,2", "--json")
    assert result.exit_code == 0
    assert " ".join(result.stderr.split()).count(TOO_OLD) == 1
    for run in json.loads(result.stdout)["runs"]:
        assert json.loads(Path(run["path"], "result.json").read_text())["environment"]["device"] == "cpu"


def test_a_gpu_that_cannot_compute_is_refused_where_it_was_asked_for(cli, command, unusable_gpu):
    result = cli(*command, "--gpu", "0")
    assert result.exit_code == 2
    assert TOO_OLD in " ".join(result.stderr.split())
    assert not Path("runs").exists()
