"""Tells which star each spectrum is of, and what is known of that star.

Three words recur in this package:

- A *key* is one name of a star in a normal form, such as `HD 75732` for `hd075732_std`.
- An *identity* is what all the keys that surely name one star share: `HD 1 A` and `HD 1` have one.
- A *display name* is the name under which a star is published, in the column `star`.

`grouping` makes stars of spectra, `matching` finds those stars in a table, and `planets` says what
is known of their planets. `regions` divides a large survey so that this can be done in parts.
"""
