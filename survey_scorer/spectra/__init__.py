"""One spectrum in memory, from a file's bytes to a model's input.

- `reading` opens a FITS file, and one of the `layouts` yields an `Exposure` for each spectrum.
- `stored` resamples that onto a `grid` and adds its `measurements`, to make a `StoredSpectrum`.
- `normalise` turns that into the input that a model's `preprocessing` describes.
- `flags` gives the reasons to doubt its score.
"""
