"""Where files come from: folders, globs, manifests and URLs."""
