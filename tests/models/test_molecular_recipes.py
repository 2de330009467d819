"""The published parameter counts on OGB, Peptides, ZINC and AQSOL."""

import pytest

from tests.models.test_recipes import parameters, resolved

HIV, FUNC, STRUCT = "ogbg-molhiv", "peptides-func", "peptides-struct"
# What we have beyond the published count. A label has two logits here, and one there.
OF_OGB = 301 + 300  # and OGB's chirality has since got a fifth row
UNUSED_BOND_TABLES = -13


@pytest.mark.parametrize(
    ("model", "entry", "recipe", "published", "more"),
    [
        ("gcn-e", HIV, None, 527_701, OF_OGB),
        ("gcn-e", HIV, "virtual-node", 1_978_801, OF_OGB),
        ("gine", HIV, None, 1_885_206, OF_OGB),
        ("gine", HIV, "virtual-node", 3_336_306, OF_OGB),
        ("gcn", FUNC, "toenshoff", 485_741, 10 * 236 + UNUSED_BOND_TABLES * 235),
        ("gcn", STRUCT, "toenshoff", 488_061, UNUSED_BOND_TABLES * 235),
        ("gine", FUNC, "toenshoff", 490_966, 10 * 161),
        ("gine", STRUCT, "toenshoff", 492_301, 0),
        ("gatedgcn-e", FUNC, "toenshoff", 492_521, 10 * 96),
        ("gatedgcn-e", STRUCT, "toenshoff", 445_051, 0),
        ("gcn-plus", FUNC, None, 507_351, 10 * 276),
        ("gin-plus", FUNC, None, 506_126, 10 * 241),
        ("gatedgcn-plus", FUNC, None, 521_141, 10 * 136),
        ("gcn-plus", STRUCT, None, 506_127, UNUSED_BOND_TABLES * 255),
        ("gin-plus", STRUCT, None, 518_127, 0),
        ("gatedgcn-plus", STRUCT, None, 492_897, 0),
        ("gcn-plus", HIV, None, 1_407_641, 65),
        ("gin-plus", HIV, None, 481_433, 65),
        ("gatedgcn-plus", HIV, None, 1_076_633, 65),
        # They embed only the first 21 of ZINC's 28 atom types.
        ("gcn-plus", "zinc", None, 260_177, 7 * 36),
        ("gin-plus", "zinc", None, 477_241, 7 * 52),
        ("gatedgcn-plus", "zinc", None, 413_355, 7 * 42),
        ("grit", "zinc", None, 473_473, 7 * 64),
        ("gcn", "aqsol", None, 108_442, 0),
        ("gatedgcn-e", "aqsol", None, 108_535, 0),
        ("gin", "aqsol", None, 107_149, 0),
        ("graphsage", "aqsol", None, 109_620, 0),
        ("monet", "aqsol", None, 109_332, 0),
    ],
)
def test_the_parameter_count_is_the_published_one(model, entry, recipe, published, more):
    assert parameters(model, entry, recipe=recipe) == published + more


@pytest.mark.parametrize(
    ("model", "entry", "options", "mean"),
    [
        ("gine", HIV, {}, 0.7558),
        ("gine", HIV, {"recipe": "virtual-node"}, 0.7707),
        ("gine", HIV, {"params": "100k"}, None),
        ("gine", "ogbg-molbace", {}, None),
        ("gcn", FUNC, {}, None),
        ("gcn", FUNC, {"recipe": "toenshoff"}, 0.686),
        ("gcn-plus", FUNC, {}, 0.7261),
        ("gin-plus", HIV, {}, None),
        ("gcn", "aqsol", {}, 1.372),
    ],
)
def test_a_score_stands_only_beside_its_own_recipe(model, entry, options, mean):
    published = resolved(model, entry, **options).published
    assert (published and published.mean) == mean


def test_walks_on_edges_are_read_where_a_dataset_has_no_edge_features():
    fewer = parameters("gatedgcn-plus", "pattern", {"model.edge_features": False})
    assert parameters("gatedgcn-plus", "pattern") == fewer + 31 * 64
