"""The commands, snippets and links of the README and the manual."""

import re
import shlex
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
import typer
from typer.testing import CliRunner

from survey_scorer.cli import app
from survey_scorer.simulation import Population, simulate

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", ROOT / "examples/README.md", *sorted(ROOT.glob("docs/*.md"))]
#: These need a network, a cluster or hours. They are parsed here, and run on stand-ins elsewhere.
NOT_RUN = re.compile(r"eso[:-]|://|paper-|harps\.toml|Labelled_Dataset")
#: The pages that train a model.
SLOW = ("training.md", "evaluation.md")


def steps(page):
    """The page's commands, as lists of arguments, and its Python snippets, in order."""
    text = page.read_text().replace("\\\n", " ")
    pattern = r"^```python\n((?s:.*?))^```|^(?:    )?survey-scorer ([a-z]+\b.*)"
    return [
        snippet or shlex.split(command, comments=True)
        for snippet, command in re.findall(pattern, text, re.MULTILINE)
    ]


def furnish(folder, page):
    """The files that the manual takes a reader to have."""
    for name in "examples", "training":
        shutil.copytree(ROOT / name, folder / name)
    planets = ["pl_name,hostname,ra,dec,pl_bmassj,pl_bmassjlim", "b,HD 217014,344.37,20.77,0.46,0"]
    (folder / "magnitudes.csv").write_text("star,vmag\nHD 10700,3.5\nHD 217014,5.5\n")
    if page.name == "evaluation.md":
        stars = simulate(folder / "own", Population(stars=40, per_star=1))
        (folder / "own/spectra").rename(folder / "spectra")
        planets += [f"b,{star},,,1.0,0" for star in stars.loc[stars["host"] > 0, "star"]]
        others = simulate(folder / "others", Population(stars=12, per_star=1, seed=1))
        others.assign(path="others/" + others["path"]).to_csv(folder / "other-stars.csv")
    (folder / "pscomppars.csv").write_text("\n".join(planets))


@pytest.fixture(scope="module")
def results(client, tmp_path_factory):
    from survey_scorer.runs.pipeline import run

    out = tmp_path_factory.mktemp("results")
    run(ROOT / "examples", out, client=client)
    return out


@pytest.mark.parametrize(
    "page",
    [
        pytest.param(
            page,
            id=str(page.relative_to(ROOT)),
            marks=[pytest.mark.integration] * (page.name in SLOW),
        )
        for page in PAGES
        if steps(page)
    ],
)
def test_what_a_page_shows_works(page, results, tmp_path, monkeypatch):
    furnish(tmp_path, page)
    shutil.copytree(results, tmp_path / "results")
    monkeypatch.chdir(tmp_path)
    for step in steps(page):
        if isinstance(step, str):
            (tmp_path / "snippet.py").write_text(step)
            done = subprocess.run([sys.executable, "snippet.py"], capture_output=True, text=True)
            assert done.returncode == 0, step + done.stderr
        elif NOT_RUN.search(" ".join(step)):
            command = typer.main.get_command(app).commands[step[0]]
            assert command.make_context(step[0], step[1:]).params
        else:
            step = [str(ROOT / "examples") if a in ("/data/harps", "examples") else a for a in step]
            done = subprocess.run(
                [sys.executable, "-m", "survey_scorer", *step], capture_output=True, text=True
            )
            assert done.returncode == 0, f"{step}: {done.stderr}"


def test_the_readme_shows_the_real_ranking(results):
    shown = re.search(r"```text\n(.*?)```", (ROOT / "README.md").read_text(), re.DOTALL)[1]
    printed = CliRunner().invoke(app, ["candidates", str(results)], env={"COLUMNS": "120"}).stdout
    assert " ".join(shown.split()) in " ".join(printed.split())


@pytest.mark.parametrize("page", PAGES, ids=lambda page: str(page.relative_to(ROOT)))
def test_links_lead_somewhere(page):
    for path, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", page.read_text()):
        target = page.parent / path if path else page
        assert target.exists(), path
        if anchor:
            headings = re.findall(r"^#+ (.*)", target.read_text().lower(), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", h).replace(" ", "-") for h in headings]


def test_every_command_has_an_example_that_parses():
    for name, command in typer.main.get_command(app).commands.items():
        example = re.search(rf"survey-scorer {name}\b(.*)", command.help)
        assert example, name
        assert command.make_context(name, shlex.split(example[1])).params
