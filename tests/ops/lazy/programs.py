"""Seeded random programs on edges, as Python text: arithmetic, views, writes, hooks, modes and reductions."""

import random

import torch
from torch.nn import functional
from torch.utils.checkpoint import checkpoint

from gnnkit import ops
from tests.ops.lazy.comparing import randn, random_graph

ROWS = [(), (1,), (3,), (16,), (20,), (35,), (4, 6), (2, 16), (3, 1), (2, 3, 4)]
UNARY = """-X; X.abs(); X.relu(); F.relu(X); X.sigmoid(); torch.tanh(X); X.tanh().exp(); X.square(); X ** 2
F.silu(X); F.leaky_relu(X, 0.2); F.elu(X); F.gelu(X); F.softplus(X); (X.abs() + 1).log(); (X * X + 1).sqrt()
2 * X; 1 - X; (X.abs() + 1).rsqrt(); 3 / (X.abs() + 1); X / 3; X.clamp(min=-0.5); X.clamp(-1, 0.5)
X.clamp(max=0.25); X.clone(); X.detach(); X.to(X.dtype); X.contiguous(); F.dropout(X, 0.3); X.sgn()
F.dropout(X, 0.3, training=False); X.sin(); X.pow(3); torch.where(X > 0.1, X, 0.5 * X); X.cumsum(0) / 9
X + torch.rand(X.shape, dtype=torch.float32); X if X.mean() > 0.01 else -X; Doubled.apply(X + 0)
checkpoint(torch.sin, X, use_reentrant=False); X + torch.ones_like(X); X[..., None]; X.unsqueeze(1)
X.reshape(len(X), -1); X.flatten(1) if X.dim() > 1 else X; X.view_as(X); X.flip(0); torch.as_tensor(X)"""
OF_ROWS = """X.sum(-1); X.sum(1, keepdim=True); X.mean(dim=-1, keepdim=True); X.mean(1); X[:, 0]; X[..., -1:]
X[..., ::2]; X.chunk(2, -1)[-1]; X.split(2, 1)[0]; X.unbind(1)[-1]; X.softmax(-1); X.transpose(1, -1)
X.repeat(1, 2, *[1] * (X.dim() - 2)); X[:, None].expand(-1, 2, *X.shape[1:]); X.amax(-1); X.norm(dim=-1)
torch.linalg.norm(X, dim=1, keepdim=True); F.normalize(X, dim=-1); F.softmax(X, 1); X.norm(1, -1)
F.layer_norm(X, X.shape[-1:], eps=0.01)"""
BINARY = """X + Y; X - Y; X * Y; X / (Y.abs() + 1); torch.maximum(X, Y); torch.min(X, Y); X * Y.type_as(X)
torch.add(X, Y, alpha=2); torch.where(Y > 0.1, X, Y); X.masked_fill((Y > 0.1).expand_as(X), 2.0)"""
MAPS = "F.linear(X, W, B); F.linear(X, W); X @ W.t(); ops.linear(X, W, B, relu=True, backend=g.backend)"
WRITES = """X.relu_(); X.mul_(0.5); X += 1; F.leaky_relu(X, 0.1, inplace=True); X[1] = 0; X.clamp_(max=1)
X.data.add_(0.5); X.detach().numpy()[0] = 2; X.view_as(X).neg_(); X[..., :1].zero_()"""
REDUCTIONS = """Z.index_add(0, I, X); Z.index_add_(0, I, X); (Z + 1).scatter_add_(0, S, X)
Z.scatter_reduce_(0, S, X, 'amax', include_self=False); Z.scatter_reduce(0, S, X, 'amin', include_self=False)
(Z + 0.25).scatter_reduce(0, S, X, 'amax'); (Z + 2).scatter_reduce_(0, S, X, 'mean', include_self=False)
(Z + 2).scatter_reduce(0, S, X, 'mean'); Z.scatter_reduce(0, S, X, 'sum')
ops.aggregate(g, None, ['sum', 'max'], at_edge=X.reshape(len(X), -1))
ops.aggregate(g, None, ['mean'], at_edge=X.reshape(len(X), -1))"""


class Doubled(torch.autograd.Function):
    @staticmethod
    def forward(ctx, x):
        return x.view_as(x)

    @staticmethod
    def backward(ctx, gradient):
        return 2 * gradient


NAMES = {"torch": torch, "F": functional, "ops": ops, "checkpoint": checkpoint, "Doubled": Doubled}


def _listed(text):
    return [each.strip() for each in text.replace("\n", ";").split(";")]


