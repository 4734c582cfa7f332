"""Label tables for the tests to read."""

PAPER = """Filename,Target,Jupiter Host,Facility
ADP_2014_09_17T11_21_36.277,HD23456,N,HARPS
ADP_2014_10_02T10_00_41.887,HD179949,Y,HARPS
ADP_2016_09_22T12_25_20.615,HD179949,Y,FEROS
"""


def save(folder, text):
    (folder / "labels.csv").write_text(text, encoding="utf-8")
    return folder / "labels.csv"
