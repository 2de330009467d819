"""Plug-ins written for a test."""

from pathlib import Path
from textwrap import dedent, indent

TEMPLATE = """\
import numpy as np
import torch
from torch import nn
from gnnkit import Layer, ops

class Mine(Layer):
    def __init__(self, ctx{arguments}):
        super().__init__()
        self.linear = nn.Linear(ctx.d_in, ctx.d_out)
        {setup}

    def forward(self, g, h, e):
{forward}
"""
SETUP_LINE, DEF_LINE, FORWARD_LINE = 10, 12, 13

SOUND = "return self.linear(h + ops.propagate(g, h)), e"
QUICK = {"model.layers": 2, "model.width": 8, "train.epochs": 1}


def write(path, text):
    Path(path).parent.mkdir(parents=True, exist_ok=True)
    Path(path).write_text(dedent(text))


def layer(forward=SOUND, *, setup="pass", arguments="", path="mine.py"):
    write(
        path,
        TEMPLATE.format(forward=indent(dedent(forward).strip(), " " * 8), setup=setup, arguments=arguments),
    )
    return f"{path}:Mine"


def flags(settings):
    return [f"--set={key}={value}" for key, value in settings.items()]
