from survey_scorer.tables import read_table


def save(folder, content, name="table.csv"):
    path = folder / name
    path.write_bytes(content.encode() if isinstance(content, str) else content)
    return path


def read(folder, content, *required, name="table.csv"):
    return read_table(save(folder, content, name), required)
