"""`generate` on a cluster, with a stand-in for the cluster."""

import pytest

import gnnkit
from gnnkit.executors import Resources
from gnnkit.executors.local import Local


class LosingOneJob:
    def map(self, work, tasks):
        yield tasks[0], "its node failed"
        yield from Local(Resources(jobs=1)).map(work, tasks[1:])


def test_a_lost_job_is_reported_and_the_rest_is_kept(caplog):
    request = {"n": 8, "settings": {"shard_size": 5}}
    with pytest.raises(gnnkit.GnnkitError, match="5 of 10 graphs were not made:\nits node failed"):
        gnnkit.generate("cluster", cluster=LosingOneJob(), **request)
    with caplog.at_level("INFO", "gnnkit"):
        spread = gnnkit.generate("cluster", cluster=Local(Resources(jobs=1)), **request)
    assert "5 of 10 graphs are already made" in caplog.text
    assert spread.content_id == gnnkit.generate("cluster", n=8, workers=1, data_dir="here").content_id


def test_wrong_usage(cli, tmp_path):
    (tmp_path / "own.toml").write_text('[probe]\nsource = "probe"')
    assert "read in order" in cli("generate", "probe", "--catalog=own.toml", "--on=slurm").stderr
    assert "give --workers" in cli("generate", "cluster", "--jobs=2").stderr
