"""A recipe: every setting of `train`. The defaults here are the default recipe."""

from pathlib import Path
from typing import Any, Literal, Self

from pydantic import Field, NonNegativeFloat, field_validator, model_validator

from survey_scorer.archives.listing import anchored
from survey_scorer.model.manifest import Parameter
from survey_scorer.settings import Settings, read_toml
from survey_scorer.spectra.preprocessing import Preprocessing
from survey_scorer.training.augmentation import Augmentation
from survey_scorer.training.designs import Autoencoder, BasicVoter, MetaLearner, PretrainedVoter


class Recipe(Settings):
    labels: str | None = None
    """The table to use if `--labels` is not given. A path is relative to the recipe."""
    unlabelled: str | None = None
    """Likewise for `--unlabelled`."""
    ensemble: Literal["basic", "pretrained"] = "basic"
    split: Literal["star", "paper"] = "star"
    """`star` keeps each star on one side. `paper` splits spectra, and so can flatter."""
    test_share: float = Field(default=0.25, gt=0, lt=1)
    """Of the stars, under the `star` split."""
    folds: int = Field(default=3, ge=2)
    """For the out-of-fold votes of the `star` split."""
    false_discovery_rate: float = Field(default=0.05, gt=0, le=1)
    """The share of responsive voters that may be so by chance. At 1, every voter is kept."""
    controls: bool = True
    """Whether to fit the SVM and random-forest stacks of section 4.1.3."""
    targets: tuple[Parameter, ...] = ("teff", "logg", "feh")
    """What voters predict besides the label, where the label table gives it."""
    abstain: bool = False
    """Whether voters give each parameter's error too, and abstain where their bin has no data.
    The meta-learner then weighs them by those errors. It suits spectra of uneven quality."""
    preprocessing: Preprocessing = Preprocessing()
    voter_pixel_angstrom: NonNegativeFloat = 0.12
    """Finer pixels are averaged up to this width, a resolution element, before a network sees
    them. What varies faster is mostly noise, whose colour gives the instrument away."""
    augmentation: Augmentation | None = Augmentation()
    """`false` for none."""
    voter: BasicVoter = BasicVoter()
    autoencoder: Autoencoder = Autoencoder()
    pretrained_voter: PretrainedVoter = PretrainedVoter()
    meta: MetaLearner = MetaLearner()

    @classmethod
    def load(cls, path: str | Path) -> Self:
        recipe = cls.parse(read_toml(Path(path)), origin=path)
        tables = recipe.model_dump(include={"labels", "unlabelled"}, exclude_none=True)
        folder = Path(path).parent
        return recipe.model_copy(update={k: anchored(v, folder) for k, v in tables.items()})

    @property
    def voter_design(self) -> BasicVoter | PretrainedVoter:
        return self.voter if self.ensemble == "basic" else self.pretrained_voter

    @property
    def averaging(self) -> int:
        """The pixels of the grid in one of a voter's."""
        return max(int(self.voter_pixel_angstrom / self.preprocessing.grid.step + 1e-6), 1)

    @property
    def voter_pixels(self) -> int:
        return self.preprocessing.bin_pixels // self.averaging

    @field_validator("augmentation", mode="before")
    @classmethod
    def _from_switch(cls, value: Any) -> Any:
        return ({} if value else None) if isinstance(value, bool) else value

    @model_validator(mode="after")
    def _check(self) -> Self:
        if len(set(self.targets)) < len(self.targets):
            raise ValueError("targets: each may be named once")
        if self.abstain and self.ensemble != "basic":
            raise ValueError("abstain: only the basic ensemble's voters can")
        pools = self.voter.search.get("pool", [self.voter.pool])
        shrinking = max(map(int, pools)) ** 2 if self.ensemble == "basic" else 32
        if self.voter_pixels < shrinking:
            raise ValueError(
                f"a voter shrinks its bin {shrinking} times, and a bin has only "
                f"{self.voter_pixels} pixels; use fewer bins or a finer grid"
            )
        return self
