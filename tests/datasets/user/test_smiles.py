import csv
import gzip
import io
import zipfile
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from rdkit import Chem
from rdkit.Chem.Scaffolds.MurckoScaffold import MurckoScaffoldSmiles

from gnnkit.core.errors import InputError
from gnnkit.data.cells import number_reader
from gnnkit.datasets.generation.generate import generate
from gnnkit.datasets.published import zinc
from gnnkit.datasets.user import molecules
from gnnkit.files.archives import Archive, Limits
from gnnkit.files.sheets import Sheet
from tests.datasets.user.samples import small_molecules

CLEAN = "name,smiles,y\nthé,CCO,-0.77\nb,c1ccccc1,1.5\nc,[Na+].[Cl-],\nd,C,1234.25\n"


def zipped(text):
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w") as archive:
        archive.writestr("__MACOSX/work/._molecules.csv", b"\0\5")
        archive.writestr("work/deep/molecules.csv", text)
        archive.writestr("work/notes.txt", "from the lab")
    return buffer.getvalue()


SAVED = {
    "semicolons and decimal commas": CLEAN.replace(",", ";")
    .replace("0.7", "0,7")
    .replace(".5", ",5")
    .replace(".25", ",25"),
    "quoted decimal commas": CLEAN.replace("-0.77", '"-0,77"')
    .replace("1.5", '"1,5"')
    .replace("1234.25", '"1234,25"'),
    "tabs": CLEAN.replace(",", "\t"),
    "byte-order mark": CLEAN.encode("utf-8-sig"),
    "utf-16": CLEAN.encode("utf-16"),
    "windows-1252": CLEAN.encode("cp1252"),
    "crlf": CLEAN.replace("\n", "\r\n"),
    "cr": CLEAN.replace("\n", "\r"),
    "title": 'SMILES of 2024,,\n"Exported, by the lab\n\n' + CLEAN,
    "sep line": "sep=,\n" + CLEAN,
    "blank rows": CLEAN.replace("\n", "\n\n,,\n  \n"),
    "spaces": CLEAN.replace(",", " ,\N{NO-BREAK SPACE} ").replace("\n", " \n"),
    "upper case": CLEAN.replace("name,smiles,y", "NAME,SMILES,Y"),
    "longer heading": CLEAN.replace("smiles", "Canonical SMILES"),
    "NA": CLEAN.replace(",\n", ",NA\n"),
    "minus sign": CLEAN.replace("-0.77", "\N{MINUS SIGN}7.7E-1"),
    "trailing delimiters": CLEAN.replace("\n", ",\n"),
    "cell of two lines": CLEAN.replace("\nb,", '\n"b,\nb",'),
    "gzip": gzip.compress(CLEAN.encode()),
    "zip": zipped(CLEAN),
}


@pytest.mark.parametrize("way", SAVED)
def test_files_as_people_save_them(from_smiles, way):
    dataset = from_smiles(SAVED[way])
    np.testing.assert_array_equal(dataset.read().graph["y"], np.float32([-0.77, 1.5, np.nan, 1234.25]))
    assert dataset.node_counts.tolist() == [3, 6, 2, 1]
    assert dataset.content_id == from_smiles(CLEAN).content_id


@pytest.mark.parametrize(
    ("row", "message"),
    [
        ("C1CC,2.5", "line 3, column 'smiles': 'C1CC' is not a valid SMILES"),
        ("C(C)(C)(C)(C)C,2.5", "line 3, column 'smiles'.*valence"),
        ("CC O,2.5", "line 3, column 'smiles'"),
        ("CCé,2.5", "line 3, column 'smiles'.*ASCII"),
        (",2.5", "line 3, column 'smiles': there is no SMILES"),
        ("CC,high", "line 3, column 'y': 'high' is not a number"),
        ("CC,>10", "line 3, column 'y': '>10' is not a number"),
        ("CC,1_0", "line 3, column 'y': '1_0' is not a number"),
        ("CC,-inf", "line 3, column 'y': '-inf' is not a finite number"),
        ("CC,1e309", "line 3, column 'y': '1e309' is not a finite number"),
        ('CC,"2,5"', "line 3, column 'y': '2,5' has a comma"),
        ('CC,"1,234.5"', "line 3, column 'y': '1,234.5' seems to have a thousands separator"),
        ("CC,2,5", "line 3: 3 cells, but the header has 2"),
        ("CC", "line 3: 1 cell, but the header has 2"),
    ],
)
def test_a_bad_row_is_an_error_or_is_skipped_and_listed(from_smiles, row, message):
    text = f"smiles,y\nCCO,0.5\n{row}\nCCN,1.5\nC,3.5\n"
    with pytest.raises(InputError, match=f"molecules.csv, {message}"):
        from_smiles(text)
    dataset = from_smiles(text, skip_invalid=True)
    kept = dataset.read().graph
    assert (kept["smiles"].tolist(), kept["y"].tolist()) == (["CCO", "CCN", "C"], [0.5, 1.5, 3.5])
    assert any(change.startswith("Skipped molecules.csv, line 3") for change in dataset.manifest.changes)


