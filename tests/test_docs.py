"""The commands, snippets and links of the README, the manual and the commands' help."""

import inspect
import re
import shlex
import shutil
from pathlib import Path

import pytest
import typer

import survey_scorer
from survey_scorer.archives.eso.selection import ProductQuery
from survey_scorer.cli import app
from survey_scorer.runs.pipeline import run
from survey_scorer.runs.settings import RunSettings
from survey_scorer.simulation import Population, simulate
from survey_scorer.targets.filters import Filters
from survey_scorer.training.recipe import Recipe
from tests.manual import PLANETS, ROOT, Command, Shown, follow, steps_in

PAGES = [ROOT / "README.md", ROOT / "examples/README.md", *sorted(ROOT.glob("docs/*.md"))]
COMMANDS = typer.main.get_command(app).commands
#: Commands that need a network, a cluster or hours. Other tests run their like on stand-ins.
CANNOT_RUN = re.compile(r"eso[:-]|://|paper-|harps\.toml|Labelled_Dataset")
PAGES_THAT_TRAIN = ("training.md", "simulation.md")


def name_of(page):
    return str(page.relative_to(ROOT))


def can_run(step):
    return not (isinstance(step, Command) and CANNOT_RUN.search(" ".join(step.arguments)))


def parsed(command):
    name, *arguments = command.arguments
    return COMMANDS[name].make_context(name, arguments).params


@pytest.fixture(scope="module")
def results(client, tmp_path_factory):
    out = tmp_path_factory.mktemp("results")
    run(ROOT / "examples", out, client=client)
    return out


@pytest.fixture
def readers_folder(results, tmp_path, monkeypatch):
    """A working directory with the files that the manual takes a reader to have."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("COLUMNS", "80")
    for folder in ROOT / "examples", ROOT / "training":
        shutil.copytree(folder, folder.name)
    shutil.copytree(results, "results")
    Path("magnitudes.csv").write_text("star,vmag\nHD 10700,3.5\nHD 217014,5.5\n")
    Path("pscomppars.csv").write_text(PLANETS)


def write_stars_to_train_on():
    stars = simulate("own", Population(stars=40, per_star=1))
    Path("own/spectra").rename("spectra")
    with Path("pscomppars.csv").open("a") as planets:
        planets.writelines(f"b,{star},,,1.0,0\n" for star in stars.loc[stars["host"] > 0, "star"])
    others = simulate("others", Population(stars=12, per_star=1, seed=1))
    others.assign(path="others/" + others["path"]).to_csv("other-stars.csv")


@pytest.mark.usefixtures("readers_folder")
@pytest.mark.parametrize(
    "page",
    [
        pytest.param(page, marks=pytest.mark.integration) if page.name in PAGES_THAT_TRAIN else page
        for page in PAGES
        if any(map(can_run, steps_in(page.read_text()))) and "tutorial" not in page.name
    ],
    ids=name_of,
)
def test_what_a_page_shows_works(page):
    if page.name == "training.md":
        write_stars_to_train_on()
    follow(filter(can_run, steps_in(page.read_text().replace("/data/harps", "examples"))))


@pytest.mark.usefixtures("readers_folder")
def test_the_examples_in_the_help_work():
    examples = {}
    for name, command in COMMANDS.items():
        arguments = re.search(rf"survey-scorer {name}\b(.*)", command.help)[1]
        examples[name] = Command([name, *shlex.split(arguments)])
    for name in "simulate", "labels", "train", "evaluate", "doctor":  # too slow, or need a cluster
        parsed(examples.pop(name))  # which raises if the command would not take it
    examples["forget"] = examples.pop("forget")  # last, since `explain` needs that star
    follow(examples.values())
    assert Path("targets.vot").exists()


def test_the_commands_that_cannot_run_here_name_real_configurations_and_queries(monkeypatch):
    monkeypatch.chdir(ROOT)
    steps = [step for page in PAGES for step in steps_in(page.read_text())]
    given = [parsed(step) for step in steps if not can_run(step)]
    recipes = {Recipe.load(options["recipe"]).ensemble for options in given if "recipe" in options}
    assert recipes == {"basic"}
    sources = set()
    for options in given:
        if "config" in options:
            named = {"sources": list(options["sources"] or ()), "out": options["out"]}
            sources.update(RunSettings.load(options["config"], **named).sources)
    queries = [ProductQuery.from_source(source) for source in sources if source.startswith("eso:")]
    assert ("HARPS",) in [query.instrument for query in queries]


@pytest.mark.parametrize("page", [*PAGES, ROOT / "CHANGELOG.md"], ids=name_of)
def test_links_lead_somewhere(page):
    for path, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", page.read_text()):
        target = page.parent / path if path else page
        assert target.exists(), path
        if anchor:
            headings = re.findall(r"^#+ (.*)", target.read_text().lower(), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", h).replace(" ", "-") for h in headings]


def test_the_readme_lists_every_page():
    listed = set(re.findall(r"\]\(docs/([\w-]+\.md)", (ROOT / "README.md").read_text()))
    assert listed == {page.name for page in ROOT.glob("docs/*.md")}


def test_the_modules_that_the_manual_names_exist():
    text = "".join(page.read_text() for page in PAGES)
    named = set(re.findall(r"`((?:[a-z_]+/)+[a-z_]*(?:\.py))`", text))
    folders = ROOT, ROOT / "survey_scorer"
    assert {name for name in named if not any((f / name).exists() for f in folders)} == set()


def test_the_functions_that_the_manual_lists_have_the_parameters_that_it_gives():
    rows = re.findall(r"^\| `.*?\|", (ROOT / "docs/api.md").read_text(), re.MULTILINE)
    calls = dict(re.findall(r"`(\w+)\((.*?)\)`", "\n".join(rows)))
    assert {"run", "select_candidates", "train"} <= calls.keys()
    del calls["train"]  # importing it would load TensorFlow
    for name, given in calls.items():
        parameters = set(inspect.signature(getattr(survey_scorer, name)).parameters)
        if "filters" in parameters:
            parameters.update(Filters.model_fields)
        assert set(re.findall(r"\w+", given)) <= parameters, name


@pytest.mark.parametrize("printed", ["HD 1 0.25", "HD 2 0.123", "HD 1"])
def test_output_that_differs_from_the_page_is_noticed(printed):
    shown = Shown("HD 1   0.123\n")
    shown.check("rank 0.5\nHD 1 0.124 more")
    with pytest.raises(AssertionError):
        shown.check(printed)
