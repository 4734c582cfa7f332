"""One run: its settings, plan, tasks and cluster."""
