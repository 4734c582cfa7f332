"""The settings of `train`, which users write as a TOML file."""

from pathlib import Path
from typing import Any, Literal, Self

from pydantic import Field, NonNegativeFloat, field_validator, model_validator

from survey_scorer.archives.listing import anchored
from survey_scorer.model.manifest import Parameter
from survey_scorer.settings import Settings, read_toml
from survey_scorer.spectra.preprocessing import Preprocessing
from survey_scorer.training.augmentation import Augmentation
from survey_scorer.training.designs import Autoencoder, BasicVoter, MetaLearner, PretrainedVoter

#: A pretrained voter halves the length of its bin five times.
_PRETRAINED_SHRINKING = 32


class Recipe(Settings):
    """Every setting of a training. The defaults here are what `train` does with no recipe."""

    labels: str | None = None
    """The label table to use if `--labels` is not given. A path is relative to the recipe."""
    unlabelled: str | None = None
    """The spectra to pretrain on if `--unlabelled` is not given."""
    ensemble: Literal["basic", "pretrained"] = "basic"
    """Whether voters start from nothing, or from autoencoders fitted on unlabelled spectra."""
    split: Literal["star", "paper"] = "star"
    """`star` keeps all of a star's spectra in one part. `paper` divides spectra whatever their
    star, so that its test results are optimistic."""
    test_share: float = Field(default=0.25, gt=0, lt=1)
    """The share of the stars that the `star` split sets aside for the test."""
    folds: int = Field(default=3, ge=2)
    """How many folds the `star` split makes of the other stars."""
    false_discovery_rate: float = Field(default=0.05, gt=0, le=1)
    """The share of responsive voters that may be so by chance. At 1, every voter is kept."""
    controls: bool = True
    """Whether to fit the SVM and random-forest stacks of section 4.1.3, for comparison."""
    targets: tuple[Parameter, ...] = ("teff", "logg", "feh")
    """The stellar parameters that the networks predict besides the label, if the table has them.
    These are targets of the training, and have nothing to do with the targets to observe."""
    abstain: bool = False
    """Whether voters give each parameter's error too, and abstain where their bin has no data.
    The meta-learner then weights them by those errors. It suits spectra of uneven quality."""
    preprocessing: Preprocessing = Preprocessing()
    """How a spectrum becomes the model's input."""
    voter_pixel_angstrom: NonNegativeFloat = 0.12
    """Finer pixels are averaged up to this width, a resolution element, before a network sees
    them. What varies faster is mostly noise, whose colour gives the instrument away."""
    augmentation: Augmentation | None = Augmentation()
    """How the spectra are varied at random in each epoch, or `false` to leave them as they are."""
    voter: BasicVoter = BasicVoter()
    autoencoder: Autoencoder = Autoencoder()
    pretrained_voter: PretrainedVoter = PretrainedVoter()
    meta: MetaLearner = MetaLearner()

    @classmethod
    def load(cls, path: str | Path) -> Self:
        """Read a recipe from a TOML file."""
        recipe = cls.parse(read_toml(Path(path)), origin=path)
        tables = recipe.model_dump(include={"labels", "unlabelled"}, exclude_none=True)
        folder = Path(path).parent
        paths = {key: anchored(table, folder) for key, table in tables.items()}
        return recipe.model_copy(update=paths)

    @property
    def voter_design(self) -> BasicVoter | PretrainedVoter:
        """The settings of the kind of voter that this ensemble has."""
        return self.voter if self.ensemble == "basic" else self.pretrained_voter

    @property
    def averaging(self) -> int:
        """How many pixels of the grid are averaged into each pixel that a voter sees."""
        return max(int(self.voter_pixel_angstrom / self.preprocessing.grid.step + 1e-6), 1)

    @property
    def voter_pixels(self) -> int:
        """How many pixels a voter sees, after the averaging."""
        return self.preprocessing.bin_pixels // self.averaging

    @field_validator("augmentation", mode="before")
    @classmethod
    def _from_switch(cls, value: Any) -> Any:
        """Take `true` for the default augmentation, and `false` for none."""
        if isinstance(value, bool):
            return {} if value else None
        return value

    @model_validator(mode="after")
    def _check(self) -> Self:
        if len(set(self.targets)) < len(self.targets):
            raise ValueError("targets: each may be named once")
        if self.abstain and self.ensemble != "basic":
            raise ValueError("abstain: only the basic ensemble's voters can abstain")
        shrinking = _PRETRAINED_SHRINKING
        if self.ensemble == "basic":  # it pools twice
            pools = self.voter.search.get("pool", [self.voter.pool])
            shrinking = max(map(int, pools)) ** 2
        if self.voter_pixels < shrinking:
            raise ValueError(
                f"a voter shrinks its bin {shrinking} times, and a bin has only "
                f"{self.voter_pixels} pixels; use fewer bins or a finer grid"
            )
        return self
