"""`survey-scorer explain`."""

import re
from typing import Annotated, Literal

from typer import Argument, Option

from survey_scorer.cli.console import output, print_paragraph, print_table
from survey_scorer.cli.options import RunFolder


def explain(
    folder: RunFolder,
    star: Annotated[str, Argument(metavar="STAR", help="Its name, in any usual spelling.")],
    out: Annotated[
        str | None,
        Option(metavar="FILE", help="A .png, .pdf or .svg. By default, DIR/explain/STAR.png."),
    ] = None,
    lines: Annotated[
        str | None,
        Option(metavar="TABLE", help="A line list, with `species` and `wavelength_air`."),
    ] = None,
    medium: Annotated[
        Literal["air", "vacuum"] | None,
        Option(help="Of the line list, if its column is only `wavelength`."),
    ] = None,
    continuum: Annotated[
        bool, Option("--continuum", help="Set it against the continuum, not against other stars.")
    ] = False,
    top: Annotated[int, Option(metavar="N", min=1, max=50, help="Features to print.")] = 12,
) -> None:
    """Draw a star's spectrum, the wavelengths that move its score, and its velocities.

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
    stem = re.sub(r"[^\w+-]+", "_", candidate["star"]).strip("_")[-60:]
    out = out or f"{folder.rstrip('/')}/explain/{stem or 'star'}.png"
    save_explanation(explanation, out)

    for caveat in manifest.caveats:
        logger.warning(caveat)
    if len(candidate["quality_flags"]):
        logger.warning(f"This star is flagged: {', '.join(candidate['quality_flags'])}")
    features = explanation.features.head(top).itertuples(index=False)
    print_table(
        [">Air (A)", f">Effect ({effect_unit(manifest)})", "Strongest lines there"],
        [[f"{wavelength:.2f}", f"{effect:+.3g}", line] for wavelength, effect, line in features],
    )
    summary = f"{full_name(candidate)} scores {candidate['score']:.3f}. Effects are against"
    print_paragraph(f"{summary} {explanation.against}.")
    print_paragraph(describe_velocities(candidate))
    output.print(f"The figure is {out}", soft_wrap=True)
