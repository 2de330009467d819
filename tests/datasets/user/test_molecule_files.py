import gzip
import io
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from rdkit import Chem, RDConfig
from rdkit.Chem import AllChem

from gnnkit.core.errors import InputError
from gnnkit.datasets.generation.generate import generate
from tests.datasets.user.samples import sdf_record

ROWS = [("C/C=C\\Cl", "thé", "-0.5"), ("C[C@H](N)C(=O)O", "", "1.25"), ("[Cl-].[Na+]", "salt", "7")]
CSV = "smiles,y\n" + "".join(f"{smiles},{y}\n" for smiles, _, y in ROWS)
SMI = "smiles name y\n" + "".join(f"{smiles} {name or 'b'} {y}\n" for smiles, name, y in ROWS)
SDF = "".join(sdf_record(smiles, name, y=y) for smiles, name, y in ROWS)


def written_by_rdkit(*, v3000=False, in_space=False):
    text = io.StringIO()
    with Chem.SDWriter(text) as writer:
        writer.SetForceV3000(v3000)
        for smiles, _, y in ROWS:
            molecule = Chem.MolFromSmiles(smiles)
            if in_space:
                molecule = Chem.AddHs(molecule)
                AllChem.EmbedMolecule(molecule, randomSeed=1)
            molecule.SetProp("y", y)
            writer.write(molecule)
    return text.getvalue()


SAVED = {
    "spaces.smi": SMI,
    "tabs.smi": SMI.replace(" ", "\t").replace("salt", "table salt"),
    "aligned.smi": SMI.replace(" ", "    ").replace("salt", '"table salt"').replace("\n", " \r\n"),
    "commas.smi": SMI.replace(" ", ","),
    "title.smi": "All our SMILES\n\n"
    + SMI.replace("smiles name y", "SMILES Name Y").replace("\nC[", "\n\nC["),
    "comments.smi": "# made from SMILES\n# " + SMI + "# the end\n",
    "name first.smi": "id smiles y\n" + "".join(f"m {smiles} {y}\n" for smiles, _, y in ROWS),
    "utf-16.smi": SMI.encode("utf-16"),
    "clean.sdf": SDF,
    "other name.txt": SDF,
    "windows.sdf": SDF.replace("\n", "\r\n").encode("cp1252"),
    "utf-16.SDF": SDF.encode("utf-16"),
    "packed.sdf.gz": gzip.compress(SDF.encode()),
    "title.sdf": "Batch 7\n\n" + SDF,
    "blank lines.sdf": SDF.replace("$$$$\n", "$$$$\n\n") + "\n\n",
    "no blank lines.sdf": SDF.replace("$$$$\n\n", "$$$$\n").replace("\n\n$$$$", "\n$$$$"),
    "no last mark.sdf": SDF.removesuffix("$$$$\n"),
    "letter case.sdf": SDF.replace("<y>", "<Y>", 1),
    "decimal commas.sdf": SDF.replace("\n-0.5\n", "\n-0,5\n").replace("\n1.25\n", "\n1,25\n"),
    "v3000.sdf": written_by_rdkit(v3000=True),
    "3d with hydrogens.sdf": written_by_rdkit(in_space=True),
}


@pytest.mark.parametrize("name", SAVED)
def test_each_saved_form_is_the_dataset_of_the_csv(from_smiles, name):
    assert from_smiles(SAVED[name], name=name).content_id == from_smiles(CSV).content_id


