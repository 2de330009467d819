"""A checkpoint is one safetensors file whose header says all that is needed to rebuild its model."""

import hashlib
import json
from collections.abc import Mapping
from pathlib import Path

import msgspec
import safetensors
import safetensors.torch
import torch
from torch import Tensor

from gnnkit.batching.statistics import Statistics
from gnnkit.core.errors import InputError
from gnnkit.core.files import decode_json, read_bytes, write_bytes
from gnnkit.core.runs import Epoch
from gnnkit.core.spec import RunSpec
from gnnkit.data.schema import Schema

FORMAT_VERSION = 3

Tensors = dict[str, Tensor]


class Position(msgspec.Struct):
    """How far training has come. `losses`, `seconds` and `auxiliary_sums` belong to the epoch under way."""

    history: list[Epoch] = []
    losses: list[float] = []
    seconds: float = 0.0
    notes: list[str] = []  # of each resume that may have cost the run its repeatability
    auxiliary_sums: dict[str, float] = {}


class Header(msgspec.Struct, frozen=True, kw_only=True):
    format_version: int = FORMAT_VERSION
    spec: RunSpec
    schema: Schema
    statistics: Statistics
    width: int | None
    position: Position | None = None  # in `last` only


def tensors_id(tensors: Mapping[str, Tensor]) -> str:
    digest = hashlib.sha256()
    for name, tensor in sorted(tensors.items()):
        digest.update(json.dumps([name, str(tensor.dtype), list(tensor.shape)]).encode())
        digest.update(tensor.detach().cpu().contiguous().reshape(-1).view(torch.uint8).numpy().data)
    return digest.hexdigest()


def snapshot(tensors: Mapping[str, Tensor]) -> Tensors:
    return {name: t.detach().to("cpu", copy=True).contiguous() for name, t in tensors.items()}


def _checksum(header: str, tensors: Tensors) -> str:
    return hashlib.sha256((header + tensors_id(tensors)).encode()).hexdigest()


def save_checkpoint(path: Path, header: Header, **groups: Mapping[str, Tensor]) -> None:
    """Each group's tensors are stored as `group/name`."""
    tensors = snapshot({f"{group}/{name}": t for group, each in groups.items() for name, t in each.items()})
    text = msgspec.json.encode(header).decode()
    write_bytes(path, safetensors.torch.save(tensors, {"gnnkit": text, "checksum": _checksum(text, tensors)}))


def load_checkpoint(path: Path) -> tuple[Header, dict[str, Tensors]]:
    content = read_bytes(path)
    try:
        tensors = safetensors.torch.load(content)
        with safetensors.safe_open(path, "pt") as file:
            metadata = file.metadata() or {}
    except (safetensors.SafetensorError, KeyError, RuntimeError, ValueError) as error:
        raise InputError(f"the checkpoint is truncated or damaged: {error}", path=path) from error
    if "gnnkit" not in metadata:
        raise InputError("not a gnnkit checkpoint: its header is missing", path=path)
    header = decode_json(metadata["gnnkit"], Header, path, format_version=FORMAT_VERSION)
    if _checksum(metadata["gnnkit"], tensors) != metadata.get("checksum"):
        raise InputError("the checkpoint was altered: its checksum differs", path=path)
    groups: dict[str, Tensors] = {"weights": {}, "best": {}, "optimiser": {}}
    for label, tensor in tensors.items():
        group, _, name = label.partition("/")
        groups.setdefault(group, {})[name] = tensor
    return header, groups