class Program:
    """Each line is tried in plain torch as it is written, to learn its shape."""

    def __init__(self, seed):
        self._random, self._seed = random.Random(seed), seed
        self.graph = random_graph(seed, self._random.randint(5, 12), self._random.randint(14, 80))
        self.inputs, self._lines, self._edges, self._nodes, self._outputs = [], [], [], [], []
        self._known = {**NAMES, "g": self.graph.__class__(**self._fields()), "inputs": self.inputs}
        self._run("shuffled = g.dst.flip(0).roll(3)")
        row = self._random.choice(ROWS)
        for _ in range(2):
            self._gather(self._new_nodes(row))
        steps = [self._unary] * 4 + [self._binary] * 5 + [self._linear] * 3 + [self._join, self._reduce] * 2
        steps += [self._of_rows] * 2 + [
            self._write,
            self._write_source,
            self._hook,
            self._no_grad,
            self._softmax,
        ]
        for _ in range(self._random.randint(3, 9)):
            self._random.choice(steps)()
        self._reduce(self._edges[-1])
        self._outputs += [self._recent()] if self._random.random() < 0.3 else []
        lines = [*self._lines, f"return {', '.join(self._outputs)},"]
        self.text = "def program(g, *inputs):\n" + "".join(f"    {line}\n" for line in lines)

    def _fields(self):
        g = self.graph
        return {"src": g.src, "in_ptr": g.in_ptr, "node_ptr": g.node_ptr, "backend": "torch"}

    @property
    def function(self):
        exec(self.text, names := dict(NAMES))
        return names["program"]

    def _run(self, line):
        exec(line, self._known)
        self._lines.append(line)

    def _assign(self, expression, pool):
        name = f"v{len(self._lines)}"
        self._run(f"{name} = {expression}")
        pool.append(name)
        return name

    def _input(self, *shape, scale=1.0):
        self.inputs.append(scale * randn(1000 * self._seed + len(self.inputs), *shape, 1)[..., 0])
        return f"inputs[{len(self.inputs) - 1}]"

    def _row(self, name):
        return tuple(self._known[name].shape[1:])

    def _recent(self):
        return self._random.choice(self._edges[-3:])

    def _from(self, text, **names):
        chosen = self._random.choice(_listed(text))
        return "".join(names.get(letter, letter) for letter in chosen)

    def _new_nodes(self, row):
        return self._assign(f"{self._input(self.graph.num_nodes, *row)} + 0", self._nodes)

    def _gather(self, nodes):
        ways = "ops.gather_src(g, X); ops.gather_dst(g, X); X[g.src]; X.index_select(0, g.dst); X[shuffled]"
        return self._assign(self._from(ways, X=nodes), self._edges)

    def _unary(self):
        self._assign(self._from(UNARY, X=self._recent()), self._edges)

    def _of_rows(self):
        if self._row(x := self._recent()):
            self._assign(self._from(OF_ROWS, X=x), self._edges)

    def _partner(self, x, row):
        alike = [each for each in self._edges if self._row(each) == row and each != x]
        kind = self._random.choice(["known"] * 2 * bool(alike) + ["nodes", "edges"])
        if kind == "known":
            return self._random.choice(alike)
        return (
            self._gather(self._new_nodes(row)) if kind == "nodes" else self._input(self.graph.num_edges, *row)
        )

    def _binary(self):
        row = self._row(x := self._recent())
        narrowed = tuple(size if self._random.random() < 0.7 else 1 for size in row)
        shared = self._random.random() < 0.25
        y = self._input(*narrowed[self._random.randint(0, 1) :]) if shared else self._partner(x, narrowed)
        self._assign(self._from(BINARY, X=x, Y=y), self._edges)

    def _join(self):
        if row := self._row(x := self._recent()):
            ways = "torch.cat([X, Y], -1); torch.cat((Y, X - Y), dim=1); torch.stack([X, Y], 1)"
            self._assign(self._from(ways, X=x, Y=self._partner(x, row)), self._edges)

    def _linear(self):
        if row := self._row(x := self._recent()):
            width = self._random.choice([1, 4, 17, 32])
            weight, bias = self._input(width, row[-1], scale=row[-1] ** -0.5), self._input(width)
            self._assign(self._from(MAPS, X=x, W=weight, B=bias), self._edges)

    def _softmax(self):
        self._assign(f"ops.edge_softmax(g, {self._recent()})", self._edges)

    def _write(self):
        """To a new tensor, which no gradient formula has saved. It has a reader, and sometimes a view."""
        x = self._assign(f"{self._recent()} + 0", self._edges)
        self._assign(self._from("X[..., None]; 2 * X; X.clone(); X.detach()", X=x), self._edges)
        self._run(self._from(WRITES, X=x))

    def _write_source(self):
        nodes = self._new_nodes(self._row(self._recent()))
        self._gather(nodes)
        self._run(self._from(WRITES, X=nodes))

    def _hook(self):
        x = self._assign(f"{self._recent()} + 0", self._edges)
        self._run(f"{x}.requires_grad and {x}.register_hook(lambda gradient: gradient * 3)")

    def _no_grad(self):
        name = f"v{len(self._lines)}"
        self._run(f"with torch.no_grad(): {name} = {self._recent()} * 2")
        self._edges.append(name)

    def _reduce(self, x=None):
        x, index = x or self._recent(), self._random.choice(["g.dst", "g.dst", "g.src", "shuffled"])
        zeros, spread = (
            f"{x}.new_zeros(g.num_nodes, *{x}.shape[1:])",
            f"{index}.view(-1, *[1] * ({x}.dim() - 1))",
        )
        ending = self._from(REDUCTIONS, X=x, I=index, Z=zeros, S=f"{spread}.expand_as({x})")
        self._outputs.append(self._assign(ending, self._nodes))
        if self._random.random() < 0.5:
            self._gather(self._outputs[-1])
