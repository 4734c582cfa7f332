import os
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
import zarr
from distributed import Client, LocalCluster

from survey_scorer.errors import SurveyScorerError
from survey_scorer.evaluation.metrics import roc_auc
from survey_scorer.labels.splits import make_splits
from survey_scorer.model.session import open_session
from survey_scorer.runs.cluster import connect
from survey_scorer.training import learners
from survey_scorer.training.bundling.export import export_ensemble
from survey_scorer.training.networks.fitting import Trainer
from survey_scorer.training.networks.objective import Objective
from survey_scorer.training.recipe import Recipe
from survey_scorer.training.responsive import response_p_values
from survey_scorer.training.stacking import fit_stack
from survey_scorer.training.tasks import BinTasks

SETTINGS = {
    "preprocessing": {"grid": {"start": 5000, "step": 1, "pixels": 96}, "bins": 3},
    "augmentation": False,
    "false_discovery_rate": 0.01,
    "voter": {"epochs": 8, "learning_rate": 0.02},
}
RECIPE = Recipe.parse(SETTINGS)


def threads():
    return LocalCluster(
        processes=False, host="127.0.0.1", protocol="tcp://", dashboard_address=None,
        n_workers=1, threads_per_worker=1, scheduler_kwargs={"dashboard_address": "127.0.0.1:0"},
    )  # fmt: skip


@pytest.fixture(scope="module")
def here():
    """A worker in this process, which has imported TensorFlow already."""
    with threads() as cluster, Client(cluster, set_as_default=False) as client:
        yield client


@pytest.fixture(scope="module")
def survey(tmp_path_factory):
    """100 stars seen twice. Each has its own pattern everywhere; only bin 1 shows its [Fe/H]."""
    rng = np.random.default_rng(0)
    feh = rng.normal(0, 0.2, 100)
    flux = 1 + rng.normal(0, 0.02, (100, 96))
    flux[:, 40:56] -= 0.5 * feh[:, None]
    flux = flux.repeat(2, axis=0) + rng.normal(0, 0.002, (200, 96))
    path = tmp_path_factory.mktemp("survey") / "inputs.zarr"
    zarr.create_array(path, data=flux.astype(np.float32), chunks=(64, 32))
    stars = pd.DataFrame({"group": range(100), "feh": feh, "host": feh > 0.05})
    return path, stars.loc[stars.index.repeat(2)].reset_index(drop=True)


def stack_of(survey, client, work, recipe=RECIPE, seed=0, rows=None):
    rows = survey[1] if rows is None else rows
    splits = make_splits(rows, recipe.split)
    return fit_stack(survey[0], rows, splits, recipe, tasks=BinTasks(client, work), seed=seed)


@pytest.fixture(scope="module")
def trained(survey, here, tmp_path_factory):
    work = tmp_path_factory.mktemp("work")
    return stack_of(survey, here, work), work


def test_abstaining_voters_allow_for_noise_and_gaps_also_when_exported(here, tmp_path):
    """Every bin shows [Fe/H]. Half of the spectra are noisy, and a fifth lack the first bin."""
    rng = np.random.default_rng(0)
    feh, noisy, cut = rng.normal(0, 0.3, 3000), rng.random(3000) < 0.5, rng.random(3000) < 0.2
    flux = 0.9 + 0.03 * feh[:, None] * np.sin(np.arange(96))
    flux += np.where(noisy, 0.05, 0.005)[:, None] * rng.standard_normal(flux.shape)
    flux[cut, :20] = 1
    flux = flux.astype(np.float32)
    zarr.create_array(tmp_path / "inputs.zarr", data=flux, chunks=(3000, 32))
    rows = pd.DataFrame({"group": range(3000), "feh": feh})
    design = {"epochs": 10, "learning_rate": 0.02, "batch": 128, "dense_layers": 1}
    settings = {"abstain": True, "folds": 2, "voter": design | {"pool": 2}, "meta": design}
    recipe = Recipe.parse(SETTINGS | settings)
    stack = stack_of((tmp_path / "inputs.zarr", rows), here, tmp_path, recipe)

    predicted = stack.held_out
    error = predicted["feh"] - feh
    assert error[~noisy].std() < 0.06
    assert predicted["feh_error"][noisy].median() > 2.5 * predicted["feh_error"][~noisy].median()
    assert predicted["feh_error"][noisy & cut].mean() > predicted["feh_error"][noisy & ~cut].mean()
    assert (error.abs() < 1.96 * predicted["feh_error"]).mean() == pytest.approx(0.95, abs=0.04)
    assert np.polyfit(feh[noisy], predicted["feh"][noisy], 1)[0] < 0.8  # it leans to the mean
    assert stack.importance.keys() == {0, 1, 2}

    export_ensemble(stack.ensemble, tmp_path, flux)
    session = open_session((tmp_path / "ensemble.onnx").read_bytes(), "cpu")
    outputs = session.run(flux[:64])
    assert (np.isnan(outputs["votes"]) == np.outer(cut[:64], [True, False, False])).all()
    spoilt = np.where(flux[:64] == 1, 1, flux[:64] + 0.3 * (np.arange(96) < 32)).astype("f4")
    assert (session.run(spoilt)["parameters"] == outputs["parameters"])[cut[:64]].all()


