"""No row of a text table is lost or shifted, and each is known by its line."""

import gzip
import random

import pandas as pd
import pytest

from survey_scorer.errors import UsageError
from survey_scorer.stars.star_tables import read_stars
from tests.tables.saving import read, save

#: More rows than any parser reads at a time. pandas 2 begins a chunk on the row after them.
MANY = 2**18 - 1
CELLS = {
    "star": ["HD 1", "007", "µ Ara", "BD+20 307", "Barnard's star"],
    "note": ["star", "a, b", "x;y", "p|q", '5" disc', "no #1", "two\nlines", "mag", None],
    "n": [-5, 0, 12, None],
    "RA, deg": [0.0625, 12.5, -3.25, None],
}
TITLES = [[], ["My list"], ["My stars, by night", "Exported,2026-01-01", ""], ['# a "quote', "#"]]


def saved_by_someone(seed):
    """The text of a random table in a random dialect, and its rows by their lines."""
    choose = random.Random(seed).choice
    separator = choose(",;\t| ")
    mark = choose(".,") if separator in ";\t" else "."
    gap = separator + choose(["", " "])
    always_quote, cut_short, ending = choose([0, 1]), choose([0, 1]), choose(["", "", separator])
    headings = choose([["star"], ["star", "n"], list(CELLS), list(CELLS)[::-1]])

    def cell(value):
        text = str(value).replace(".", mark) if isinstance(value, float) else str(value)
        if value is None:
            return '""' if separator == " " else ""
        if always_quote or {separator, '"', "\n"} & set(text):
            return '"' + text.replace('"', '""') + '"'
        return text

    def line(values):
        if len(headings) == 1:
            return cell(values[0])
        while cut_short and separator != " " and values[-1] is None:
            values = values[:-1]
        return gap.join(map(cell, values)) + ending

    text, rows = "\n".join([*choose(TITLES), line(headings)]), {}
    for _ in range(choose([1, 3, 60])):
        text += choose(["", "", "", "\n", "\n  ", '\n# note, "x']) + "\n"
        row = rows[text.count("\n") + 1] = [choose(CELLS[heading]) for heading in headings]
        text += line(row)
    text = choose(["", "\ufeff"]) + text + choose(["", "\n", "\n\n"])
    return text.replace("\n", choose(["\n", "\r\n", "\r"])), rows


def test_every_row_comes_back_on_its_line_however_the_table_was_saved(tmp_path):
    for seed in range(200):
        text, rows = saved_by_someone(seed)
        content, name = (text, "t.csv") if seed % 9 else (gzip.compress(text.encode()), "t.csv.gz")
        table = read(tmp_path, content, *["star"][: seed % 2], name=name).astype(object)
        found = dict(
            zip(table.index, table.where(table.notna(), None).values.tolist(), strict=True)
        )
        assert found == rows, text


@pytest.mark.parametrize(
    ("row", "message"),
    [
        ("B,3,5,x", "4 values for 3 columns"),
        ("B,3,x,,,y", "6 values for 3 columns"),
        ('B,"3,x', "a quote is opened and never closed"),
    ],
)
def test_a_fault_far_down_is_refused_with_its_line(tmp_path, row, message):
    with pytest.raises(UsageError, match=f"row {MANY + 2}: {message}"):
        read(tmp_path, "star,v,note\n" + "A,1,x\n" * MANY + f"{row}\nC,2,y\n")


def test_a_first_quote_and_a_first_word_far_down_are_read(tmp_path):
    table = read(tmp_path, "star,v\n" + "A,1\n" * MANY + '"B, C",faint\nD')
    assert len(table) == MANY + 2
    assert table[-2:].values.tolist() == [["B, C", "faint"], ["D", pd.NA]]


@pytest.mark.parametrize(
    "rows", ['A,"open\nB,"closed"\n', 'A,"open\nB,"open\n', 'A,"\nB,"\n', 'A,"open\nB,x\n']
)
def test_a_stray_quote_swallows_no_row(tmp_path, rows):
    with pytest.raises(UsageError, match="row 3: a quote is opened and never closed"):
        read(tmp_path, f"star,note\nZ,first\n{rows}")


def test_rows_that_are_all_too_long_do_not_displace_the_header(tmp_path):
    with pytest.raises(UsageError, match="row 2: 3 values for 2 columns"):
        read(tmp_path, "star,feh\nA,0,25\nB,0,31\nC,0,12\n")


def test_a_row_that_has_a_headings_word_is_not_the_header(tmp_path):
    table = read(tmp_path, "_RAJ2000,_DEJ2000,type\n1,2,galaxy\n3,4,star\n")
    assert table["type"].tolist() == ["galaxy", "star"]


@pytest.mark.parametrize(
    "text", ["HD 10700\nHD 4628\n", "Stern,V\nHD 10700,3.5\nHD 1,4\n", "Stern;V\nStar 1;3.5\n"]
)
def test_a_stars_name_is_not_split_into_a_header(tmp_path, text):
    with pytest.raises(UsageError, match="needs a column of names"):
        read_stars(save(tmp_path, text))


@pytest.mark.parametrize("row", ["2455000.9  -1.2  1.0", "26.017,-15.9", "1.5e+01;2"])
def test_a_table_of_numbers_with_no_header_is_told_so(tmp_path, row):
    with pytest.raises(UsageError, match="needs a header"):
        read(tmp_path, f"{row}\n{row}\n")


def test_a_row_that_begins_with_a_spreadsheets_error_is_no_comment(tmp_path):
    table = read(tmp_path, "vmag,star\n#N/A,A\n#TODO! check\n#DIV/0!,B\n  #12,C\n")
    assert table["star"].tolist() == ["A", "B", "C"]


def test_a_row_above_the_header_is_left_out_with_a_warning(tmp_path, caplog):
    assert read(tmp_path, "A,3.5\nstar,v\nB,4\n")["star"].tolist() == ["B"]
    assert "row 1: left out, as the header is row 2" in caplog.text


def test_random_text_is_read_or_else_refused_with_a_message(tmp_path):
    pieces = ["star", "ra", "dec", "1", "0,5", "deg", "\n", *',;\t| \n\r"#-\\\xa0\x0c']
    outcomes = set()
    for seed in range(300):
        try:
            read(tmp_path, "".join(random.Random(seed).choices(pieces, k=seed % 25)))
            outcomes.add("read")
        except UsageError:
            outcomes.add("refused")
    assert outcomes == {"read", "refused"}


def test_a_blank_among_lined_up_columns_shifts_no_value(tmp_path):
    text = "star   vmag  feh\nA      3.5   0.1\nB      4.5\n"
    assert read(tmp_path, text)["vmag"].tolist() == [3.5, 4.5]
    with pytest.raises(UsageError, match="row 4: 2 values for 3 columns; write `nan`"):
        read(tmp_path, text + "C            0.2\n")


@pytest.mark.parametrize("first", ["A,mag", "A,-", ",K"])
def test_a_first_row_is_not_taken_for_units(tmp_path, first):
    assert read(tmp_path, f"star,note\n{first}\n--,--\nB,x\n").index.tolist() == [2, 4]
