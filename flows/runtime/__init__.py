"""What the flows run on: Prefect's server, Dask, signals and progress."""