def test_every_skipped_row_is_listed(from_smiles, caplog):
    dataset = from_smiles("smiles,y\n" + "?,1.5\n" * 30 + "C,2.5\n", skip_invalid=True)
    listing = caplog.text + "".join(dataset.manifest.changes)
    assert all(f"line {line}," in listing for line in range(2, 32))


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ('smiles,y\nC,"1,234"\nCC,987\n', "line 2, column 'y': '1,234' could be 1.234 or 1234"),
        ("smiles;y;mass\nC;1,234;16.04\nCC;987;30.07\n", "'1,234' could be 1.234 or 1234"),
        ('smiles,y,sites\nC,"1,234","3,4"\nCC,987,2\n', "'1,234' could be 1.234 or 1234"),
        ('smiles,y\n"CC\nO",1.5\n', "line 2, column 'smiles'.*line break"),
        ("smiles;y\nC;1.234\nCC;987\n", "could be 1.234 or 1234.*decimal=point"),
        ('smiles,y,note\nC,1,"open\nCC,2,x\nCCC,3,"a,b"\n', "line 2: a quote is never closed"),
        ("smiles,y,Y\nC,1,2\n", "columns 2 and 3 are both named"),
        ("smiles a,smiles b,y\nC,C,1\n", "--set smiles_column"),
        ("CCO,1\nCC,2\n", "no header with a column 'smiles'"),
        ("smiles,why\nC,1\n", "line 1: there is no column 'y'"),
        ("smiles,y\nC,\nCC,NA\n", "the target has no values"),
        ("smiles,y\n", "no graph"),
        ("", "empty"),
        ("smiles,y\nC,1\n".encode("utf-16-le"), "not UTF-8"),
        ("smiles,y,split\nC,1.5,tset\n", "line 2, column 'split': 'tset' is not a part"),
        ("smiles,y\nC,0\nCC,1\nCCC,maybe\n", "line 4, column 'y': 'maybe' is not a number"),
    ],
)
def test_an_unclear_file_is_refused_with_the_cause(from_smiles, content, message):
    with pytest.raises(InputError, match=message):
        from_smiles(content)


def test_the_decimal_setting_settles_the_doubt(from_smiles):
    values = from_smiles('smiles,y\nC,"1,250"\nCC,987\n', decimal="comma").read().graph["y"]
    assert values.tolist() == [1.25, 987]


def test_a_row_that_mentions_smiles_is_not_the_header(from_smiles):
    dataset = from_smiles(",isomeric smiles,y,remark\n0,C,0.5,\n1,CC,1.5,smiles checked\n")
    assert dataset.read().graph["y"].tolist() == [0.5, 1.5]


def test_lines_that_quotes_join_into_one_row_are_reported(from_smiles):
    dataset = from_smiles('smiles\ty\tlab\nC\t0.5\tours\nCC\t1.5\t"\nCCC\t2.5\t"\n')
    assert len(dataset) == 2
    assert "Quotes join lines 3 to 4 of molecules.csv into one row." in dataset.manifest.changes


def test_limits(from_smiles):
    with pytest.raises(InputError, match=r"line 3: a graph has 6 nodes.*max_graph_nodes"):
        from_smiles(CLEAN, max_graph_nodes=5)
    with pytest.raises(InputError, match="max_unpacked_gb"):
        from_smiles(gzip.compress(b"smiles,y\n" + b"C,1\n" * 500_000), max_unpacked_gb=1e-3)


