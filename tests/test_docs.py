import importlib
import re
import shlex
import shutil

import pytest

import keras_softtree
from keras_softtree.runs import Run
from keras_softtree.trees.questions import Questions
from tests.helpers import ROOT, softtree

PAGES = [ROOT / "README.md", *ROOT.glob("docs/*.md"), *ROOT.glob("[st]*/**/README.md")]


@pytest.mark.parametrize("page", PAGES, ids=lambda page: str(page.relative_to(ROOT)))
def test_links_lead_somewhere(page):
    for path, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text()):
        target = page.parent / path if path else page
        assert target.exists(), path
        if anchor:
            titles = re.findall(r"^#+ (.*)", target.read_text(), re.MULTILINE)
            assert anchor in [title.lower().replace(" ", "-") for title in titles]


def test_the_api_reference_names_what_there_is():
    sections = (ROOT / "docs/api.md").read_text().split("\n## ")[1:]
    for section in sections:
        module = importlib.import_module(section.split("`")[1])
        cells = "".join(re.findall(r"^\| `[^|]*", section, re.MULTILINE))
        assert all(hasattr(module, name) for name in re.findall(r"`(\w+)", cells))
    assert all(f"`{name}" in sections[0] for name in keras_softtree.__all__)


def test_the_readme_shows_the_shipped_trees_own_questions():
    schema = Run(ROOT / "saved_models/fashion_mnist/run").schema
    words = Questions(schema.hierarchy, schema.class_names)
    turns = {
        (words.question((n - 1) // 2), words.answer(n)) for n in schema.hierarchy.shape.nodes[1:]
    }
    shown = re.findall(
        r"^  \d\.\d+  (.*?)  → (.*?)(?:  |$)", (ROOT / "README.md").read_text(), re.M
    )
    assert shown
    assert set(shown) <= turns


@pytest.mark.parametrize(
    "name",
    ["layers", "keras", "reading", "hierarchies", "command-line", "tables", "rules", "forests"],
)
def test_snippets_run(name, digits_run, tmp_path, monkeypatch):
    shutil.copytree(digits_run.path, tmp_path / "runs" / "demo")
    (tmp_path / "saved_models").symlink_to(ROOT / "saved_models")
    monkeypatch.chdir(tmp_path)
    blocks = re.findall(
        r"```(python|sh)\n(.*?)```", (ROOT / f"docs/{name}.md").read_text(), re.DOTALL
    )
    assert blocks
    for language, code in blocks:
        if language == "python":
            exec(code, {})
        else:
            assert all(
                softtree(*shlex.split(line)[1:]).exit_code == 0 for line in code.splitlines()
            )
