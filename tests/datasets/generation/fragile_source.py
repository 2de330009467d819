"""A costly source that misbehaves on request. Each attempt at a graph leaves a file in `log`."""

import os
import signal
import time
from pathlib import Path

import msgspec
import numpy as np

from gnnkit.core.errors import InputError
from gnnkit.core.seeds import stream
from gnnkit.data.records import GraphRecord
from gnnkit.data.schema import Field, Schema
from gnnkit.datasets.source import IndexedPlan, Remarks

VERSION = 1
OPTIONS = {"n"}


class Settings(msgspec.Struct):
    pass


class Fragile(IndexedPlan):
    costly = True

    def graph(self, index):
        print("a solver's chatter")
        Path("log", f"{index}.{os.getpid()}").touch()
        if Path(f"die-once-{index}").exists():
            Path(f"die-once-{index}").unlink()
            os.kill(os.getpid(), signal.SIGKILL)
        if Path(f"raise-{index}").exists():
            raise ZeroDivisionError("the solver broke")
        if Path(f"refuse-{index}").exists():
            raise InputError("too many cities", path="cities.tsp", line=4)
        while Path(f"hang-{index}").exists():
            time.sleep(0.05)
        return GraphRecord(index + 1, np.array([]), np.array([]), graph={"y": stream(0, "y", index).random()})

    def remarks(self, shards):
        return Remarks(
            notes=[f"{sum(shard.node_offsets[-1] for shard in shards)} nodes"], provenance={"by": "me"}
        )


def plan(request):
    return Fragile(Schema((Field("y", "graph", "target", "float32"),)), request.counts())
