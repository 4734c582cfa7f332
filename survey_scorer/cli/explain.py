"""`survey-scorer explain`."""

import re
from typing import Annotated, Literal

from typer import Argument, Option

from survey_scorer.cli.console import print_line, print_paragraph, print_table
from survey_scorer.cli.options import RunFolder


def explain(
    folder: RunFolder,
    star: Annotated[
        str, Argument(metavar="STAR", help="Any of the star's names, in any usual spelling.")
    ],
    out: Annotated[
        str | None,
        Option(
            metavar="FILE",
            help="The figure to write: a .png, .pdf or .svg. By default, DIR/explain/STAR.png.",
        ),
    ] = None,
    lines: Annotated[
        str | None,
        Option(
            metavar="TABLE",
            help="Your own line list, with the columns `species` and `wavelength_air`.",
        ),
    ] = None,
    medium: Annotated[
        Literal["air", "vacuum"] | None,
        Option(
            metavar="air|vacuum",
            help="The medium of the line list's wavelengths, if its column is just `wavelength`.",
        ),
    ] = None,
    continuum: Annotated[
        bool,
        Option(
            "--continuum",
            help="Compare the spectrum with a flat continuum, and not with other stars' spectra.",
        ),
    ] = False,
    top: Annotated[
        int,
        Option(metavar="N", min=1, max=50, help="How many spectral features to print, up to 50."),
    ] = 12,
) -> None:
    """Show why a star has its rank: the wavelengths that move its score, and its velocities.

    Example: survey-scorer explain results "HD 10700" --out tau_ceti.png
    """
    from survey_scorer.cli.progress import logger
    from survey_scorer.runs.warming import start_numba
    from survey_scorer.targets.explanation import explain_star
    from survey_scorer.targets.figures import check_figure_path, save_explanation
    from survey_scorer.targets.occlusion import effect_unit
    from survey_scorer.targets.wording import describe_velocities, full_name

    if out:
        check_figure_path(out)
    start_numba()
    explanation = explain_star(folder, star, lines=lines, medium=medium, continuum=continuum)
    candidate, manifest = explanation.candidate, explanation.manifest
    out = out or _default_figure(folder, candidate["star"])
    save_explanation(explanation, out)

    for caveat in manifest.caveats:
        logger.warning(caveat)
    if len(candidate["quality_flags"]):
        logger.warning(f"This star is flagged: {', '.join(candidate['quality_flags'])}")
    features = explanation.features.head(top).itertuples(index=False)
    print_table(
        [">Wavelength (A, air)", f">Effect ({effect_unit(manifest)})", "Strongest lines there"],
        [[f"{wavelength:.2f}", f"{effect:+.3g}", line] for wavelength, effect, line in features],
    )
    print_paragraph(
        f"{full_name(candidate)} scores {candidate['score']:.3f}. "
        f"Effects are measured against {explanation.against}."
    )
    print_paragraph(describe_velocities(candidate))
    print_line(f"Wrote the figure to {out}")


def _default_figure(folder: str, star: str) -> str:
    """Name a star's figure, with only the characters that any file system takes."""
    stem = re.sub(r"[^\w+-]+", "_", star).strip("_")[-60:]
    return f"{folder.rstrip('/')}/explain/{stem or 'star'}.png"
