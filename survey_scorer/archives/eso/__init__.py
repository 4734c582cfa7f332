"""The ESO science archive: selecting products through TAP, and downloading them."""
