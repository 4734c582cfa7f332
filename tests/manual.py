"""Reading the steps of a page of the manual, and carrying them out as a reader would."""

import re
import shlex
import subprocess
import sys
from dataclasses import dataclass
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[1]
#: Stands in for the table that the manual has its reader download as `pscomppars.csv`.
PLANETS = "pl_name,hostname,ra,dec,pl_bmassj,pl_bmassjlim\nb,HD 217014,344.37,20.77,0.46,0\n"
STEP = re.compile(
    r"^```python\n(?P<python>(?s:.*?))^```"
    r"|^```text\n(?P<shown>(?s:.*?))^```"
    r"|^cat > (?P<name>\S+) <<END\n(?P<content>(?s:.*?))^END$"
    r"|^(?:    )?survey-scorer (?P<command>[a-z]+\b.*)",
    re.MULTILINE,
)
NUMBER = re.compile(r"(?<![\w.])[+-]?\d+\.(\d+)")


@dataclass
class Command:
    arguments: list[str]

    def carry_out(self):
        return printed_by(["-m", "survey_scorer", *self.arguments])


@dataclass
class Snippet:
    code: str

    def carry_out(self):
        return printed_by(["-c", self.code])


@dataclass
class NewFile:
    name: str
    content: str

    def carry_out(self):
        Path(self.name).write_text(self.content)
        return ""


@dataclass
class Shown:
    """What the page says that the step before it prints."""

    text: str

    def check(self, printed):
        """The words must be the same. Another processor may round a last digit the other way."""
        shown_words, shown_numbers = words_and_numbers(self.text)
        words, numbers = words_and_numbers(printed)
        assert shown_words, "the page shows nothing"
        assert shown_words in words
        first = words[: words.index(shown_words)].count("#")
        for shown, real in zip(shown_numbers, numbers[first:], strict=False):
            last_digit = 10.0 ** -len(shown[1])
            assert float(real[0]) == pytest.approx(float(shown[0]), abs=1.5 * last_digit)


def words_and_numbers(text):
    """The text on one line with `#` for each decimal number, and the matches of those numbers."""
    return " ".join(NUMBER.sub("#", text).split()), list(NUMBER.finditer(text))


def printed_by(arguments):
    done = subprocess.run([sys.executable, *arguments], capture_output=True, text=True)
    assert done.returncode == 0, f"{arguments}: {done.stderr}"
    return done.stdout


def steps_in(text):
    steps = []
    for found in STEP.finditer(text.replace("\\\n", " ")):
        if found["python"]:
            steps.append(Snippet(found["python"]))
        elif found["name"]:
            steps.append(NewFile(found["name"], found["content"]))
        elif found["command"]:
            steps.append(Command(shlex.split(found["command"], comments=True)))
        else:
            steps.append(Shown(found["shown"]))
    return steps


def follow(steps):
    """Carry out the steps in the working directory, and check whatever output they show."""
    printed = ""
    for step in steps:
        if isinstance(step, Shown):
            step.check(printed)
        else:
            printed = step.carry_out()