@pytest.mark.parametrize(
    ("cells", "settings", "classes", "values", "metric"),
    [
        ("1.0,0,,1", {}, ("0", "1"), [1, 0, -1, 1], "roc-auc"),
        ("1.00E+00,0.000e+00,+1,0", {}, ("0", "1"), [1, 0, 1, 0], "roc-auc"),
        ("-0.0,0.0,1.0,-0", {}, ("0", "1"), [0, 0, 1, 0], "roc-auc"),
        ("-1,1,1,NA", {}, ("-1", "1"), [0, 1, 1, -1], "roc-auc"),
        ("none,mild,Na,N/A", {}, ("Na", "mild", "none"), [2, 1, 0, -1], "accuracy"),
        ("2,0,1,1", {}, ("0", "1", "2"), [2, 0, 1, 1], "accuracy"),
        ("2,0,1,1", {"task": "regression"}, None, [2, 0, 1, 1], "rmse"),
        ("10,9,9,3", {}, None, [10, 9, 9, 3], "rmse"),
        ("10,9,9,3", {"task": "classification"}, ("3", "9", "10"), [2, 1, 1, 0], "accuracy"),
    ],
)
def test_kinds_of_target(from_smiles, cells, settings, classes, values, metric):
    dataset = from_smiles("smiles,y\n" + "".join(f"C,{cell}\n" for cell in cells.split(",")), **settings)
    assert dataset.schema.targets[0].vocabulary == (classes and (classes,))
    assert (dataset.read().graph["y"].tolist(), dataset.schema.metric) == (values, metric)
    assert f"read as {'the classes' if classes else 'numbers'}" in " ".join(dataset.manifest.changes)


def test_classes_that_look_alike_are_pointed_out(from_smiles):
    dataset = from_smiles("smiles,y\nC,Active\nN,active\nO,n\u00e9\nS,ne\u0301\n")
    assert dataset.read().graph["y"].tolist() == [0, 1, 2, 2]
    assert "'Active' and 'active' are two categories" in " ".join(dataset.manifest.changes)


def test_several_targets_with_gaps(from_smiles):
    text = "a,smiles,b,c\n1,C,,x\n,CC,2.5,y\n0,CCC,-1,x\n"
    np.testing.assert_array_equal(
        from_smiles(text, ["B", "a"]).read().graph["y"], [[np.nan, 1], [2.5, np.nan], [-1, 0]]
    )
    with pytest.raises(InputError, match="column 'c': it holds classes, and another target holds numbers"):
        from_smiles(text, ["b", "c"])


def names_of(dataset, level, row):
    (field,) = dataset.schema.at(level, "input")
    values = dataset.graph(0).fields(level)["x"][row]
    return [names[value] for names, value in zip(field.vocabulary, values, strict=True)]


def test_atoms_and_bonds_of_phenylalanine(from_smiles):
    dataset = from_smiles("smiles,y\n[NH3+][C@@H](Cc1ccccc1)C(=O)[O-],1.5\n")
    plain = ["none", "none", "0"]
    assert names_of(dataset, "node", 0) == ["N", "1", "1", "3", "sp3", "none", "no", "no", *plain]
    assert names_of(dataset, "node", 1) == ["C", "3", "0", "1", "sp3", "S", "no", "no", *plain]
    assert names_of(dataset, "node", 4) == ["C", "2", "0", "1", "sp2", "none", "yes", "yes", *plain]
    graph = dataset.graph(0)
    bonds = {
        pair: names_of(dataset, "edge", k) for k, pair in enumerate(zip(graph.src, graph.dst, strict=True))
    }
    assert len(bonds) == 24
    assert bonds[0, 1] == bonds[1, 0] == ["single", "no", "no", "none"]
    assert (bonds[4, 5], bonds[10, 9]) == (
        ["aromatic", "yes", "yes", "none"],
        ["double", "yes", "no", "none"],
    )


def test_an_atom_is_described_alike_however_the_molecule_is_written():
    molecule = Chem.MolFromSmiles("C[C@H](N)[C@@H](O)c1ccncc1")
    spellings = Chem.MolToRandomSmilesVect(molecule, 20, randomSeed=1)
    described = {
        str(sorted(molecules.describe(molecules.parse(each)).node["x"].tolist())) for each in spellings
    }
    assert len(described) == 1


def parts_of(dataset):
    smiles = dataset.read().graph["smiles"]
    return [smiles[dataset.split()[part]].tolist() for part in ("train", "val", "test")]


def test_a_given_split(from_smiles):
    text = "smiles,y,Split\nC,0.5,test\nCC,1.5,Train\nN,2.5,valid\nO,3.5,train\n"
    assert parts_of(from_smiles(text)) == [["CC", "O"], ["N"], ["C"]]
    assert parts_of(from_smiles(text, n=1)) == [["CC"], ["N"], ["C"]]
    with pytest.raises(InputError, match="--seed has no effect"):
        from_smiles(text, seed=3)


def test_a_random_split_follows_the_seed_and_n_keeps_earlier_graphs(from_smiles):
    first, again, other = (parts_of(from_smiles(small_molecules(), seed=seed)) for seed in (1, 1, 2))
    assert list(map(len, first)) == [24, 3, 3]
    assert first == again != other
    assert parts_of(from_smiles(small_molecules(), seed=1, n=8)) == [first[0][:8], first[1][:1], first[2][:1]]


