# Set REELMILL_SOURCE and REELMILL_CATALOG (absolute paths or URLs), then: prefect deploy --all
name: reelmill
pull: []  # the flows come from the installed package, so a worker has nothing to fetch

definitions:
  pool: &pool
    name: reelmill
  archive: &archive
    sources: ["{{ $REELMILL_SOURCE }}"]
    catalog: "{{ $REELMILL_CATALOG }}"

deployments:
  - name: nightly
    description: Bring the catalog up to date with the archive.
    entrypoint: reelmill.flows.catalog.catalog_flow
    work_pool: *pool
    parameters: *archive
    schedules:
      - cron: "0 2 * * *"
        timezone: UTC
    concurrency_limit:
      limit: 1
      collision_strategy: CANCEL_NEW  # the run under way will do that work anyway

  - name: backfill
    description: Catalog part of an archive, chosen by dates, globs or a limit, beside the nightly run.
    entrypoint: reelmill.flows.catalog.catalog_flow
    work_pool: *pool
    parameters: *archive

  - name: evaluate
    description: Score the catalog by its recipe's benchmarks.
    entrypoint: reelmill.flows.evaluate.evaluate_flow
    work_pool: *pool
    parameters:
      catalog: "{{ $REELMILL_CATALOG }}"

  - name: model
    description: Train a model. Give `kind`, and any `labels` and `settings`.
    entrypoint: reelmill.flows.train.train_flow
    work_pool: *pool
    parameters:
      kind: w2vvpp
      catalog: "{{ $REELMILL_CATALOG }}"
