"""A dataset is hashed once for all the runs that use it."""

from pathlib import Path
from unittest import mock

import gnnkit
from gnnkit.data.dataset import Dataset
from gnnkit.experiment import own_data
from tests.molecules import molecules


def test_sweep_and_eval_hash_each_dataset_once():
    both = molecules(train=8), molecules("other", train=8, seed=1)
    study = 'datasets = ["molecules"]\nmodels = ["mlp"]\nseeds = [1, 2, 3]\nset."train.epochs" = 1'
    Path("study.toml").write_text(study)
    with mock.patch.object(Dataset, "verify", autospec=True, side_effect=Dataset.verify) as verify:
        assert [run.state for run in gnnkit.sweep("study.toml", jobs=1).runs] == ["trained"] * 3
    assert verify.call_count == 1
    with mock.patch.object(own_data, "graph_digests", wraps=own_data.graph_digests) as digests:
        assert len(gnnkit.evaluate("runs", dataset="other")) == 3
    assert digests.call_count == sum(len(each.shard_ranges) for each in both)
