"""Works out what a star's radial velocities say about a giant planet or a stellar companion.

Velocities come from the spectra (`from_spectra`) and from users' tables (`tables`). `nights` makes
nightly means of them, `evidence` finds each star's likelihood ratio for a giant, and `updating`
applies that to the star's score. A *zero point* is the unknown offset that the velocities of one
star from one instrument share, so only differences within a zero point say anything.
"""
