"""One spectrum in memory: readers, the grid, numba kernels and measurements."""