@pytest.mark.parametrize("separator", [" ", "\t", ",", ";"])
@pytest.mark.parametrize("ending", ["smi", "txt"])
def test_a_file_without_a_header(from_smiles, separator, ending):
    text = SMI.partition("\n")[2].replace(" ", separator)
    if ending == "txt" and separator in ",;":
        with pytest.raises(InputError, match="no header with a column 'smiles'"):
            from_smiles(text, name="bare.txt")
        return
    graphs = from_smiles(text, "column 3", f"bare.{ending}").read().graph
    assert (graphs["smiles"].tolist(), graphs["y"].tolist()) == ([row[0] for row in ROWS], [-0.5, 1.25, 7])


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("a.smi", "smiles name y\nCCO ethyl alcohol 1.5\n", "line 2: 4 cells, but the header has 3.*quotes"),
        ("a.smi", "smiles y\nC 1.5\nC1CC 2.5\n", "line 3, column 'smiles': 'C1CC' is not a valid SMILES"),
        ("a.smi", "CCO 1.5\n", "there is no column 'y'"),
        ("a.smi", "\n", "the file is empty"),
        ("a.sdf", CSV, "it holds no SDF record"),
        ("a.sdf", SDF.replace("$$$$\n", "", 1), "line 1: the record 'thé' runs into the next"),
        ("a.sdf", SDF[: SDF.rindex("M  END")], r"line \d\d: the record has no line 'M  END'"),
        ("a.sdf", SDF.replace(" Cl ", " Xy ", 1), "line 1: the record 'thé' is not a valid molecule"),
        ("a.sdf", SDF + sdf_record("CN(C)(C)C", "n", y=1), "the record 'n' is not a valid molecule.*valence"),
        ("a.sdf", sdf_record("C", y=1.5, Y=2.5) + SDF, "line 1: the record has two data items of one name"),
        ("a.sdf", SDF.replace("\n1.25\n", "\n>10\n"), "column 'y': '>10' is not a number"),
        ("a.sdf", sdf_record("", y=1.5, smiles="C") + SDF, "has no atoms.*smiles_column"),
    ],
)
def test_a_bad_file_is_named_with_its_place(from_smiles, name, content, message):
    with pytest.raises(InputError, match=f"{name}.*{message}"):
        from_smiles(content, name=name)


def test_a_data_item_may_hold_the_smiles(from_smiles):
    text = "".join(sdf_record("", SMILES=smiles, y=y) for smiles, _, y in ROWS)
    assert from_smiles(text, name="a.sdf", smiles_column="smiles").content_id == from_smiles(CSV).content_id


@settings(max_examples=10)
@given(
    st.lists(st.none() | st.floats(-9, 9, width=32), min_size=3, max_size=3), st.text("ab >é\t", max_size=5)
)
def test_each_record_keeps_its_own_value(from_smiles, values, remark):
    values = [0.5, *values]
    items = [{"remark": remark} | ({} if value is None else {"y": value}) for value in values]
    dataset = from_smiles("".join(sdf_record("C" * k, remark, **each) for k, each in enumerate(items, 1)))
    assert dataset.node_counts.tolist() == [1, 2, 3, 4]
    np.testing.assert_array_equal(dataset.read().graph["y"], np.array(values, float))


def test_a_real_sdf_is_read_as_rdkit_reads_it():
    path = Path(RDConfig.RDDataDir, "NCI/first_200.props.sdf")
    if not path.exists():
        pytest.skip("this RDKit has no sample data")
    theirs = [each for each in Chem.SDMolSupplier(str(path)) if each]
    ours = generate("smiles", source=path, target="AMW", skip_invalid=True)
    assert ours.node_counts.tolist() == [each.GetNumAtoms() for each in theirs]
    np.testing.assert_allclose(ours.read().graph["y"], [each.GetDoubleProp("AMW") for each in theirs], 1e-6)


def test_what_is_not_stored_is_named(from_smiles):
    rows = ["[CH3:1]O", "C[C@H](N)O |&1:1|", "Cl[Pt@SP1](Cl)(N)N", "[Ti+4]", "*C"]
    dataset = from_smiles("smiles\tlab\ty\n" + "".join(f"{each}\tours\t0.5\n" for each in rows))
    said = " ".join(dataset.manifest.changes)
    for part in (
        "atom-map numbers in 1",
        "CXSMILES",
        "metal centres",
        "'charge 4', 'element *'",
        "used: 'lab'",
    ):
        assert part in said


def test_further_columns_as_inputs(from_smiles):
    text = "smiles,T,Solvent,lab,y,split\nC,300.5,oil,7,0.5,train\nC,,water,9,1.5,val\nC,2,,7,2.5,test\n"
    dataset = from_smiles(text, inputs=["t", "solvent"], categories=["lab"])
    numbers, categories = dataset.schema.at("graph", "input")
    assert (numbers.columns, categories.vocabulary) == (("t",), (("", "oil", "water"), ("7", "9")))
    np.testing.assert_array_equal(dataset.read().graph["x"], [[300.5], [np.nan], [2]])
    assert dataset.read().graph["categories"].tolist() == [[1, 0], [2, 1], [0, 0]]
    for name, held in (("y", "a target"), ("split", "the split"), ("smiles", "the molecules")):
        with pytest.raises(InputError, match=f"it holds {held}, so it cannot be an input"):
            from_smiles(text, inputs=[name])
