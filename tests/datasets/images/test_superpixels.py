import gzip
import io
import math
import pickle
import struct
import sys
from pathlib import Path

import numpy as np
import pytest
import scipy.ndimage
import skimage.segmentation
from PIL import Image
from skimage.util import regular_grid

from gnnkit.core.errors import InputError
from gnnkit.datasets.generation.generate import generate
from gnnkit.datasets.images import slic
from gnnkit.datasets.images.slic import describe_segments, neighbour_edges, segment
from tests.data.builders import graphs_of, write_folder, write_zip


def smooth_image(seed, shape):
    noise = scipy.ndimage.gaussian_filter(np.random.default_rng(seed).random(shape), (1.5, 1.5, 0))
    return (noise - noise.min()) / np.ptp(noise)


def count_down(image, max_nodes, first_request, compactness):
    """The recipe as it is written: one SLIC call for every request."""
    pixels = np.empty((1, *image.shape[:2]))
    for request in range(first_request, 0, -1):
        size = pixels.size / pixels[regular_grid(pixels.shape, request)].size
        low, high = ((math.floor(factor * pixels.size / request) + 0.1) / size for factor in (0.5, 3))
        labels = skimage.segmentation.slic(
            image, request, compactness, min_size_factor=low, max_size_factor=high
        )
        if len(np.unique(labels)) <= max_nodes:
            break
    return labels - 1


@pytest.mark.parametrize("public_only", [False, True])
@pytest.mark.parametrize(
    ("shape", "recipe"),
    [((28, 28, 1), (75, 95, 0.25)), ((32, 32, 3), (150, 200, 10)), ((9, 40, 3), (12, 40, 10))],
)
def test_the_shortcut_gives_the_segments_of_the_plain_count_down(monkeypatch, shape, recipe, public_only):
    if public_only:
        monkeypatch.setattr(slic, "_merge_fragments", None)
    named = dict(zip(("max_nodes", "first_request", "compactness"), recipe, strict=True))
    for seed in range(3):
        image = smooth_image(seed, shape)
        np.testing.assert_array_equal(segment(image, **named), count_down(image, **named))


def test_a_segment_has_its_mean_colour_and_centre_of_mass():
    image = smooth_image(0, (10, 20, 3))
    labels = segment(image, max_nodes=9, first_request=12, compactness=10)
    for number, (colour, position) in enumerate(zip(*describe_segments(image, labels), strict=True)):
        np.testing.assert_allclose(colour, image[labels == number].mean(axis=0))
        np.testing.assert_allclose(20 * position, scipy.ndimage.center_of_mass(labels == number))


GRID = np.indices((6, 6)).reshape(2, -1).T / 8


@pytest.mark.parametrize(
    "points", [*(np.random.default_rng(0).random((size, 2)) for size in (1, 2, 9, 75)), GRID]
)
def test_each_node_sends_to_exactly_its_8_best_with_ties_by_index(points):
    nodes = range(len(points))
    others = [[j for j in nodes if j != i] for i in nodes]
    nearest = [sorted(math.dist(points[i], points[j]) for j in others[i])[:8] or [0] for i in nodes]
    scale = [sum(each) / len(each) + 1e-8 for each in nearest]

    def weight(i, j):
        return np.float32(
            sum(math.exp(-(math.dist(points[i], points[j]) ** 2) / scale[k] ** 2) for k in (i, j)) / 2
        )

    expected = [
        (i, j, weight(i, j)) for i in nodes for j in sorted(others[i], key=lambda j: -weight(i, j))[:8]
    ]
    assert list(zip(*neighbour_edges(points), strict=True)) == expected


def idx(values):
    header = bytes([0, 0, 8, values.ndim]) + struct.pack(f">{values.ndim}I", *values.shape)
    return header + values.astype(np.uint8).tobytes()


def flat_digits():
    """Images whose brightness is 20 times their label."""
    files = {}
    for part, labels in {"train": np.arange(12) % 10, "t10k": np.array([7, 3])}.items():
        files[f"{part}-labels-idx1-ubyte"] = idx(labels)
        files[f"{part}-images-idx3-ubyte.gz"] = gzip.compress(
            idx(20 * labels[:, None, None] * np.ones((28, 28)))
        )
    return files


