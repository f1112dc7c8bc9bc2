"""The package as a user first meets it."""

import inspect
import re
import runpy
import subprocess
import sys
from pathlib import Path

import matplotlib.pyplot as plt
import pytest

import pymediate
from pymediate.models import registry

ROOT = Path(__file__).parent.parent
PAGES = [
    p for p in [ROOT / "README.md", *ROOT.glob("docs/*.md")] if "```python" in p.read_text("utf-8")
]


def test_importing_loads_neither_matplotlib_nor_rpy2():
    code = "import sys, pymediate; print(sorted({'matplotlib', 'rpy2'} & set(sys.modules)))"
    run = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=True)
    assert run.stdout.strip() == "[]"


def test_the_quickstart_prints_and_plots(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    runpy.run_path(str(ROOT / "vignettes" / "quickstart.py"))
    plt.close("all")
    assert capsys.readouterr().out.count("Causal Mediation Analysis") == 2
    assert (tmp_path / "quickstart.png").stat().st_size > 10_000


def test_the_reference_has_every_public_name_and_result():
    text = "".join(page.read_text("utf-8") for page in ROOT.glob("docs/api*.md"))
    listed = {path.rpartition(".")[2] for path in re.findall(r"::: (\S+)", text)}
    modules = [pymediate, pymediate.datasets, pymediate.models, pymediate.r]
    public = {name: getattr(module, name) for module in modules for name in module.__all__}
    returned = [v.__annotations__["return"] for v in public.values() if inspect.isfunction(v)]
    results = {kind.__name__ for kind in returned if hasattr(kind, "summary")}
    assert {name for name, value in public.items() if value not in modules} | results <= listed


@pytest.mark.parametrize("page", sorted(PAGES), ids=lambda page: page.name)
@pytest.mark.filterwarnings("error::UserWarning", "error::RuntimeWarning")
def test_examples_run_and_print_what_they_show(page, capsys, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(registry, "ADAPTERS", dict(registry.ADAPTERS))
    text, names = page.read_text("utf-8"), {}
    for example in re.findall(r"```python\n(.*?)```", text, re.DOTALL):
        exec(example, names)
    plt.close("all")
    printed = capsys.readouterr().out
    assert printed or any(hasattr(value, "tidy") for value in names.values())
    for shown in re.findall(r"```text\n(.*?)```", text, re.DOTALL):
        assert shown in printed
