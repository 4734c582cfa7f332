import json
import re
import shutil

import numpy as np
import pytest

from survey_scorer.errors import UsageError
from survey_scorer.report import table
from survey_scorer.report.figures import velocity_figure
from survey_scorer.report.page import write_report
from survey_scorer.results.output import Output
from survey_scorer.results.published import read_velocities_of
from tests.files import write_star
from tests.targets.lists import observers_list
from tests.targets.surveys import AWKWARD_NAMES, hosts_in, publish, spectrum

HOSTILE = '</script><img src=x onerror="document.title=1"><!--'


def page_of(out, **options):
    write_report(out, **options)
    return (out / "report.html").read_text(encoding="utf-8")


def words_of(page, section):
    inner = re.search(rf'<section id="{section}">(.*?)</section>', page, re.DOTALL)[1]
    return " ".join(re.sub("<[^>]*>", " ", inner).split())


def rows_of(page):
    return json.loads(re.search(r'application/json">(.*?)</script>', page)[1])["rows"]


@pytest.fixture
def awkward(tmp_path):
    spectra = [spectrum(f"HD {n}", n / 101, teff=7000.0 - 61 * n) for n in range(1, 101)]
    spectra += [spectrum(name, 0.999) for name in (*AWKWARD_NAMES, HOSTILE)]
    spectra += [spectrum("Vesta", quality_flags=["sun"])]
    spectra += [spectrum(status="rejected", score=None, cause="<b>odd", source="/<i>.fits")]
    publish(tmp_path / "out", spectra[1:100])
    return publish(tmp_path / "out", spectra, hosts_in(tmp_path))


def test_the_report_tells_what_a_second_run_did(nightly, archive, tmp_path):
    nightly()
    write_star(archive / "4.fits", 4)
    (archive / "notes.fits").write_text("not a spectrum")
    record = nightly()
    page = page_of(tmp_path / "out", top=2)
    [cause] = record.reasons["rejected"]
    assert "listed 6 files, read 2" in words_of(page, "run")
    assert f"1 rejected {cause} notes.fits" in words_of(page, "run")
    assert "1 new, 0 moved" in words_of(page, "changes")
    assert sum("new" in row[-2] for row in rows_of(page)) == 1
    drawn = re.findall(r'src="([^"]*)" alt="Spectrum and votes', page)
    assert [0 < len(image) < 120_000 for image in drawn] == [True, True]
    assert "Its weights are untrained" in page
    assert "5 of these stars are simulated" in page


def test_the_report_explains_only_the_columns_that_it_has(tmp_path):
    bare = page_of(publish(tmp_path / "bare", [spectrum("HD 1", 0.2)]), top=0)
    full = page_of(observers_list(tmp_path / "full"), top=0)
    for words in "Searched is the", "Companion is the", "Known planets are":
        assert words in full
        assert words not in bare
    assert "no table of planets, so that may include" in words_of(bare, "selection")
    assert "no table of planets" not in full


def test_the_report_names_the_stars_that_went_also_after_an_idle_run(nightly, archive, out):
    nightly()
    write_star(archive / "0.fits", 7)
    nightly()
    nightly()
    changes = words_of(page_of(out, top=0), "changes")
    assert "1 new, 0 moved, 1 gone" in changes
    assert "HD 1000 gone" in changes


def test_users_text_is_escaped_and_nothing_is_fetched(awkward):
    page = page_of(awkward)
    assert {HOSTILE, *AWKWARD_NAMES} <= {row[1] for row in rows_of(page)}
    assert page.count("<script") == page.count("</script>") == 2
    assert not re.search(r"<b>odd|<i>|<img src=x", page)
    assert not re.search(r'https?://|(src|href)="(?!data:)', page)


def test_a_run_with_no_scored_file_has_a_report(tmp_path):
    out = publish(tmp_path / "out", [spectrum(status="failed", score=None, cause="timeout")])
    assert "1 failed timeout" in words_of(page_of(out), "run")


def test_the_report_of_10000_stars_is_under_10_mb(tmp_path):
    rng = np.random.default_rng(0)
    spectra = [
        spectrum(
            f"HD {100_000 + n}", score, ra=360 * x, dec=120 * y - 90, teff=5000 + n / 9, feh=x,
            line_fwhm_kms=9 + y, ca_hk_index=x,
        )
        for n, (score, x, y) in enumerate(rng.random((10_000, 3)))
    ]  # fmt: skip
    page = page_of(publish(tmp_path / "out", spectra))
    assert len(rows_of(page)) == 10_000
    assert len(page.encode()) < 4_000_000  # which leaves 120 kB for each of 50 stars' figures


