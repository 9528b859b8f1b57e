import pytest

from defenses.elr_gnn import ELRGNN
from defenses.gat import GAT
from elrdgl.grid import provenance


@pytest.mark.parametrize(
    ("edited", "stale"),
    [
        ("defenses.elr_gnn.pruning", [True, False]),
        ("elrdgl.sparse.cpu.simd", [True, True]),
        ("elrdgl.report.plots", [False, False]),
        ("elrdgl.data.delimited", [False, False]),
    ],
)
def test_an_edit_outdates_exactly_the_methods_that_import_it(edited, stale, monkeypatch):
    def hashes():
        return [provenance._closure_hash.__wrapped__(cls.__module__) for cls in (ELRGNN, GAT)]

    before, digest = hashes(), provenance._digest

    def with_edit(module, path):
        value, imported = digest(module, path)
        return value + "edit" * (module == edited), imported

    monkeypatch.setattr(provenance, "_digest", with_edit)
    assert [old != new for old, new in zip(before, hashes(), strict=True)] == stale
