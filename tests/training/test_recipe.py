from pathlib import Path

import pytest

from benchmarks.reference import RECIPES
from survey_scorer.errors import UsageError
from survey_scorer.training.recipe import Recipe

SHIPPED = Path(__file__).parents[2] / "training"


def test_the_default_file_says_what_no_recipe_does():
    assert Recipe.load(SHIPPED / "default.toml") == Recipe()


@pytest.mark.parametrize("name", ["paper-basic", "paper-pretrained"])
def test_the_papers_recipes_take_none_of_our_options(name):
    recipe = Recipe.load(SHIPPED / f"{name}.toml")
    assert (recipe.split, recipe.preprocessing.steps) == ("paper", "paper")
    assert (recipe.targets, recipe.augmentation, recipe.voter_pixels) == ((), None, 4174)
    assert recipe.labels == "eso:list=paper-labelled"


def test_the_papers_recipes_have_its_numbers():
    voter = Recipe.load(SHIPPED / "paper-basic.toml").voter
    assert (voter.compact, voter.batch, voter.patience, len(voter.search)) == (False, 32, 50, 8)
    recipe = Recipe.load(SHIPPED / "paper-pretrained.toml")
    encoder, voter = recipe.autoencoder, recipe.pretrained_voter
    assert (encoder.optimizer, encoder.learning_rate, encoder.batch) == ("sgd", 1e-4, 512)
    assert (voter.batch, voter.patience, voter.epochs) == (256, 150, 1000)
    assert (len(recipe.meta.search), recipe.meta.candidates) == (7, 50)
    timed = RECIPES["pretrained"]
    assert timed.autoencoder.filters == encoder.filters
    assert timed.pretrained_voter.filters_1 == voter.filters_1
    assert timed.pretrained_voter.filters_2 == voter.filters_2


def test_the_harps_recipe_is_the_default_design_on_the_papers_lists():
    lists = {"labels": "eso:list=paper-labelled", "unlabelled": "eso:list=paper-unlabelled"}
    assert Recipe.load(SHIPPED / "harps.toml") == Recipe(**lists)


def test_only_fine_pixels_are_averaged():
    assert Recipe().averaging == 4
    assert Recipe.load(SHIPPED / "quick.toml").averaging == 1


def test_a_table_in_a_recipe_is_relative_to_the_recipe(tmp_path):
    (tmp_path / "r.toml").write_text('labels = "data/labels.csv"')
    assert Recipe.load(tmp_path / "r.toml").labels == str(tmp_path / "data/labels.csv")


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("[voter]\nkernal = 3", "voter.kernal: unknown key"),
        ("[voter.search]\nkernal = [3]", "kernal: unknown key"),
        ("[voter.search]\nkernel = [3, 0]", "kernel: Input should be greater than 0"),
        ("[meta.search]\nl2 = []", "meta.search.l2"),
        ("[voter]\npool = 40", "a bin has only 1043 pixels"),
        ('targets = ["mass"]', "targets"),
        ("folds = ", "not valid"),
    ],
)
def test_a_wrong_setting_is_named(tmp_path, text, message):
    (tmp_path / "r.toml").write_text(text)
    with pytest.raises(UsageError, match=message):
        Recipe.load(tmp_path / "r.toml")
