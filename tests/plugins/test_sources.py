"""A plug-in's id follows its source, and the source that was hashed is the one that runs."""

import os
import sys
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from gnnkit import InputError
from gnnkit.models.plugins.layer import load_layer
from gnnkit.plugins.finding import find_plugin, installed_layers
from gnnkit.plugins.importing import import_plugin
from gnnkit.recipes.catalog import find_model, list_models
from tests.plugins.writing import layer, write


def value_of(name):
    return import_plugin(find_plugin(name)).value()


def test_the_same_file_by_any_path_is_the_same_model(tmp_path):
    layer(path="ideas/mine.py")
    Path("link").symlink_to("ideas")
    write("copy/mine.py", "")
    Path("copy/mine.py").write_bytes(Path("ideas/mine.py").read_bytes().replace(b"\n", b"\r\n"))
    places = [
        "ideas/mine.py",
        "./link/../ideas/mine.py",
        tmp_path / "link/mine.py",
        "ideas.mine",
        "copy/mine.py",
    ]
    (ref,) = {find_model(f"{place}:Mine").ref for place in places}
    assert ref.name == "mine.py:Mine"
    assert ref.source_id != find_model("ideas/mine.py:Other").source_id


@pytest.mark.parametrize(
    ("entry", "body", "helper"),
    [
        ("a/mine.py", "import helper; return helper.N", "a/helper.py"),
        ("a/mine.py", "from helper import N; return N", "helper.py"),
        ("a/mine.py", "from .helper import N; return N", "a/helper.py"),
        ("a/mine.py", "import tools.deep.helper; return tools.deep.helper.N", "a/tools/deep/helper.py"),
        ("a/mine.py", "import tools.helper as h; return h.N", "a/tools/helper.py"),
        ("a/mine.py", "from tools import N; return N", "a/tools/__init__.py"),
        ("a/mine.py", "import far; return far.N", "elsewhere/far.py"),
        ("a/my layer.v2.py", "import helper; return helper.N", "a/helper.py"),
        ("a/random.py", "import random, helper; random.seed; return helper.N", "a/helper.py"),
        ("package/inner/mine.py", "from .. import helper; return helper.N", "package/helper.py"),
        ("package/inner/mine.py", "from package.helper import N; return N", "package/helper.py"),
    ],
)
def test_an_edit_of_an_imported_module_changes_the_id_and_what_runs(entry, body, helper, monkeypatch):
    write("package/__init__.py", "")
    write("package/inner/__init__.py", "")
    write(entry, f"def value(): {body}")
    write(helper, "N = 1")
    if helper.startswith("elsewhere"):
        monkeypatch.syspath_prepend(Path("elsewhere").absolute())
    name = f"{entry}:X"
    before = find_plugin(name).source_id
    assert value_of(name) == 1
    # Python's own cache would miss an edit that keeps the size and the time.
    times = Path(helper).stat()
    write(helper, "N = 2")
    os.utime(helper, ns=(times.st_atime_ns, times.st_mtime_ns))
    assert find_plugin(name).source_id != before
    assert value_of(name) == 2


def test_a_folder_beside_the_file_comes_before_its_namesake_on_the_path(monkeypatch):
    write("a/mine.py", "def value(): import parts.helper as h; return h.N")
    write("a/parts/helper.py", "N = 1")
    write("elsewhere/parts/helper.py", "N = 2")
    monkeypatch.syspath_prepend(Path("elsewhere").absolute())
    assert value_of("a/mine.py:X") == 1


@given(st.lists(st.sets(st.integers(0, 4)), min_size=5, max_size=5))
def test_exactly_the_reachable_modules_are_hashed(imports):
    import networkx

    for index, others in enumerate(imports):
        write(f"m{index}.py", "".join(f"import m{other}\n" for other in others))
    reachable = networkx.descendants(networkx.DiGraph(dict(enumerate(imports))), 0) | {0}
    assert set(find_plugin("m0.py:X").sources) == {f"m{index}" for index in reachable}


