"""Small files of a user's own."""

from pathlib import Path

import numpy as np

NODES = """graph_id,node_id,mass,kind
b,p,1.5,Na
a,p,2.5,Cl
b,q,-0.25,Cl
a,q,4,Na
a,lonely,0.5,Na
c,only,7,Cl
"""
EDGES = "graph_id,src_id,dst_id,weight\na,q,p,0.5\nb,p,q,1.25\na,p,q,2\n"
GRAPHS = "graph_id,energy\na,1.5\nb,NA\nc,-3.25\n"


def write_tables(folder="tables", **texts):
    """With the three sample files, where `nodes`, `edges` or `graphs` is not given. None leaves one out."""
    folder = Path(folder)
    folder.mkdir(parents=True, exist_ok=True)
    for name, text in ({"nodes": NODES, "edges": EDGES, "graphs": GRAPHS} | texts).items():
        if text is not None:
            (folder / f"{name}.csv").write_text(text)
    return folder


def random_tables(folder, seed, graphs=12):
    """One-way edges and shuffled rows, with a column named for its level in each file."""
    rng = np.random.default_rng(seed)
    nodes, edges = [], []
    for graph in range(graphs):
        size = int(rng.integers(2, 6))
        nodes += [f"g{graph},n{k},{rng.normal():.2f},{'uvw'[k % 3]},{rng.normal():.2f}" for k in range(size)]
        pairs = [(a, b) for a in range(size) for b in range(a) if b == 0 or rng.random() < 0.5]
        edges += [f"g{graph},n{a},n{b},{rng.normal():.2f},{'yes' if a % 2 else 'no'}" for a, b in pairs]
    return write_tables(
        folder,
        nodes="\n".join(["graph_id,node_id,mass,kind,of_node", *rng.permutation(nodes)]),
        edges="\n".join(["graph_id,src_id,dst_id,weight,of_edge", *rng.permutation(edges)]),
        graphs="\n".join(["graph_id,of_graph", *(f"g{k},{rng.normal():.2f}" for k in range(graphs))]),
    )


def small_molecules():
    """Thirty of C, N and O, with a target far from 0 that grows with their size."""
    smiles = ["C" * length + end for length in range(1, 7) for end in ("", "O", "N", "=O", "c1ccccc1")]
    return "smiles,y\n" + "".join(f"{each},{1000 + 2.5 * len(each)}\n" for each in smiles)


def sdf_record(smiles, name="", /, **items):
    from rdkit import Chem

    molecule = Chem.MolFromSmiles(smiles) or Chem.MolFromSmiles(smiles, sanitize=False)
    molecule.SetProp("_Name", name)
    data = "".join(f">  <{key}>  (1)\n{value}\n\n" for key, value in items.items())
    return f"{Chem.MolToMolBlock(molecule)}{data}$$$$\n"