def test_mnist_validates_on_its_first_images_and_labels_stay_with_their_images():
    dataset = generate("mnist", source=write_folder("digits", flat_digits()), workers=1)
    split, records = dataset.split(), graphs_of(dataset)
    assert (split.val.tolist(), split.train.tolist(), split.test.tolist()) == ([0], [*range(1, 12)], [12, 13])
    assert [int(record.graph["y"]) for record in records] == [*range(10), 0, 1, 7, 3]
    assert all(np.allclose(record.node["x"][:, 0] * 255, 20 * record.graph["y"]) for record in records)
    assert dataset.notes == ["These images are not MNIST's own 70,000."]
    parallel = generate("mnist", source="digits", workers=2, settings={"shard_size": 7}, data_dir="other")
    assert parallel.content_id == dataset.content_id


@pytest.mark.parametrize(
    ("name", "content", "cause"),
    [
        ("train-labels-idx1-ubyte", idx(np.zeros(11)), "11 labels for 12 images"),
        ("train-labels-idx1-ubyte", idx(np.full(12, 10)), "item 0 has label 10"),
        ("train-labels-idx1-ubyte", idx(np.zeros(12))[:-2], "cut short after 10 of its 12"),
        ("t10k-images-idx3-ubyte.gz", b"<html>", "not an IDX file"),
        ("t10k-images-idx3-ubyte.gz", bytes([0, 0, 8, 3]) + b"\xff" * 12, "max_unpacked_gb"),
    ],
)
def test_a_bad_mnist_file_is_named(name, content, cause):
    with pytest.raises(InputError, match=f"{name}: .*{cause}"):
        generate("mnist", source=write_folder("digits", {**flat_digits(), name: content}))


def test_both_versions_of_cifar10_give_the_same_graphs():
    planes = np.stack([np.moveaxis(smooth_image(seed, (32, 32, 3)), -1, 0) for seed in range(3)])
    pixels, labels = (
        (planes * np.array([255, 40, 0])[:, None, None]).astype(np.uint8).reshape(3, -1),
        [6, 9, 4],
    )
    binary, python = {}, {}
    for name, rows in {"data_batch_1": slice(2), "test_batch": slice(2, 3)}.items():
        binary[f"{name}.bin"] = np.column_stack([labels[rows], pixels[rows]]).astype(np.uint8).tobytes()
        python[name] = pickle.dumps({"data": pixels[rows], "labels": labels[rows]}, 2)
    dataset = generate("cifar10", source=write_zip("binary.zip", binary))
    assert dataset.content_id == generate("cifar10", source=write_zip("python.zip", python)).content_id
    red, green, blue = dataset.read().node["x"][:, :3].max(axis=0)
    assert (
        red > 0.5 > green > blue == 0 and dataset.read().graph["y"].tolist() == labels and not dataset.notes
    )


def test_real_mnist_is_within_1_percent_of_the_official_node_count(real_data):
    dataset = generate("mnist", source=real_data / "mnist", n=790, workers=1)
    assert dataset.node_counts.mean() == pytest.approx(70.57, rel=0.01) and dataset.node_counts.max() <= 75
    assert (dataset.edge_counts == 8 * dataset.node_counts).all() and not dataset.notes
    labels = dataset.read().graph["y"]
    assert labels[:5].tolist() == [5, 0, 4, 1, 9] and labels[dataset.split().test[:3]].tolist() == [7, 2, 1]


def test_the_real_cifar10_sample_is_within_1_percent_and_warns_of_its_missing_test_part(real_data):
    dataset = generate(
        "cifar10", source=real_data / "cifar10" / "cifar-10-binary-first2000.tar.gz", n=300, workers=1
    )
    assert dataset.node_counts.mean() == pytest.approx(117.63, rel=0.01) and dataset.node_counts.max() <= 150
    assert "split 1500/167/333" in dataset.notes[0]


def picture(mode, colour, size=(12, 8), kind="PNG"):
    buffer = io.BytesIO()
    Image.new(mode, size, colour).save(buffer, kind)
    return buffer.getvalue()


