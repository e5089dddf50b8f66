"""The steps of the job, as plain functions that know nothing of Prefect or Dask."""
