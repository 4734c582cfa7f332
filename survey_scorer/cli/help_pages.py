"""Help pages that show each value by its name, such as DIR or N, and never by its Python type.

Typer has no setting for this, so these classes give it amended copies of the parameters to draw.
"""

from copy import copy
from typing import Any

from typer.core import TyperCommand, TyperGroup


class PlainCommand(TyperCommand):
    """A command whose help and usage line show only the `metavar` of each parameter."""

    def format_help(self, ctx: Any, formatter: Any) -> None:
        TyperCommand.format_help(_without_types(self, ctx), ctx, formatter)

    def collect_usage_pieces(self, ctx: Any) -> list[str]:
        arguments = [param for param in self.params if param.param_type_name == "argument"]
        return ["[OPTIONS]", *(str(argument.metavar) for argument in arguments)]


class PlainGroup(TyperGroup):
    """The program itself, whose help lists the commands."""

    def format_help(self, ctx: Any, formatter: Any) -> None:
        TyperGroup.format_help(_without_types(self, ctx), ctx, formatter)


def _without_types(command: Any, ctx: Any) -> Any:
    """Copy a command, for drawing only. Its own parameters go on checking what is typed."""
    shown = copy(command)
    shown.params = [copy(param) for param in command.get_params(ctx)]
    shown.add_help_option = False  # `--help` is among the copies
    for param in shown.params:
        param.min = param.max = None  # or a limit is shown as `[x>=1]`
        if param.param_type_name == "argument":
            param.display_type_rich = lambda ctx: None
        elif param.is_flag:
            param.metavar = ""
    return shown
