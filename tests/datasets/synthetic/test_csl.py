import networkx as nx
import numpy as np

from gnnkit.datasets.generation.generate import generate
from tests.data.builders import as_networkx, graphs_of


def test_csl_is_fifteen_relabelled_copies_of_ten_circulants_in_five_even_folds():
    dataset = generate("csl")
    records, labels = graphs_of(dataset), dataset.read().graph["y"]
    circulants = [nx.circulant_graph(41, [1, skip]) for skip in (2, 3, 4, 5, 6, 9, 11, 12, 13, 16)]
    spectra = [np.linalg.eigvalsh(nx.to_numpy_array(graph)) for graph in circulants]
    for record in records:
        spectrum = np.linalg.eigvalsh(nx.to_numpy_array(as_networkx(record)))
        assert [label for label in range(10) if np.allclose(spectrum, spectra[label])] == [record.graph["y"]]
    assert len({record.src.tobytes() for record in records}) == 150 and set(dataset.edge_counts) == {164}
    assert dataset.folds == 5 and not dataset.schema.at("node")
    for split in map(dataset.split, range(5)):
        shares = [np.bincount(labels[part]).tolist() for part in (split.train, split.val, split.test)]
        assert shares == [[9] * 10, [3] * 10, [3] * 10]
