import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from gnnkit.data.splits import Counts, stratified_folds, stratified_order, total_for_folds

CLASSES = st.lists(st.integers(0, 3), min_size=10, max_size=80).map(np.array)


def test_parts_follow_the_ratio_with_at_least_one_graph():
    assert Counts(10000, 2000, 2000).scaled(50) == Counts(50, 10, 10)
    assert Counts(10000, 1000, 1000).scaled(1) == Counts(1, 1, 1)
    assert Counts(45000, 5000, 10000).dividing(2000) == Counts(1500, 167, 333)
    assert [Counts(2, 1, 1).locate(at) for at in (1, 2, 3)] == [("train", 1), ("val", 0), ("test", 0)]


@given(CLASSES, st.integers(3, 10), st.integers(0, 99))
def test_folds_partition_the_graphs_and_share_each_class_evenly(classes, count, seed):
    folds = stratified_folds(classes, count, seed)
    everything = list(range(len(classes)))
    assert sorted(np.concatenate([fold.test for fold in folds])) == everything
    for fold in folds:
        assert sorted([*fold.train, *fold.val, *fold.test]) == everything
        for part in (fold.val, fold.test):
            assert (
                abs(np.bincount(classes[part], minlength=4) - np.bincount(classes, minlength=4) / count) < 1
            ).all()


@given(st.integers(8, 200), st.integers(3, 10))
def test_the_total_for_folds_leaves_the_training_size_asked_for(train, count):
    assert len(stratified_folds(np.zeros(total_for_folds(train, count)), count, 0)[0].train) == train


def test_a_prefix_of_a_stratified_order_keeps_the_shares():
    classes = np.repeat([0, 1, 2], [600, 300, 100])
    order = stratified_order(classes, 0, "test")
    assert sorted(order) == list(range(1000))
    assert np.bincount(classes[order[:50]]).tolist() == [30, 15, 5]
