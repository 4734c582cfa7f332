"""Where files come from: folders, globs, manifests, URLs and the ESO archive."""
