import io
import os
import pickle
from pathlib import Path

import numpy as np
import pytest
import scipy.sparse
import torch
from hypothesis import given
from hypothesis import strategies as st

from gnnkit.core.errors import InputError
from gnnkit.files.pickles import load_pickle
from tests.data.builders import member_of


def saved(value, *, zipped):
    buffer = io.BytesIO()
    torch.save(value, buffer, _use_new_zipfile_serialization=zipped)
    return buffer.getvalue()


WRITERS = [pickle.dumps, lambda value: saved(value, zipped=False), lambda value: saved(value, zipped=True)]


@pytest.mark.parametrize("write", WRITERS)
def test_tensors_come_back_as_torch_holds_them(write):
    base = torch.arange(-12, 12).reshape(4, 6)
    kinds = (torch.int8, torch.int16, torch.int32, torch.float16, torch.float32, torch.float64, torch.bool)
    tensors = [base, base.T, base[1:, ::2], base[2, 3], base[:0], *(base.to(kind) for kind in kinds)]
    for found, tensor in zip(load_pickle(member_of(write(tensors), "a.pt")), tensors, strict=True):
        np.testing.assert_array_equal(found, tensor.numpy(), strict=True)


@pytest.mark.parametrize("protocol", [2, 3, 4, 5])
def test_numpy_and_scipy_data_come_back(protocol):
    dense = np.array([[0, 1.5, 0], [2, 0, 0]], dtype=">f4")
    value = [dense, np.asfortranarray(dense), np.int16(7), scipy.sparse.csr_matrix(dense.astype("f4"))]
    first, second, number, sparse = load_pickle(member_of(pickle.dumps(value, protocol)))
    assert first.tolist() == second.tolist() == sparse.dense().tolist() == dense.tolist() and number == 7


class MakesAFolder:
    def __reduce__(self):
        return os.mkdir, ("made-by-the-pickle",)


class InsideAStorage:
    def __reduce__(self):
        return torch.storage._load_from_bytes, (pickle.dumps(MakesAFolder()),)


@pytest.mark.parametrize("write", WRITERS)
@pytest.mark.parametrize("payload", [MakesAFolder(), InsideAStorage()])
def test_a_foreign_function_is_named_and_never_run(write, payload):
    with pytest.raises(InputError, match=r"a\.pt: the pickle names \w+\.mkdir"):
        load_pickle(member_of(write([payload]), "a.pt"))
    assert not Path("made-by-the-pickle").exists()


def test_arrays_of_objects_are_refused():
    with pytest.raises(InputError, match="not plain data"):
        load_pickle(member_of(pickle.dumps(np.array([None]))))


@given(st.sampled_from(WRITERS), st.floats(0, 0.99))
def test_a_cut_file_is_an_input_error(write, share):
    content = write({"x": torch.arange(50)})
    with pytest.raises(InputError, match=r"a\.pt"):
        load_pickle(member_of(content[: int(share * len(content))], "a.pt"))
