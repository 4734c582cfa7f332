import os
import subprocess
import sys
from pathlib import Path

import fsspec
import pytest

from survey_scorer.archives import files
from survey_scorer.archives.listing import list_sources, locate, source_in_table
from survey_scorer.archives.source import MISSING
from survey_scorer.errors import UsageError

SPECTRA = [
    "HARPS.2012-03-24T08:38:27.624_s1d_A.fits",
    "LOUD.FITS",
    "a::b.fits",
    "deep/er/packed.fits.gz",
    "night [1]/tau Ceti (2).fit",
    "star?*.fts",
    "звезда/星 é.fits",
]
OTHERS = ["._LOUD.FITS", ".Trash/old.fits", "lost+found/x.fits", "notes.txt", "a.fits.part"]


class Folder:
    """On a disk, or at a URL."""

    def __init__(self, location):
        self.fs, path = fsspec.url_to_fs(location)
        self.path = path
        self.location = self.fs.unstrip_protocol(path) if "://" in location else location

    def write(self, *names, content=b"x"):
        for name in names:
            self.fs.makedirs(f"{self.path}/{name}".rpartition("/")[0], exist_ok=True)
            if "://" in self.location:
                self.fs.pipe_file(f"{self.path}/{name}", content)
            else:
                Path(self.path, name).write_bytes(content)

    def list(self, *sources, skip=None):
        sources = [f"{self.location}/{source}" for source in sources]
        listing = list_sources(sources, skip=skip and f"{self.location}/{skip}")
        assert listing.problems == []
        return sorted(file.source.removeprefix(f"{self.location}/") for file in listing.files)


@pytest.fixture(params=["", "memory://"], ids=["disk", "url"])
def folder(request, tmp_path):
    return Folder(f"{request.param}{tmp_path}/my data [2026]")


@pytest.fixture
def disk(tmp_path):
    return Folder(str(tmp_path))


def test_a_folder_gives_its_fits_files_whatever_their_names(folder):
    folder.write(*SPECTRA, *OTHERS)
    assert folder.list("") == SPECTRA


@pytest.mark.parametrize("name", [*SPECTRA[:2], *SPECTRA[3:], "no suffix"])
def test_a_file_that_is_named_is_taken_literally(folder, name):
    folder.write(name, "night 1/tau Ceti (2).fit", "stars.fts")
    assert folder.list(name) == [name]


@pytest.mark.parametrize(
    ("pattern", "found"),
    [
        ("*.fits", [0, 2]),
        ("**/*.fits", [0, 2, 6]),
        ("**", range(7)),
        ("*", range(7)),
        ("de?p", [3]),
        ("night [1]/*", [4]),
        ("[HL]*", [0, 1]),
        ("*.none", []),
    ],
)
def test_a_glob_gives_the_fits_files_in_its_matches(folder, pattern, found):
    folder.write(*SPECTRA, *OTHERS)
    assert folder.list(pattern) == [SPECTRA[index] for index in found]


@pytest.mark.parametrize("source", ["", "*", "**/*.fits"])
def test_the_runs_own_output_is_passed_over(folder, source):
    folder.write("out/kept/a.fits", "outside/b.fits")
    assert folder.list(source, skip="out") == ["outside/b.fits"]


@pytest.mark.parametrize("source", ["absent", "absent/*.fits", "absent.csv"])
def test_a_source_that_is_not_there_is_a_problem_and_stops_no_other(folder, source):
    folder.write("a.fits")
    listing = list_sources([f"{folder.location}/{source}", folder.location])
    assert len(listing.files) == 1
    assert [problem.partition(": ")[0] for problem in listing.problems] == [
        f"{folder.location}/{source}"
    ]
    assert not listing.outage


def test_a_file_has_one_spelling_however_it_is_reached(disk, tmp_path, monkeypatch):
    disk.write("data/a.fits")
    (tmp_path / "link").symlink_to("data")
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("HOME", str(tmp_path))
    ways = ["data", "./data/", "link/a.fits", "~/data/../data", "*/*.fits", f"file://{tmp_path}"]
    for sources in [ways, *([way] for way in ways)]:
        assert [file.source for file in list_sources(sources).files] == [f"{tmp_path}/data/a.fits"]


def test_links_are_followed_but_not_round_a_loop(disk, tmp_path):
    disk.write("data/a.fits", "elsewhere/b.fits", "blob")
    (tmp_path / "data/loop").symlink_to(".")
    (tmp_path / "data/more").symlink_to("../elsewhere")
    (tmp_path / "data/c.fits").symlink_to("../blob")
    assert disk.list("data") == ["data/a.fits", "data/c.fits", "elsewhere/b.fits"]


@pytest.mark.parametrize("pattern", ["", "*.fits"])
def test_a_dead_link_is_a_problem_and_hides_no_file(disk, tmp_path, pattern):
    disk.write("b.fits")
    (tmp_path / "a.fits").symlink_to("nowhere")
    listing = list_sources([f"{tmp_path}/{pattern}"])
    assert [file.source for file in listing.files] == [f"{tmp_path}/b.fits"]
    assert listing.problems == [f"{tmp_path}/a.fits: No such file or directory"]


@pytest.mark.parametrize(("target", "fault"), [("data", "Too many levels"), ("gone", "No such")])
def test_a_broken_link_that_may_have_been_a_folder_is_a_problem(disk, tmp_path, target, fault):
    disk.write("a.fits", "z/b.fits")
    (tmp_path / "data").symlink_to(target)
    listing = list_sources([str(tmp_path), str(tmp_path / "data/c.fits")])
    assert len(listing.files) == 2
    assert listing.problems[0].startswith(f"{tmp_path}/data: {fault}")


