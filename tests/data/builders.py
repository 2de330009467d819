"""Small datasets, archives and servers for the tests of the data layer."""

import http.server
import itertools
import sys
import threading
import types
import zipfile
from contextlib import contextmanager
from pathlib import Path
from unittest import mock

import msgspec
import networkx as nx
import numpy as np

from gnnkit.data.records import GraphRecord
from gnnkit.data.schema import LEVELS, Field, Schema, numbered
from gnnkit.data.splits import Counts
from gnnkit.datasets.generation.generate import generate
from gnnkit.datasets.source import Remarks, StreamedPlan
from gnnkit.files.archives import Archive, Limits

EVERY_KIND = Schema(
    (
        Field("x", "node", "input", "int64", (2,), (("a", "b", "c"), ("d", "e"))),
        Field("x", "edge", "input", "float32", (1,)),
        Field("y", "edge", "target", "int8", vocabulary=numbered(2)),
        Field("y", "graph", "target", "float32", (2,), columns=("first", "second")),
        Field("tour", "graph", "extra", "int32", row_per_node=True),
        Field("number", "graph", "extra", "int64"),
        Field("proven", "graph", "extra", "bool"),
        Field("name/of.it", "graph", "extra", "str"),
        Field("id", "node", "extra", "str"),
    ),
    metric="mae",
)


def random_record(rng, number=0):
    """A graph of EVERY_KIND, with unsorted edges. Some have one node, or no edge."""
    size = int(rng.integers(1, 7))
    dst, src = np.divmod(rng.permutation(size * size)[: rng.integers(0, size * size + 1)], size)
    return GraphRecord(
        size,
        src,
        dst,
        {"x": rng.integers(0, [3, 2], (size, 2)), "id": np.array([f"é{'n' * k}" for k in range(size)])},
        {"x": rng.random((len(src), 1), np.float32), "y": rng.integers(-1, 2, len(src))},
        {
            "y": np.array([rng.random(), np.nan if number % 3 else -1], np.float32),
            "tour": rng.permutation(size),
            "number": np.array(number * 10**9 - 5),
            "proven": np.array(number % 2 == 0),
            "name/of.it": np.array("[bold]=1" * (number % 3), dtype=object),
        },
    )


def random_records(count, seed=0):
    rng = np.random.default_rng(seed)
    return [random_record(rng, number) for number in range(count)]


def plain(record):
    """A record as builtins, its edges in (dst, src) order: what two equal graphs have equal."""
    order = sorted(range(len(record.src)), key=lambda edge: (record.dst[edge], record.src[edge]))
    fields = {
        f"{level}.{name}": repr(np.asarray(values)[order if level == "edge" else ...].tolist())
        for level in LEVELS
        for name, values in record.fields(level).items()
    }
    return record.num_nodes, [(int(record.src[edge]), int(record.dst[edge])) for edge in order], fields


def graphs_of(dataset):
    return [dataset.graph(index) for index in range(len(dataset))]


def as_networkx(record):
    graph = nx.empty_graph(record.num_nodes)
    graph.add_edges_from(zip(record.src.tolist(), record.dst.tolist(), strict=True))
    return graph


def stored(
    records, schema=EVERY_KIND, splits=None, *, name="made", entry="sbm", shard_size=4, notes=(), **options
):
    """The records as a dataset, by way of a source that yields them."""

    class Given(StreamedPlan):
        def graphs(self):
            return iter(records)

        def splits(self):
            return splits or [Counts(8, 1, 1).dividing(len(records)).split()]

        def remarks(self, shards):
            return Remarks(notes=notes)

    Given.schema = schema
    nothing = msgspec.defstruct("Settings", [])
    source = types.SimpleNamespace(VERSION=1, OPTIONS=(), Settings=nothing, plan=lambda request: Given())
    with mock.patch.object(sys.modules[generate.__module__], "find_source", lambda name: source):
        return generate(entry, alias=name, settings={"shard_size": shard_size}, **options)


def write_zip(path, members):
    with zipfile.ZipFile(path, "w", zipfile.ZIP_DEFLATED) as archive:
        for name, content in members.items():
            archive.writestr(name, content)
    return Path(path)


def write_folder(path, members):
    for name, content in members.items():
        (Path(path) / name).parent.mkdir(parents=True, exist_ok=True)
        (Path(path) / name).write_bytes(content.encode() if isinstance(content, str) else content)
    return Path(path)


def member_of(content, name="file"):
    return Archive([write_folder(".", {name: content}) / name], Limits()).members[0]


@contextmanager
def mirror(monkeypatch, *answers):
    """A loopback server as GNNKIT_MIRROR. It gives the answers in turn, then the last one for ever.

    An answer is a body, a status, or a body with the length that it claims. Yields the paths asked for.
    """
    asked, turns = [], itertools.chain(answers, itertools.repeat(answers[-1]))

    class Handler(http.server.BaseHTTPRequestHandler):
        def do_GET(self):
            asked.append(self.path)
            answer = next(turns)
            if isinstance(answer, int):
                self.send_error(answer)
                return
            body, length = answer if isinstance(answer, tuple) else (answer, len(answer))
            self.send_response(200)
            self.send_header("Content-Length", str(length))
            self.end_headers()
            self.wfile.write(body)

        def log_message(self, *arguments):
            pass

    with http.server.HTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        monkeypatch.setenv("GNNKIT_MIRROR", f"http://127.0.0.1:{server.server_port}/files")
        monkeypatch.setenv("no_proxy", "127.0.0.1")
        monkeypatch.setattr("gnnkit.files.downloads.PAUSES", (0, 0))
        try:
            yield asked
        finally:
            server.shutdown()