def test_only_the_bin_with_the_signal_responds_and_it_ranks_unseen_stars(survey, trained):
    rows, (stack, _) = survey[1], trained
    test = make_splits(rows).test
    assert stack.has_skill
    assert list(stack.ensemble.voters) == [1]
    assert roc_auc(rows["host"][test], stack.held_out["probability"][test]) > 0.95
    assert (stack.held_out["feh"] - rows["feh"]).std() < 0.1


def test_the_test_scores_are_those_of_the_ensemble_that_is_exported(survey, trained):
    test, stack = make_splits(survey[1]).test, trained[0]
    outputs = stack.ensemble(zarr.open_array(survey[0])[:][test])
    np.testing.assert_allclose(
        outputs["probability"], stack.held_out["probability"][test], atol=1e-5
    )


def test_random_labels_leave_a_stack_with_no_skill_though_stars_can_be_recognised(
    survey, here, tmp_path
):
    rows = survey[1].assign(host=survey[1]["group"] % 2 == 0).drop(columns="feh")
    stack = stack_of(survey, here, tmp_path, rows=rows)
    assert not stack.has_skill
    assert len(stack.ensemble.voters) == 1
    seen = ~make_splits(rows).test
    recalled = stack.ensemble(zarr.open_array(survey[0])[:][seen])["votes"][:, 0]
    assert roc_auc(rows["host"][seen], recalled) > 0.75


def test_what_is_known_of_test_stars_changes_no_score(survey, here, trained, tmp_path):
    path, rows = survey
    splits, flipped = make_splits(rows), rows.copy()
    flipped.loc[splits.test, "host"] ^= True
    flipped.loc[splits.test, "feh"] += 1
    stack = fit_stack(path, flipped, splits, RECIPE, tasks=BinTasks(here, tmp_path))
    pd.testing.assert_frame_equal(stack.held_out, trained[0].held_out, check_exact=True)


def test_a_rerun_trains_only_the_missing_voter_and_ends_the_same(survey, here, trained):
    stack, work = trained
    lost, *kept = sorted(work.glob("voters-*/*.npz"))
    lost.unlink()
    written = [path.stat().st_mtime_ns for path in kept]
    again = stack_of(survey, here, work)
    assert [path.stat().st_mtime_ns for path in kept] == written
    assert np.array_equal(again.voters[0].outputs, stack.voters[0].outputs)
    pd.testing.assert_frame_equal(again.held_out, stack.held_out, check_exact=True)


@pytest.mark.parametrize("change", ["seed", "spectra"])
def test_finished_voters_are_not_used_for_another_training(survey, here, trained, change):
    work = trained[1]
    before = len(list(work.iterdir()))
    changes = {"seed": {"seed": 1}, "spectra": {"rows": survey[1].assign(flux_digest="new")}}
    stack_of(survey, here, work, **changes[change])
    assert len(list(work.iterdir())) == before + 1


