import re

import pytest
import typer
from typer.testing import CliRunner

from survey_scorer.cli import app

COMMANDS = typer.main.get_command(app).commands


def printed(*arguments):
    return CliRunner().invoke(app, arguments, env={"COLUMNS": "200"}).output


@pytest.mark.parametrize("command", [[], *([name] for name in COMMANDS)], ids=" ".join)
def test_no_help_shows_a_python_type(command):
    page = printed(*command, "--help")
    assert page.count("Show this message and exit") == 1
    assert re.findall(r"<\S+>|\b(?:bool|str|int|float|TEXT|INTEGER|FLOAT)\b|x[<>]=", page) == []


@pytest.mark.parametrize("name", COMMANDS)
def test_every_parameter_is_described_and_every_value_has_a_name(name):
    for parameter in COMMANDS[name].params:
        assert parameter.help.endswith("."), parameter.name
        assert parameter.metavar or parameter.is_flag, parameter.name


def test_the_usage_line_shows_arguments_as_the_manual_writes_them():
    assert re.search(r"diff \[OPTIONS\] DIR \[OTHER\]\s", printed("diff", "--help"))
    assert re.search(r"forget \[OPTIONS\] DIR STAR\|SOURCE\.\.\.\s", printed("forget"))


def test_a_limit_that_the_help_does_not_show_still_holds():
    assert "Invalid value for '--workers'" in printed("run", "--workers", "0")