def test_two_plug_ins_keep_their_own_helpers():
    for folder in "ab":
        write(f"{folder}/mine.py", "def value(): import utils; return utils.N")
        write(f"{folder}/utils.py", f"N = {folder!r}")
    assert [value_of(f"{folder}/mine.py:X") for folder in "aba"] == list("aba")


def test_a_found_plug_in_outlasts_an_edit():
    write("mine.py", "def value(): return 1")
    found = find_plugin("mine.py:X")
    write("mine.py", "def value(): return 2")
    assert import_plugin(found).value() == 1
    assert value_of("mine.py:X") == 2


def test_a_module_that_the_hash_cannot_follow_is_refused(monkeypatch):
    monkeypatch.setattr(sys, "path", list(sys.path))
    write("hidden/unhashed.py", "")
    write("mine.py", "import os, sys\nsys.path.append(os.path.abspath('hidden'))\nimport unhashed")
    with pytest.raises(InputError, match=r"mine\.py, line 3: .*an edit of it would go unnoticed"):
        load_layer(find_plugin("mine.py:Mine"))


def test_a_package_adds_a_layer_by_entry_point(monkeypatch, cli, small):
    layer(path="site-packages/lab_layers/__init__.py")
    write("site-packages/lab-1.dist-info/METADATA", "Metadata-Version: 2.1\nName: lab\nVersion: 1")
    write("site-packages/lab-1.dist-info/entry_points.txt", "[gnnkit.layers]\nlab_conv = lab_layers:Mine")
    monkeypatch.syspath_prepend(Path("site-packages").absolute())
    try:
        installed_layers.cache_clear(), list_models.cache_clear()
        assert "lab-conv" in cli("list", "models").stdout
        assert (
            cli("train", "--model=Lab_Conv", f"--dataset={small.path}", "--epochs=1", "--params=1k").exit_code
            == 0
        )
        before = find_model("lab-conv").source_id
        write("site-packages/lab_layers/other.py", "# installed again under the same version")
        assert find_model("lab-conv").source_id != before
    finally:
        installed_layers.cache_clear(), list_models.cache_clear()


@pytest.mark.parametrize("caught", ["ImportError", "Exception", "BaseException"])
def test_a_fall_back_cannot_swallow_the_refusal(monkeypatch, caught):
    monkeypatch.setattr(sys, "path", list(sys.path))
    write(f"hidden/fast_{caught}.py", "")
    lines = [
        "import os, sys",
        "sys.path.append(os.path.abspath('hidden'))",
        "try:",
        f"    import fast_{caught}",
    ]
    write("mine.py", "\n".join([*lines, f"except {caught}:", "    pass"]))
    with pytest.raises(InputError, match=r"mine\.py, line 4: .*an edit of it would go unnoticed"):
        load_layer(find_plugin("mine.py:Mine"))


def test_a_module_imported_by_a_computed_name_is_refused(monkeypatch):
    write("hidden/by_name.py", "")
    monkeypatch.syspath_prepend(Path("hidden").absolute())
    write("mine.py", "import importlib\nimportlib.import_module('by_' + 'name')")
    with pytest.raises(InputError, match=r"by_name is found only .* an import statement"):
        load_layer(find_plugin("mine.py:Mine"))


def test_a_star_brings_the_submodules_that_a_package_lists():
    write("parts/__init__.py", "__all__ = ['first']\n__all__ += ['second']")
    write("parts/first.py", "number = 1")
    write("parts/unlisted.py", "")
    write("mine.py", "from parts import *\ndef value(): return first.number + second.number")
    ids = set()
    for number in (10, 20):
        write("parts/second.py", f"number = {number}")
        assert value_of("mine.py:X") == 1 + number
        ids.add(find_plugin("mine.py:X").source_id)
    assert len(ids) == 2
    assert "parts.unlisted" not in find_plugin("mine.py:X").sources
