"""The web page of a run, and what changed since the run before."""
