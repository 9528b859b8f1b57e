"""The code in the docs and in examples/ runs, and the docs cover the registry."""

import re
import runpy
import sys

import pytest

from elrdgl.registry import registered
from tests.helpers import ROOT, figures, write

PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]


def blocks(page, language):
    return re.findall(
        rf"```{language}\n(.*?)```", (ROOT / page).read_text(encoding="utf-8"), re.DOTALL
    )


@pytest.mark.parametrize(
    "script", sorted((ROOT / "examples").glob("*.py")), ids=lambda path: path.name
)
def test_an_example_runs_and_learns(script, capsys):
    runpy.run_path(str(script))
    scores = [float(score) for score in re.findall(r"([\d.]+)%", capsys.readouterr().out)]
    assert min(scores) > 70


def test_the_guide_to_a_new_attack_and_defense(cli, monkeypatch):
    monkeypatch.setattr(sys, "path", [*sys.path])
    for name, code in zip(
        ("my_attack", "my_defense"), blocks("docs/extending.md", "python"), strict=True
    ):
        assert len([line for line in code.splitlines() if line]) < 15
        write(f"mine/{name}.py", code)
    assert cli("grid", write("mine/grid.yaml", blocks("docs/extending.md", "yaml")[0]))[0] == 0
    assert figures("results/grid").flips.max() > 0
    assert figures("results/grid").test_accuracy.min() > 60


def test_every_method_has_a_row():
    for kind in ("attack", "defense"):
        page = (ROOT / "docs" / f"{kind}s.md").read_text(encoding="utf-8")
        assert [name for name in registered(kind) if f"| `{name}` |" not in page] == []


@pytest.mark.parametrize("page", PAGES, ids=lambda path: path.name)
def test_links_lead_somewhere(page):
    links = re.findall(r"\]\((?!http)([^)#]+)", page.read_text(encoding="utf-8"))
    assert [link for link in links if not (page.parent / link).exists()] == []
