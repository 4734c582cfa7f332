"""The Zarr store, the plan, the Dask run and the table of scores."""
