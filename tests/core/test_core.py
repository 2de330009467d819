import pickle
from typing import Literal

import pytest
from hypothesis import given
from hypothesis import strategies as st

from gnnkit.core.errors import InputError
from gnnkit.core.files import read_toml, replacing
from gnnkit.core.ids import id_of
from gnnkit.core.seeds import derive_seed
from gnnkit.core.settings import convert, format_setting, parse_assignments, parse_value
from gnnkit.core.spec import OptimSettings, Published


def test_streams_that_plain_lists_confuse_differ():
    keys = [(1, "a", 2), (1, "a", 2, 0), (1, "a"), (2, "a", 1), (1, "b", 2), (1, "a", 20)]
    assert len({derive_seed(*key) for key in keys}) == len(keys)


def test_an_id_ignores_the_order_of_keys_and_nothing_else():
    assert id_of({"a": 1, "b": (2, 3)}) == id_of({"b": [2, 3], "a": 1}) != id_of({"a": 1, "b": [3, 2]})


def test_a_setting_at_its_default_stays_out_of_an_id_however_it_came():
    usual = OptimSettings()
    copies = usual, pickle.loads(pickle.dumps(usual)), OptimSettings(lr=float("0.001"), betas=(0.9, 0.999))
    assert {id_of([each]) for each in copies} == {id_of([{}])}
    assert id_of(OptimSettings(lr=0.01)) == id_of({"lr": 0.01})


@pytest.mark.parametrize(
    ("text", "value"),
    [
        ("5e-4", 5e-4),
        (".5", 0.5),
        ("True", True),
        ("[1, 2]", [1, 2]),
        ("2020-01-01", "2020-01-01"),
        ("1#2", "1#2"),
    ],
)
def test_values_are_read_as_a_user_means_them(text, value):
    assert parse_assignments([f"key = {text}"]) == {"key": value}


@given(st.lists(st.floats(allow_nan=False, allow_infinity=False)))
def test_a_printed_list_reads_back(values):
    assert convert("key", parse_value(format_setting(values)), list[float]) == values


@pytest.mark.parametrize(
    ("value", "kind"), [(1.5, int), (True, int), ("yes", bool), ("c", Literal["a", "b"])]
)
def test_no_value_is_retyped_in_silence(value, kind):
    with pytest.raises(InputError, match="setting key cannot be"):
        convert("key", value, kind)


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_toml_as_windows_saves_it(tmp_path, encoding):
    (tmp_path / "a.toml").write_bytes('name = "é"\r\n'.encode(encoding))
    assert read_toml(tmp_path / "a.toml") == {"name": "é"}


def test_a_failed_write_keeps_the_old_file(tmp_path):
    path = tmp_path / "file"
    path.write_text("old")
    with pytest.raises(KeyboardInterrupt), replacing(path) as temporary:
        temporary.write_text("ne")
        raise KeyboardInterrupt
    assert [each.read_text() for each in tmp_path.iterdir()] == ["old"]


@pytest.mark.parametrize("text", ["nan", "-inf", "[1, inf]", "1,nan", "9" * 400])
def test_a_number_that_no_float_holds_is_refused_wherever_it_stands(text):
    with pytest.raises(InputError, match="setting key must be finite"):
        convert("key", parse_value(text), list[float])


@pytest.mark.parametrize(
    ("mean", "std", "text"),
    [
        (0.387, 0.01, "0.387 ± 0.010"),
        (85.59, 0.011, "85.590 ± 0.011"),
        (50.519, 0.0, "50.519 ± 0.000"),
        (-2.97, None, "-2.97"),
        (80.0, None, "80"),
    ],
)
def test_a_published_score_keeps_its_decimals(mean, std, text):
    assert Published(mean, "a paper", std).text() == text
