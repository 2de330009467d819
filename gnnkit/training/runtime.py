"""Where a run executes, and the process-wide state that it borrows and gives back."""

import functools
import importlib.metadata
import os
import platform
import signal
import threading
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from types import FrameType
from typing import Any

import torch
import torch.utils.deterministic

from gnnkit.core.errors import InputError, Stopped
from gnnkit.core.progress import log
from gnnkit.core.runs import Environment
from gnnkit.core.spec import RunSpec
from gnnkit.core.version import __version__
from gnnkit.data.dataset import Dataset
from gnnkit.training.precision import tf32

# With fewer nodes and edges each, threads gain little on an idle machine and lose much on a busy one.
_ROWS_FOR_A_THREAD = 10_000


def choose_device(gpu: int | None = None, cpu: bool = False) -> torch.device:
    """The GPU asked for; else the first one, if it works and `cpu` is not set; else the CPU."""
    if gpu is not None and cpu:
        raise InputError("give --gpu or --cpu, not both")
    count = 0 if cpu else torch.cuda.device_count()
    if gpu is not None and not 0 <= gpu < count:
        found = f"GPUs 0 to {count - 1}" if count else "no GPU"
        raise InputError(f"--gpu {gpu}: torch {torch.__version__} finds {found}; use --cpu to run on the CPU")
    if not count:
        return torch.device("cpu")
    # cuBLAS reads this once, at its first product.
    os.environ.setdefault("CUBLAS_WORKSPACE_CONFIG", ":4096:8")
    device = torch.device("cuda", gpu or 0)
    fault = _why_unusable(device)
    if fault and gpu is not None:
        raise InputError(f"--gpu {gpu}: {fault}; use --cpu to run on the CPU")
    if fault:
        _warn_once(f"Using the CPU, since {fault}. Pass --cpu to choose that yourself.")
    return torch.device("cpu") if fault else device


def _why_unusable(device: torch.device) -> str | None:
    """torch also counts a GPU whose driver or chip is too old for it, and fails at the first operation."""
    try:
        torch.ones(2, device=device).sum().item()
    except RuntimeError as error:
        cause = str(error).strip().partition("\n")[0].rstrip(".")
        return f"torch {torch.__version__} cannot compute on GPU {device.index} ({cause})"
    return None


@functools.cache
def _warn_once(message: str) -> None:
    log.warning("%s", message)


def useful_threads(dataset: Dataset, spec: RunSpec) -> int:
    """As many of torch's threads as a batch can keep busy. Timing would make the bits a matter of chance."""
    share = min(spec.settings.train.batch_size / len(dataset), 1)
    rows = share * (dataset.manifest.nodes + dataset.manifest.edges)
    return max(min(int(rows // _ROWS_FOR_A_THREAD), torch.get_num_threads()), 1)


def describe_environment(device: torch.device, threads: int) -> Environment:
    libraries = {name: importlib.metadata.version(name) for name in ("torch", "numpy", "numba")}
    if device.type == "cuda":
        libraries["cuda"] = str(torch.version.cuda)
        with suppress(importlib.metadata.PackageNotFoundError):
            libraries["triton"] = importlib.metadata.version("triton")
    return Environment(
        device=device.type,
        hardware=torch.cuda.get_device_name(device) if device.type == "cuda" else _processor(),
        threads=threads,
        platform=f"{platform.system()} {platform.machine()}",
        versions={"gnnkit": __version__, "python": platform.python_version(), **libraries},
    )


def _processor() -> str:
    described = Path("/proc/cpuinfo")
    for line in described.read_text().splitlines() if described.exists() else ():
        if line.startswith("model name"):
            return line.partition(":")[2].strip()
    return platform.processor() or platform.machine()


@contextmanager
def repeatable(device: torch.device, threads: int) -> Iterator[None]:
    """Fix the thread count and the GPU's arithmetic, and leave the caller's random state as it was."""
    with ExitStack() as stack:
        stack.callback(torch.set_num_threads, torch.get_num_threads())
        torch.set_num_threads(threads)
        if on_gpu := device.type == "cuda":
            stack.enter_context(torch.cuda.device(device))  # kernels and captures go to the current one
            stack.enter_context(exact_arithmetic())
        with torch.random.fork_rng(devices=[device] if on_gpu else []), torch.enable_grad():
            yield


@contextmanager
def exact_arithmetic() -> Iterator[None]:
    """Full float32, and sums in a fixed order."""
    was_on, only_warned = (
        torch.are_deterministic_algorithms_enabled(),
        torch.is_deterministic_algorithms_warn_only_enabled(),
    )
    memory: Any = torch.utils.deterministic
    was_filled = memory.fill_uninitialized_memory
    # An operation with no repeatable version, as a plug-in may use, warns rather than ends the run.
    torch.use_deterministic_algorithms(True, warn_only=only_warned or not was_on)
    memory.fill_uninitialized_memory = False  # it would cost a launch for every new tensor
    try:
        with tf32(allowed=False):
            yield
    finally:
        memory.fill_uninitialized_memory = was_filled
        torch.use_deterministic_algorithms(was_on, warn_only=only_warned)


def seed_torch(seed: int, device: torch.device) -> None:
    """Cheaper than `torch.manual_seed`, which also visits every other kind of device."""
    torch.default_generator.manual_seed(seed)
    if device.type == "cuda":
        torch.cuda.default_generators[device.index].manual_seed(seed)


@dataclass
class StopRequest:
    signal_number: int | None = None


@contextmanager
def stopping_between_steps() -> Iterator[StopRequest]:
    """Note the first Ctrl-C or SIGTERM, so that the loop can save. A second one stops at once."""
    request = StopRequest()

    def note(signal_number: int, frame: FrameType | None) -> None:
        if request.signal_number is not None:
            raise Stopped(signal_number, "The run will resume from its last save.")
        request.signal_number = signal_number

    in_main = threading.current_thread() is threading.main_thread()
    before = {each: signal.signal(each, note) for each in (signal.SIGINT, signal.SIGTERM) if in_main}
    try:
        yield request
    finally:
        for each, handler in before.items():
            signal.signal(each, handler)