PICTURES = {
    "red/0.png": picture("RGB", "red"),
    "red/1.BMP": picture("RGB", "red", (300, 100), "BMP"),
    "white/0.png": picture("I;16", 65535),
    "white/1.png": picture("RGBA", (0, 0, 0, 0)),
    "white/2.png": picture("L", 255, (1, 1)),
}


def test_a_folder_of_any_kinds_of_image_becomes_graphs_by_class():
    dataset = generate("superpixel", source=write_folder("pictures", {**PICTURES, "notes.txt": ""}))
    assert dataset.schema.targets[0].vocabulary == (("red", "white"),)
    for record, label in zip(graphs_of(dataset), [0, 0, 1, 1, 1], strict=True):
        assert record.graph["y"] == label and (record.node["x"][:, :3] == [1, label, label]).all()
        assert record.node["x"][:, 3:].max() < 1
    passed_over, scaled, positive = dataset.manifest.changes
    assert "notes.txt" in passed_over and "Scaled 1 images" in scaled and "is 'white'" in positive
    nested = write_zip("pictures.zip", {f"top/{name}": content for name, content in PICTURES.items()})
    assert generate("superpixel", source=nested).content_id == dataset.content_id


@pytest.mark.skipif(sys.platform != "linux", reason="other systems refuse such names")
def test_a_class_whose_folder_is_not_named_in_utf8_is_kept():
    folder = write_folder("pictures\udce9", {**PICTURES, "caf\udce9/0.png": PICTURES["red/0.png"]})
    assert generate("superpixel", source=folder).schema.targets[0].vocabulary[0][0] == "caf\\xe9"


def test_folders_named_for_the_parts_fix_the_split():
    parts = ["train", "Test", "train", "valid", "train"]
    files = {f"{part}/{name}": content for part, (name, content) in zip(parts, PICTURES.items(), strict=True)}
    split = generate("superpixel", source=write_folder("pictures", files)).split()
    assert (split.test.tolist(), split.train.tolist(), split.val.tolist()) == ([0], [1, 2, 3], [4])


def test_a_bad_image_stops_the_import_or_is_listed():
    folder = write_folder("pictures", {**PICTURES, "red/bad.png": PICTURES["red/0.png"][:50]})
    with pytest.raises(InputError, match=r"bad\.png: .*--skip-invalid"):
        generate("superpixel", source=folder)
    dataset = generate("superpixel", source=folder, skip_invalid=True)
    assert len(dataset) == 5 and "bad.png" in dataset.manifest.changes[0]
    Path("pictures/red/bad.png").rename("pictures/loose.png")
    with pytest.raises(InputError, match=r"loose\.png: each image must be in a folder"):
        generate("superpixel", source=folder)


def pictures_in(*folders):
    return write_folder("pictures", {f"{folder}/0.png": PICTURES["red/0.png"] for folder in folders})


def test_folders_named_training_and_testing_fix_the_split_too():
    folder = pictures_in("testing/a", "testing/b", "training/a", "training/b", "validation/a")
    split = generate("superpixel", source=folder).split()
    assert (split.test.tolist(), split.train.tolist(), split.val.tolist()) == ([0, 1], [2, 3], [4])


@pytest.mark.parametrize(
    ("folders", "cause"),
    [
        (["cat/train", "cat/test", "dog/train"], "'test', 'train', which name parts"),
        (["train", "val", "test"], "which name parts"),
        (["seg_train/cat", "seg_train/dog", "seg_test/cat"], "both seg_test and seg_train"),
        (["cat/2019", "cat/2020", "dog/2019"], "both cat and dog"),
    ],
)
def test_folders_that_could_mean_other_classes_or_a_split_are_refused(folders, cause):
    with pytest.raises(InputError, match=f"pictures: .*{cause}"):
        generate("superpixel", source=pictures_in(*folders))


def test_real_mnist_with_one_label_changed_is_not_the_published_set(real_data):
    files = {path.name: path.read_bytes() for path in (real_data / "mnist").iterdir()}
    name = "t10k-labels-idx1-ubyte.gz"
    files[name] = gzip.decompress(files[name])[:-1] + b"\0"  # it was a 6
    dataset = generate("mnist", source=write_folder("digits", files), n=1, workers=1)
    assert dataset.notes == ["These labels are not MNIST's own."]