def test_a_dead_link_in_a_manifest_is_a_problem(disk, tmp_path):
    (tmp_path / "a.fits").symlink_to("nowhere")
    disk.write("list.csv", content=b"path\na.fits\ndeleted.fits\n")
    problems = list_sources([str(tmp_path / "list.csv")]).problems
    assert problems == [f"{tmp_path}/a.fits: the link leads nowhere"]


def test_a_manifest_that_is_a_pipe_is_a_problem(tmp_path):
    os.mkfifo(tmp_path / "list.csv")
    assert "a pipe" in list_sources([str(tmp_path / "list.csv")]).problems[0]


def test_a_tilde_that_names_no_user_starts_a_files_name_in_a_manifest(disk):
    disk.write("~nouser.fits")
    disk.write("list.csv", content=b"path\n~nouser.fits\n")
    assert disk.list("list.csv") == ["~nouser.fits"]


def test_a_pipe_is_not_listed_and_a_folder_is_entered_whatever_its_suffix(disk, tmp_path):
    disk.write("a.fits/b.fits", "c.csv/d.fits")
    os.mkfifo(tmp_path / "pipe.fits")
    assert disk.list("") == disk.list("a.fits", "c.csv") == ["a.fits/b.fits", "c.csv/d.fits"]


def test_a_file_deleted_during_the_listing_is_no_problem(disk, tmp_path):
    disk.write("a.fits", "b.fits", "c.fits")
    problems = []
    found = files.find_files(str(tmp_path), skip=None, on_error=problems.append)
    next(found)
    (tmp_path / "b.fits").unlink()
    assert ([file.source for file in found], problems) == ([f"{tmp_path}/c.fits"], [])


@pytest.mark.skipif(sys.platform != "linux", reason="other systems refuse such a name")
def test_a_name_that_is_not_utf8_is_a_problem(disk, tmp_path):
    disk.write(os.fsdecode(b"caf\xe9.fits"), "good.fits")
    listing = list_sources([str(tmp_path)])
    assert len(listing.files) == 1
    assert "not UTF-8; rename it" in listing.problems[0]


def test_a_manifest_names_files_relative_to_itself_and_their_stars(folder, disk):
    folder.write(*SPECTRA[3:5])
    disk.write("far.fits")
    rows = f"\ufeffPath;Star\r\n{SPECTRA[3]};HD 1\r\n./{SPECTRA[4]};\r\ngone.fits;HD 3\r\n"
    folder.write("list.CSV", content=f"{rows}{disk.location}/far.fits;4\r\n".encode())
    listing = list_sources([f"{folder.location}/list.CSV", folder.location])
    assert [(file.source, file.star, file.fingerprint == MISSING) for file in listing.files] == [
        (f"{folder.location}/{SPECTRA[3]}", "HD 1", False),
        (f"{folder.location}/{SPECTRA[4]}", "", False),
        (f"{folder.location}/gone.fits", "HD 3", True),
        (f"{disk.location}/far.fits", "4", False),
    ]


@pytest.mark.parametrize("manifest", ["list.csv", "./list.csv", "~/list.csv", "file://{}/list.csv"])
def test_a_manifests_folder_is_found_however_it_is_named(tmp_path, monkeypatch, manifest):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("HOME", str(tmp_path))
    assert source_in_table("a/../b.fits", manifest.format(tmp_path)) == f"{tmp_path}/b.fits"


def test_a_row_that_cannot_be_reached_hides_no_other(disk, tmp_path):
    disk.write("b.fits")
    (tmp_path / "loop.fits").symlink_to("loop.fits")
    disk.write("list.csv", content=b"path\nloop.fits\nb.fits\n")
    listing = list_sources([f"{tmp_path}/list.csv"])
    assert [file.source for file in listing.files] == [f"{tmp_path}/b.fits"]
    assert "loop.fits" in listing.problems[0]


def test_a_manifest_without_paths_is_refused(disk):
    disk.write("list.csv", content=b"star\nHD 1\n")
    with pytest.raises(UsageError, match="needs a column `path`"):
        disk.list("list.csv")


def test_an_unknown_protocol_is_refused():
    with pytest.raises(UsageError, match="cannot open nonesuch://"):
        list_sources(["nonesuch://bucket/spectra"])


def test_a_fingerprint_changes_with_the_file_and_not_with_the_way_to_it(folder):
    folder.write("a.fits")
    [before] = list_sources([folder.location]).files
    assert locate(before.source) == before
    folder.write("a.fits", content=b"longer")
    assert locate(before.source).fingerprint != before.fingerprint


def test_local_files_need_no_eso_library(disk):
    disk.write("a.fits")
    script = (
        "import sys; from survey_scorer.archives import fetching, listing;"
        "fetching.Fetcher().read(listing.list_sources(sys.argv[1:]).files[0], len, limit=9);"
        "print({'pyvo', 'requests'} & {*sys.modules})"
    )
    assert subprocess.check_output([sys.executable, "-c", script, disk.location]) == b"set()\n"


def test_a_manifest_whose_positions_are_not_read_says_so(tmp_path, caplog):
    (tmp_path / "list.csv").write_text("path,RA1950,DE1950\na.fits,10,20\n")
    assert list_sources([str(tmp_path / "list.csv")]).files[0].ra is None
    assert "has `ra1950`, but its positions were not read" in caplog.text