def test_without_labels_the_stack_regresses_metallicity(survey, here, tmp_path):
    rows = survey[1].drop(columns="host")
    stack = stack_of(survey, here, tmp_path, rows=rows)
    assert list(stack.ensemble.voters) == [1]
    assert list(stack.held_out) == ["feh"]
    assert (stack.held_out["feh"] - rows["feh"]).std() < 0.1


@pytest.fixture
def fits(monkeypatch):
    """The rows that each fit learnt from and watched, where the input is the row's number."""
    seen, fit = [], Trainer.fit

    def spy(self, examples, validation, *arguments, **options):
        watched = [] if validation is None else validation.x[:, 0]
        seen.append((np.int_(examples.x[:, 0]), np.int_(watched)))
        return fit(self, examples, validation, *arguments, **options)

    monkeypatch.setattr(Trainer, "fit", spy)
    return seen


def meta_learner_of(rows, split, **meta):
    splits = make_splits(rows, split)
    recipe = Recipe.parse({"meta": {"epochs": 5, "patience": 3} | meta})
    job = learners.TrainingJob("", rows, splits, recipe, Objective(), 0)
    opinions = np.column_stack([rows.index, rows["feh"]]).astype(np.float32)
    return splits, learners.train_meta_learner(job, opinions)


def test_the_search_finds_the_better_setting_and_no_fit_watches_its_own_stars(survey, fits):
    rows = survey[1]
    splits, meta = meta_learner_of(rows, "star", search={"learning_rate": [1e-6, 0.1]})
    assert meta.design["learning_rate"] == 0.1
    assert len(fits) == 2 * 3 + 3 + 1
    for learnt, watched in fits:
        assert not set(rows["group"][learnt]) & set(rows["group"][watched])
        assert not splits.test[[*learnt, *watched]].any()
    for (_, held), used in zip(splits.folds, fits[6:9], strict=True):
        assert not np.isin(np.concatenate(used), held).any()


def test_a_halving_search_resumes_its_fits_and_outlives_one_that_diverges(survey, fits):
    rates = {"learning_rate": [1e-6, 1e20, 0.1]}
    settings = {"optimizer": "sgd", "epochs": 20, "patience": 19, "search_share": 0.3}
    _, meta = meta_learner_of(survey[1], "paper", search=rates, **settings)
    assert meta.design["learning_rate"] == 0.1
    assert len(fits) == (3 + 2) * 3 + 1


def test_under_the_papers_split_the_meta_learner_has_a_training_set_of_its_own(survey, fits):
    splits, _ = meta_learner_of(survey[1], "paper")
    ((learnt, watched),) = fits
    assert set(splits.part[learnt]) == {"meta"}
    assert set(splits.part[watched]) == {"validation"}


def test_under_the_papers_split_voters_see_only_the_first_training_set(survey, fits, tmp_path):
    rows, splits = survey[1], make_splits(survey[1], "paper")
    zarr.create_array(tmp_path, data=np.tile(np.float32(rows.index)[:, None], 96))
    job = learners.TrainingJob(
        str(tmp_path), rows, splits, RECIPE, Objective.of(rows, RECIPE.targets), 0
    )
    learners.train_voter(replace(job, seed=1), 0)
    ((learnt, _),) = fits
    assert set(splits.part[learnt]) == {"voters"}


def test_observing_a_star_again_does_not_make_a_voter_more_responsive():
    rows = pd.DataFrame({"group": range(20), "host": [True, False] * 10})
    votes = np.random.default_rng(0).random((20, 2)) + np.outer(rows["host"], [0.1, 1])
    once = response_p_values(rows, votes)
    again = response_p_values(rows.loc[rows.index.repeat(25)], votes.repeat(25, axis=0))
    np.testing.assert_allclose(again, once)
    assert once[1] < 0.05 < once[0]


@pytest.mark.integration
def test_a_worker_that_dies_is_reported_with_its_likely_cause(tmp_path):
    with connect(workers=1) as client, pytest.raises(SurveyScorerError, match="memory"):
        BinTasks(client, tmp_path).run("voters", "key", os._exit, [(1,)])
