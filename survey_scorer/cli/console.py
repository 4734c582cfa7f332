"""Where commands print. Markup is off, so that a star's name or a path stays text."""

from rich.console import Console

output = Console(markup=False, highlight=False, emoji=False)
errors = Console(markup=False, highlight=False, emoji=False, stderr=True)
