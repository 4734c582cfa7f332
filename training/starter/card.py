"""Write the starter's model card from its `metrics.json` and the template `card.md.jinja`.

The rebuild does this. After changing only the template, run

    python -m training.starter.card
"""

import json
from pathlib import Path
from typing import Any

import jinja2
import typer

from survey_scorer.evaluation.assessment import METRICS_FILE
from survey_scorer.model.bundle import STARTER, load_bundle
from survey_scorer.model.manifest import OCCURRENCE_MAX_FEH
from survey_scorer.training.bundling.card import CARD_FILE
from training.starter.real_spectra import PIPELINE_ERROR
from training.starter.stars import REFERENCES

_TEMPLATE = Path(__file__).with_name("card.md.jinja")


def card_text(folder: Path) -> str:
    """Give the card of the starter in `folder`. The template sees each key of its metrics."""
    bundle = load_bundle(folder)
    metrics = json.loads((folder / METRICS_FILE).read_bytes())

    def compared(key: str, style: str) -> str:
        """Give one measure as three cells: the starter's, the ridge's and the published values'."""
        return " | ".join(
            _cell(metrics[model], key, style) for model in ("test", "ridge", "published")
        )

    environment = jinja2.Environment(trim_blocks=True, undefined=jinja2.StrictUndefined)
    environment.filters["fmt"] = _formatted
    return environment.from_string(_TEMPLATE.read_text(encoding="utf-8")).render(
        metrics,
        model_id=bundle.model_id,
        manifest=bundle.manifest,
        compared=compared,
        references=REFERENCES,
        pipeline_error=PIPELINE_ERROR,
        max_feh=OCCURRENCE_MAX_FEH,
    )


def write_starter_card(folder: Path = STARTER) -> None:
    """Write the card of the starter in a folder."""
    (folder / CARD_FILE).write_text(card_text(folder), encoding="utf-8")


def _cell(figures: dict[str, Any], key: str, style: str) -> str:
    """Give a figure with its interval if it has one, or nothing if it was not measured."""
    if key not in figures:
        return ""
    if f"{key}_interval" not in figures:
        return _formatted(figures[key], style)
    low, high = (_formatted(end, style) for end in figures[f"{key}_interval"])
    return f"{_formatted(figures[key], style)} ({low}-{high})"


def _formatted(value: float | None, style: str) -> str:
    """Format a number. One that is null, as the mean of no stars is, gives a dash."""
    return "-" if value is None else format(value, style)


if __name__ == "__main__":
    typer.run(write_starter_card)
