"""Reading other projects' pickles without running their code, and without torch.

Only the names in `_ALLOWED` can be called. Tensors come back as NumPy arrays.
"""

import collections
import io
import pickle
import zipfile
from collections.abc import Callable
from typing import IO, Any

import numpy as np

from gnnkit.core.errors import InputError
from gnnkit.files.archives import Member, refuse_web_page

_TORCH_MAGIC = 0x1950A86A20F9469CFC6C

_STORAGE_TYPES = {
    "BoolStorage": "?",
    "ByteStorage": "u1",
    "CharStorage": "i1",
    "ShortStorage": "<i2",
    "IntStorage": "<i4",
    "LongStorage": "<i8",
    "HalfStorage": "<f2",
    "FloatStorage": "<f4",
    "DoubleStorage": "<f8",
}


class AttributeDict(dict[str, Any]):
    """Stands in for the `DotDict` of the benchmark's generators."""


class SparseRows:
    """Stands in for SciPy's CSR matrix, whose own constructor trusts its indices."""

    _shape: tuple[int, int]
    data: np.ndarray
    indices: np.ndarray
    indptr: np.ndarray

    @property
    def shape(self) -> tuple[int, int]:
        return self._shape

    def dense(self) -> np.ndarray:
        rows = np.repeat(np.arange(self.shape[0]), np.diff(self.indptr))
        result = np.zeros(self.shape, self.data.dtype)
        np.add.at(result, (rows, self.indices), self.data)
        return result


def _tensor(
    storage: np.ndarray, offset: int, size: tuple[int, ...], stride: tuple[int, ...], *_: object
) -> np.ndarray:
    # NumPy checks that this view stays inside the storage.
    step = storage.itemsize
    return np.ndarray(size, storage.dtype, storage, offset * step, [each * step for each in stride])


def _plain_dtype(*arguments: Any) -> np.dtype:
    dtype = np.dtype(arguments[0])
    if dtype.kind not in "biufSU":
        raise pickle.UnpicklingError(f"it holds an array of {dtype} values, which is not plain data")
    return np.dtype(dtype, copy=True)


def _new(kind: type, *_: object) -> object:
    if kind not in (SparseRows, AttributeDict):
        raise pickle.UnpicklingError(f"it builds a {kind!r}, which is not plain data")
    return kind()


class _ArrayType:
    """Stands in for `numpy.ndarray`, which could be called to view bytes as pointers."""


_ALLOWED: dict[str, Any] = {
    "builtins.list": list,
    "builtins.dict": dict,
    "builtins.object": object,
    "collections.OrderedDict": collections.OrderedDict,
    "collections.defaultdict": collections.defaultdict,
    "copyreg._reconstructor": _new,
    "_codecs.encode": lambda text, encoding: text.encode("latin1"),
    "numpy.dtype": _plain_dtype,
    "numpy.ndarray": _ArrayType,
    "numpy.core.multiarray._reconstruct": lambda *_: np.empty(0),
    "numpy.core.multiarray.scalar": lambda dtype, data: np.frombuffer(_as_bytes(data), dtype)[0],
    "numpy.core.numeric._frombuffer": lambda data, dtype, shape, order: np.frombuffer(data, dtype).reshape(
        shape, order=order
    ),
    "scipy.sparse.csr.csr_matrix": SparseRows,
    "torch._utils._rebuild_tensor_v2": _tensor,
    "torch.storage._load_from_bytes": lambda content: _load(io.BytesIO(content)),
    "__main__.DotDict": AttributeDict,
    **{f"torch.{name}": code for name, code in _STORAGE_TYPES.items()},
}

_RENAMED = {
    "__builtin__": "builtins",
    "copy_reg": "copyreg",
    "numpy._core.multiarray": "numpy.core.multiarray",
    "numpy._core.numeric": "numpy.core.numeric",
    "scipy.sparse._csr": "scipy.sparse.csr",
}

# For torch's own unpickler, under the names of NumPy 1 and 2.
NUMPY_STAND_INS = {
    spelling: stand_in
    for name, stand_in in _ALLOWED.items()
    if name.startswith("numpy.")
    for spelling in (name, name.replace(".core.", "._core."))
}


def _as_bytes(data: bytes | str) -> bytes:
    return data.encode("latin1") if isinstance(data, str) else data


class _Unpickler(pickle.Unpickler):
    def __init__(
        self, stream: IO[bytes], storage: Callable[[str, str, int], np.ndarray] | None = None
    ) -> None:
        super().__init__(stream, encoding="latin1")
        self._storage = storage

    def find_class(self, module: str, name: str) -> Any:
        allowed = _ALLOWED.get(f"{_RENAMED.get(module, module)}.{name}")
        if allowed is None:
            raise InputError(f"the pickle names {module}.{name}, which gnnkit will not run")
        return allowed

    def persistent_load(self, identity: Any) -> np.ndarray:
        _, code, key, _, length, *view = identity
        if self._storage is None or any(view) or code not in _STORAGE_TYPES.values():
            raise pickle.UnpicklingError("it refers to a tensor that it does not hold")
        return self._storage(key, code, length)


def _load(stream: IO[bytes]) -> Any:
    """A plain pickle, or torch's older format: a magic number, four more pickles, then raw storages."""
    first = _Unpickler(stream).load()
    if not (isinstance(first, int) and first == _TORCH_MAGIC):
        return first
    _Unpickler(stream).load()  # the protocol's version
    _Unpickler(stream).load()  # the writer's type sizes
    storages: dict[str, np.ndarray] = {}
    result = _Unpickler(
        stream, lambda key, code, length: storages.setdefault(key, np.empty(length, code))
    ).load()
    for key in _Unpickler(stream).load():
        storage = storages.pop(key)
        stream.read(8)  # its length again
        storage[:] = np.frombuffer(stream.read(storage.nbytes), storage.dtype, len(storage))
    if storages:
        raise pickle.UnpicklingError("it refers to a tensor that it does not hold")
    return result


def _load_torch_zip(member: Member) -> Any:
    with zipfile.ZipFile(io.BytesIO(member.read())) as archive:
        member.limits.check_unpacked(sum(info.file_size for info in archive.infolist()), member)
        folder = archive.namelist()[0].partition("/")[0]
        storages: dict[str, np.ndarray] = {}

        def storage(key: str, code: str, length: int) -> np.ndarray:
            if key not in storages:
                storages[key] = np.frombuffer(archive.read(f"{folder}/data/{key}"), code, length)
            return storages[key]

        return _Unpickler(io.BytesIO(archive.read(f"{folder}/data.pkl")), storage).load()


def load_pickle(member: Member) -> Any:
    """The plain data in a pickle, or in a file that `torch.save` wrote."""
    with member.open() as stream:
        head = stream.read(64)
    refuse_web_page(head, member)
    with member.open() as stream:
        try:
            return _load_torch_zip(member) if head.startswith(b"PK") else _load(stream)
        except InputError as error:
            raise InputError(error.cause, path=str(member)) from error
        except Exception as error:  # a damaged pickle can raise anything
            raise InputError(f"not a readable pickle: {error}", path=str(member)) from error
