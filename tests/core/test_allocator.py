import gc
import subprocess
import sys

import pytest

from gnnkit.core.allocator import collector_paused

ONLY_ONCE = """
import gc
from gnnkit.core.allocator import import_torch_for_good

before = gc.get_freeze_count()
import_torch_for_good()
assert gc.isenabled() and gc.get_freeze_count() > before + 50_000
later = []
import_torch_for_good()
assert any(each is later for each in gc.get_objects())
"""


def test_the_collector_passes_over_torch_but_nothing_made_later():
    subprocess.run([sys.executable, "-c", ONLY_ONCE], check=True)


def test_the_collector_is_left_as_it_was_found_even_after_an_error():
    with pytest.raises(ZeroDivisionError), collector_paused():
        with collector_paused():
            pass
        assert not gc.isenabled()
        raise ZeroDivisionError
    assert gc.isenabled()
