"""Reading the spectra that the tables of `train` list, and deciding which to learn from."""

import logging
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path

import pandas as pd
from distributed import Client

from survey_scorer.errors import SurveyScorerError
from survey_scorer.labels.hosts import label_stars
from survey_scorer.labels.reading import FEH_FROM
from survey_scorer.labels.sample import Sample, make_sample
from survey_scorer.labels.unlabelled import Unlabelled, choose_unlabelled
from survey_scorer.runs.inputs import prepare_inputs
from survey_scorer.spectra.preprocessing import Preprocessing
from survey_scorer.training.metallicity import lacks_feh, stand_in_note, starter_feh
from survey_scorer.training.tasks import StageProgress

logger = logging.getLogger(__name__)

#: The stages of `StageProgress` in which files are read.
LABELLED, UNLABELLED = "labelled spectra", "unlabelled spectra"


@dataclass
class Gatherer:
    """Reads spectra into `store`, and writes the networks' inputs in the folder `work`.

    It keeps note of what it finds on the way, for the manifest and the model card.
    """

    preprocessing: Preprocessing
    work: Path
    store: str | Path
    client: Client
    progress: StageProgress
    notes: list[str] = field(default_factory=list)
    """The sentences that were logged on what is used and what was left out."""
    simulated: bool = False
    """Whether any labelled spectrum that is used was simulated."""
    estimated_feh: int = 0
    """How many spectra were given the starter's [Fe/H]."""
    feh_is_scarce: bool = False
    """Whether the table has no [Fe/H], and the starter gave one for under half of the stars."""

    @property
    def matrix(self) -> Path:
        """The Zarr matrix of the labelled spectra, with a row for each row of the label table."""
        return self.work / "labelled.zarr"

    def read_labelled(self, table: pd.DataFrame, hosts: pd.DataFrame | None) -> Sample:
        """Read a label table's spectra. With the `hosts` of `read_planets`, label them anew."""
        inputs = self._prepare(table, self.matrix, LABELLED, expand=False)
        if hosts is None:
            sample = make_sample(table, inputs)
            self._note(*sample.summary())
        else:
            labelling = label_stars(table, inputs, hosts)
            sample = labelling.sample
            self._note(*labelling.summary())
        self.simulated = bool(inputs["simulated"][sample.rows.index].any())
        return sample

    def fill_in_feh(self, sample: Sample) -> Sample:
        """Give the sample with the starter's [Fe/H] for the stars that have none."""
        rows = sample.rows
        models = rows[FEH_FROM].dropna().unique().tolist() if FEH_FROM in rows else []
        if models:
            self._note(f"The table's [Fe/H] is the estimate of {', '.join(models)}.")
        lacking = lacks_feh(rows)
        if not lacking.any():
            return sample
        estimates = starter_feh(rows[lacking], self.work / "starter.zarr", self.store, self.client)
        self.estimated_feh = int(estimates.count())
        self._note(stand_in_note(estimates))
        rows = rows.fillna({"feh": estimates})
        stars_lacking = lacks_feh(rows).groupby(rows["group"]).first()
        self.feh_is_scarce = bool(lacking.all() and stars_lacking.mean() > 0.5)
        if self.feh_is_scarce and self.estimated_feh:
            self._note(
                "Most stars still have no [Fe/H], so it serves as a control but is not learnt."
            )
        return replace(sample, rows=rows)

    def read_unlabelled(self, table: pd.DataFrame, labelled: Sample, seed: int) -> Unlabelled:
        """Read the spectra to pretrain on, and leave out those of labelled stars."""
        matrix = self.work / "unlabelled.zarr"
        inputs = self._prepare(table, matrix, UNLABELLED, expand=True)
        chosen = choose_unlabelled(matrix, table, inputs, labelled, seed)
        self._note(chosen.summary)
        return chosen

    def _prepare(
        self, table: pd.DataFrame, matrix: Path, what: str, *, expand: bool
    ) -> pd.DataFrame:
        """Call `prepare_inputs` for the stage `what`, and stop if any file could not be read."""
        inputs = prepare_inputs(
            table["source"].tolist(),
            self.preprocessing,
            matrix,
            self.client,
            members=table.get("member"),
            expand=expand,
            store=self.store,
            progress=partial(self.progress, what),
        )
        failed = inputs[inputs["status"] == "failed"]
        if len(failed):
            source, reason = failed[["source", "reason"]].iloc[0]
            raise SurveyScorerError(
                f"{len(failed):,} of the {what} could not be read, such as {source} "
                f"({reason}). Fix that, or take them off the list, and run again to resume"
            )
        return inputs

    def _note(self, *notes: str) -> None:
        self.notes += notes
        for note in notes:
            logger.info(note)
