import numpy as np
import pytest

from survey_scorer.errors import SurveyScorerError
from survey_scorer.training.designs import Autoencoder, BasicVoter, MetaLearner, PretrainedVoter
from survey_scorer.training.networks.architectures import Blueprint, encoder_base
from survey_scorer.training.networks.fitting import Examples, FitState, trainer_for
from survey_scorer.training.networks.objective import Objective


def noise(count=64, inputs=32, seed=0):
    rng = np.random.default_rng(seed)
    x, host = rng.random((count, inputs), np.float32), rng.random((count, 1)) < 0.5
    return Examples(x, host.astype(np.float32), np.ones(count, np.float32))


def fit(design, examples, validation=None, *, seed=0, objective=None, **options):
    inputs = examples.x.shape[1]
    trainer = trainer_for(
        Blueprint(design, inputs, objective or Objective(), Autoencoder(filters=1))
    )
    return trainer, trainer.fit(examples, validation, np.random.default_rng(seed), **options)


def test_a_fit_depends_on_its_seed_and_not_on_the_fits_before_it():
    design = BasicVoter(compact=False, dropout=0.3, epochs=2)
    first = fit(design, noise())[0].predict(noise().x)
    other = fit(design, noise(), seed=1)[0].predict(noise().x)
    assert np.array_equal(first, fit(design, noise())[0].predict(noise().x))
    assert not np.allclose(first, other)


def test_a_fit_that_pauses_for_another_ends_as_if_it_had_not():
    design = BasicVoter(compact=False, dropout=0.3, epochs=6, patience=3)
    trainer, history = fit(design, noise(), noise(seed=1))
    expected = trainer.predict(noise().x)
    state, rng = FitState(until=2), np.random.default_rng(0)
    assert len(trainer.fit(noise(), noise(seed=1), rng, state=state)["loss"]) == 2
    fit(design, noise(seed=2), noise(), seed=2)
    state.until = None
    assert trainer.fit(noise(), noise(seed=1), rng, state=state) == history
    assert np.array_equal(trainer.predict(noise().x), expected)


def test_a_batch_taken_in_parts_gives_the_step_of_the_whole():
    design = MetaLearner(dense_layers=1, optimizer="sgd", learning_rate=0.5, batch=64, epochs=3)
    whole = fit(design, noise())[0].network.get_weights()
    parts = fit(design.with_values({"batch_part": 10}), noise())[0].network.get_weights()
    for a, b in zip(whole, parts, strict=True):
        np.testing.assert_allclose(a, b, atol=1e-5)


def test_patience_stops_a_fit_and_brings_back_its_best_epoch():
    design = MetaLearner(dense_layers=1, l2=0, schedule="constant", epochs=200, patience=5)
    trainer, history = fit(design, noise(), noise(seed=1))
    assert len(history["val_loss"]) == np.argmin(history["val_loss"]) + 6
    assert trainer.loss(noise(seed=1)) == min(history["val_loss"])


def test_rows_count_by_their_weight():
    host = np.float32([[1]] * 9 + [[0]])
    examples = Examples(np.zeros((10, 1), np.float32), host, np.float32([1] * 9 + [27]))
    trainer, _ = fit(MetaLearner(learning_rate=0.1, epochs=100), examples)
    assert trainer.predict(examples.x)[0, 0] == pytest.approx(np.log(9 / 27), abs=0.02)


def test_a_parameter_is_fitted_past_outliers_and_unknown_values():
    x = np.linspace(-1, 1, 64, dtype=np.float32)[:, None]
    truth = x.copy()
    truth[::8], truth[1::8] = 50, np.nan
    design = MetaLearner(l2=0, learning_rate=0.05)
    objective = Objective(host=False, parameters=("feh",))
    trainer, _ = fit(design, Examples(x, truth, np.ones(64, np.float32)), objective=objective)
    np.testing.assert_allclose(trainer.predict(x), x, atol=0.1)


def test_an_autoencoders_base_stays_frozen_in_a_voter_with_its_statistics():
    labelled = noise(inputs=37)
    flux = Examples(labelled.x, labelled.x, labelled.weight)
    autoencoder, history = fit(Autoencoder(filters=1, epochs=4), flux, flux)
    assert history["val_loss"][-1] < history["val_loss"][0]
    base = encoder_base(autoencoder.network).get_weights()
    voter, history = fit(PretrainedVoter(epochs=8), labelled, base=base)
    assert history["loss"][-1] < history["loss"][0]
    after = encoder_base(voter.network).get_weights()
    assert len(after) == 3 * 7  # a block has a kernel, four of normalisation, and its bypass's two
    assert all(map(np.array_equal, base, after))


def test_a_diverging_fit_says_what_to_change():
    with pytest.raises(SurveyScorerError, match="lower learning_rate"):
        fit(MetaLearner(optimizer="sgd", learning_rate=1e20), noise())


def test_the_exponential_schedule_falls_tenfold_in_its_decay_epochs():
    design = PretrainedVoter(schedule="exponential", learning_rate=0.001, decay_epochs=300)
    assert [design.rate_at(n) for n in (0, 300, 600)] == pytest.approx([1e-3, 1e-4, 1e-5])
