from dataclasses import fields

import pytest

from elrdgl.docstrings import explanations
from elrdgl.registry import import_target, registered

METHODS = {**registered("attack"), **registered("defense"), **registered("transform")}


@pytest.mark.parametrize("name", METHODS)
def test_every_method_explains_every_parameter(name):
    cls = import_target(METHODS[name])
    assert [field.name for field in fields(cls) if field.name not in explanations(cls)] == []


def test_a_name_explains_own_and_inherited_parameters(cli):
    status, output = cli("list", "grand")
    assert (status, "Attributes" in output) == (0, False)
    assert "weight_decay = 0.0005\n      the L2 penalty" in output
    assert "lr = 0.05\n      that of Mujkanovic" in output
    assert "(one of add, remove, flip)" in cli("list", "random")[1]


def test_other_names(cli):
    assert cli("list", "cora")[0] == cli("list", "defenses.gat:GAT")[0] == 0
    assert "Did you mean 'elr_gnn'" in cli("list", "elrgnn")[1]
    assert cli("list", "pathlib:Path")[0] == 2
