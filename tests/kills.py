"""Killing a command at a chosen moment, as far as its output folder can tell."""

import contextlib

import pytest

from survey_scorer.results.output import Output


class Killed(BaseException):
    pass


def survives(command, writes):
    """Run `command`, and let only its first `writes` changes to an output folder happen.

    Every later one fails too, so nothing is cleared up. Gives whether it ran to its end.
    """
    left = [writes]

    def count_change():
        left[0] -= 1
        if left[0] < 0:
            raise Killed

    def mortal(change):
        def attempt(output, name, *content):
            if content or output.exists(name):
                count_change()
            return change(output, name, *content)

        return attempt

    @contextlib.contextmanager
    def mortal_draft(output, name, draft=Output.draft):
        with draft(output, name) as path:
            yield path
            count_change()

    with pytest.MonkeyPatch.context() as patch, contextlib.suppress(Killed):
        patch.setattr(Output, "write", mortal(Output.write))
        patch.setattr(Output, "remove", mortal(Output.remove))
        patch.setattr(Output, "draft", mortal_draft)
        command()
    return left[0] >= 0
