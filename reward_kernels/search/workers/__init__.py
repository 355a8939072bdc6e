"""The processes that train a study's candidates, here or on a Dask cluster."""
