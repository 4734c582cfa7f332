"""Where files come from: folders, globs, manifests, URLs and the ESO archive.

A *source* is the text by which a user names files, or by which the ledger names one file. `listing`
turns sources into files with fingerprints, and `fetching` reads those files.
"""