def test_a_file_sorted_by_class_gives_both_classes_to_every_part(from_smiles):
    dataset = from_smiles("smiles,y\n" + "C,0\n" * 80 + "N,1\n" * 20, n=40)
    assert [(part.count("C"), part.count("N")) for part in parts_of(dataset)] == [(32, 8), (4, 1), (4, 1)]


def test_no_scaffold_is_in_two_parts(from_smiles):
    rings = [f"C1{'C' * size}C1" for size in range(1, 11)]
    rows = [f"{'C' * tail}{ring},{tail}.5\n" for k, ring in enumerate(rings) for tail in range(1 + k % 3)]
    parts = parts_of(from_smiles("smiles,y\n" + "".join(rows), split="scaffold"))
    scaffolds = [set(map(MurckoScaffoldSmiles, part)) for part in parts]
    assert sum(map(len, scaffolds)) == len(rings)
    assert list(map(len, parts)) == [15, 2, 2]


cell_texts = st.text(
    st.characters(codec="utf-8", exclude_categories=["Cc"], include_characters='\n\t,;"'), max_size=6
)


@given(
    st.lists(st.tuples(cell_texts, cell_texts), max_size=5),
    st.sampled_from(",;\t"),
    st.sampled_from(["utf-8", "utf-16"]),
)
def test_a_sheet_reads_what_the_csv_module_wrote(tmp_path, rows, delimiter, encoding):
    with (tmp_path / "any.csv").open("w", encoding=encoding, newline="") as file:
        csv.writer(file, delimiter=delimiter).writerows([("key", "other"), *rows])
    with Archive([tmp_path / "any.csv"], Limits()) as archive:
        read = [[cell.strip() for cell in row.cells] for row in Sheet(archive.members[0], "key").rows()]
    assert read == [[cell.strip() for cell in row] for row in rows if "".join(row).strip()]


@given(st.floats(allow_nan=False, allow_infinity=False, width=32), st.sampled_from(".,"))
def test_any_number_is_read_back(value, mark):
    assert number_reader(mark, optional=False)(repr(value).replace(".", mark)) == value


@given(st.text('CN1()=,;"\n .5-e\0é', max_size=30))
def test_any_text_gives_a_dataset_or_an_input_error(from_smiles, text):
    try:
        dataset = from_smiles("smiles,y\nCCO,0.5\n" + text, skip_invalid=True)
    except InputError as error:
        assert str(error).startswith("molecules.csv, line ")
    else:
        assert dataset.graph(0).graph["y"] == 0.5


def test_esol_has_its_published_size_and_mean(real_data):
    target = "measured log solubility in mols per litre"
    dataset = generate("smiles", source=real_data / "molecules/delaney-processed.csv", target=target)
    assert len(dataset) == 1128
    assert dataset.read().graph["y"].mean() == pytest.approx(-3.050, abs=5e-4)


def test_zinc_types_are_those_of_the_official_graphs(real_data):
    with zipfile.ZipFile(real_data / "zinc/ZINC12k.zip") as archive:
        (name,) = (each for each in archive.namelist() if each.endswith("node_labels.txt"))
        official = iter(archive.read(name).split())
    with gzip.open(real_data / "zinc/train.csv.gz", "rt") as file:
        for row in list(csv.DictReader(file))[:300]:
            types = molecules.describe_as_zinc(molecules.parse(row["smiles"])).node["x"]
            assert sorted(types) == sorted(zinc.ATOMS[int(next(official))] for _ in types)


def test_a_folder_with_two_sheets_is_refused_and_a_text_file_beside_one_is_named(caplog):
    Path("in").mkdir()
    for name in ("a.csv", "notes.txt", "b.tsv"):
        Path("in", name).write_text("smiles,y\nC,1.5\nCC,2.5\nCCC,3.5\n")
    with pytest.raises(InputError, match=r"both a.csv and b.tsv"):
        generate("smiles", source="in", target="y")
    Path("in/b.tsv").unlink()
    assert len(generate("smiles", source="in", target="y")) == 3
    assert "reading a.csv, and not notes.txt" in caplog.text


def test_a_split_under_another_heading_is_used():
    parts = ["Test", "Train", "Valid", "Train"]
    rows = "".join(f"{'C' * (k + 1)},test {k},{part},{k}.5\n" for k, part in enumerate(parts))
    Path("m.csv").write_text("smiles,name,Subset,y\n" + rows)
    dataset = generate("smiles", source="m.csv", target="y")
    assert [dataset.split()[part].tolist() for part in ("train", "val", "test")] == [[1, 3], [2], [0]]
    assert "The split is read from 'Subset'." in dataset.manifest.changes
