import pytest

from survey_scorer.errors import UsageError
from survey_scorer.results.output import CANDIDATES, Output
from survey_scorer.results.published import FORMAT_VERSION, with_provenance
from survey_scorer.stars.list_columns import arrow_backed_frame
from survey_scorer.targets import candidates_file, lookup
from survey_scorer.targets.candidates import nullable_frame
from survey_scorer.targets.candidates_file import CandidatesFile
from survey_scorer.targets.lookup import StarRows, find_candidate
from survey_scorer.targets.ranking import rank_stars
from tests.skies import Sky


def test_a_large_catalogue_gives_a_stars_rows_from_those_near_it_alone(tmp_path, monkeypatch):
    monkeypatch.setattr(lookup, "SPECTRA_PER_REGION", 10)
    monkeypatch.setattr(lookup, "_MOST_COMPARED", 10)
    monkeypatch.setattr(candidates_file, "_ROWS_PER_PAGE", 50)
    sky = Sky(0, tmp_path, repeats=2)
    scores, listed = sky.scores, sky.references.stars
    table = rank_stars(
        arrow_backed_frame(scores), sky.manifest, sky.references.hosts, listed
    ).candidates
    Output(tmp_path).write_table(
        CANDIDATES, with_provenance(table, {"format_version": FORMAT_VERSION})
    )
    catalogue, stars = CandidatesFile(tmp_path), nullable_frame(table)

    def pages(columns):
        return [
            page.select(columns or scores.column_names) for page in (scores[:100], scores[100:])
        ]

    hosts = stars["host_name"][stars["known_host"].fillna(False)]
    names = [*stars["star"][stars["star"].str.match("HD|J|night|/")][::3], *hosts]
    whole = StarRows(scores.to_pandas(), stars, star_table=listed)
    near = StarRows.read(pages, names, catalogue, star_table=listed)
    assert 10 < len(names) < len(near._scores) < len(scores)
    for name in stars["star"][stars["star"].isin(names)]:
        assert near.rows(name)["source"].tolist() == whole.rows(name)["source"].tolist()
    with pytest.raises(UsageError, match="not the name of any star"):
        StarRows.read(pages, ["HD 2"], catalogue, star_table=listed).rows("HD 2")

    last = stars[stars["star"].str.fullmatch(r"DESI \d{4}")].iloc[-1]
    assert find_candidate(catalogue, last["star"].lower()).name == last.name
    with pytest.raises(UsageError, match=f"did you mean '{last['star']}'"):
        find_candidate(catalogue, f"{last['star']}9")