def test_the_table_ends_before_the_page_grows_too_large(awkward, monkeypatch):
    monkeypatch.setattr(table, "MOST_BYTES", 2000)
    page = page_of(awkward, top=0)
    assert len(re.search(r'"rows":(.*?),"flags"', page)[1]) <= 2002
    assert f"holds the best {len(rows_of(page))} of 107" in page


def test_a_filtered_report_shows_the_proposals_list(tmp_path):
    out = observers_list(tmp_path / "out")
    page = page_of(out, max_vmag=9, min_dec=-35, top=2)
    first, second = rows_of(page)
    assert {"HD 1", "51 Peg", "22:57:28.0", "+20:46:08", "5.46", "HD 1 b, c"} < {*map(str, first)}
    assert second[1] == "HD 2"
    words = words_of(page, "selection")
    assert "The best 2 ranked stars" in words
    assert "V = 9 or brighter a declination of at least -35°" in words
    assert "Expected new giants: 0.50" in words
    assert "Left out for lack of a position: 1 star" in words
    assert re.findall(r'alt="Velocities of (.*?)"', page) == ["HD 1"]
    assert "raise its probability of a giant from 0.300 to 0.900" in words_of(page, "best")
    assert rows_of(page_of(out, max_vmag=1)) == []


def test_velocities_are_drawn_about_each_instruments_zero_point(tmp_path):
    nights = read_velocities_of(Output(observers_list(tmp_path / "out")), ["HD 1"])
    (axes,) = velocity_figure(nights).axes
    assert [text.get_text() for text in axes.get_legend().texts] == ["HARPS", "_$HIRES<b>"]
    for bars in axes.containers:
        assert bars.has_yerr
        assert np.mean(bars.lines[0].get_ydata()) == pytest.approx(0, abs=1e-6)
    assert len({bars.lines[0].get_marker() for bars in axes.containers}) == 2


@pytest.mark.integration
@pytest.mark.parametrize("width", [390, 1280])
def test_the_page_does_not_scroll_sideways_in_chromium(awkward, tmp_path, width):
    from playwright.sync_api import sync_playwright

    listed = observers_list(tmp_path / "list")
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=shutil.which("chromium"))
        page = browser.new_page(offline=True, viewport={"width": width, "height": 800})
        for path in write_report(awkward), write_report(listed, max_vmag=9):
            page.goto(f"file://{path}")
            assert page.evaluate("document.documentElement.scrollWidth") == width
        assert page.eval_on_selector(".scroll", "box => box.scrollWidth <= box.clientWidth")
        assert all(page.is_visible(f"td.{name}") for name in ("ra", "vmag", "known_planets"))
        page.click("th.dec")
        assert page.locator("td.dec").all_text_contents()[:2] == ["+20:46:08", "-15:56:15"]


def test_the_report_cannot_replace_a_table(awkward):
    with pytest.raises(UsageError, match=r"in \.html"):
        write_report(awkward, awkward / "scores.parquet")


@pytest.mark.integration
def test_the_table_sorts_searches_and_stays_text_in_chromium(awkward):
    from playwright.sync_api import sync_playwright

    def names():
        return page.locator("#candidates td.star").all_text_contents()

    chromium = shutil.which("chromium")
    assert chromium, "this test needs Chromium"
    with sync_playwright() as playwright:
        page = playwright.chromium.launch(executable_path=chromium).new_page(offline=True)
        trouble, requests = [], []
        for event in ("pageerror", "console", "dialog"):
            page.on(event, lambda what: trouble.append(what))
        page.on("request", lambda request: requests.append(request.url))
        page.goto(f"file://{write_report(awkward)}")

        assert set(names()[:6]) == {HOSTILE, *AWKWARD_NAMES}
        assert page.text_content("#count") == "10 of 107 shown"
        page.click("#more")
        assert len(names()) == 40
        page.click("th.teff")
        assert names()[:2] == ["HD 1", "HD 2"]
        page.click("th.teff")
        assert names()[:2] == ["HD 100", "HD 99"]  # 900 K and 961 K: as numbers, and blanks last
        for typed, found in (("hd10", ["HD 100", "HD 10"]), ("known giant", ["HD 1"])):
            page.fill("#search", typed)
            assert names() == found
        assert page.evaluate("[...document.images].every((image) => image.naturalWidth > 0)")
        assert page.title() == "Giant-planet candidates: out"
        assert not trouble
        assert [url for url in requests if not url.startswith("data:")] == [page.url]
