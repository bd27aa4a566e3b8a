# Deployments for a Prefect server with a work pool named rowloom. docs/production.md has the commands.
# Runs that overlap wait for the pipeline's lock, so none needs a concurrency limit.
name: rowloom
# Workers use the rowloom that is installed beside them.
pull: []

deployments:
  - name: nightly
    description: Refits what has drifted, grown by 2% or reached max_age, and publishes it.
    entrypoint: rowloom.flows.synthesis.synthesize
    parameters: {config: &config "{{ $ROWLOOM_CONFIG }}", scheduled: true}
    schedules: [{cron: "0 2 * * *", timezone: UTC}]
    work_pool: &pool {name: rowloom}

  - name: on-demand
    description: Refits whatever has changed. Set accept_changes to take the source as the new contract.
    entrypoint: rowloom.flows.synthesis.synthesize
    parameters: {config: *config}
    work_pool: *pool

  - name: contest
    description: Attacks all releases of each table together, and lets every generator challenge the champion.
    entrypoint: rowloom.flows.synthesis.synthesize
    parameters: {config: *config, scheduled: true, contest: true}
    schedules: [{cron: "0 4 * * 0", timezone: UTC}]
    work_pool: *pool

  - name: sample
    entrypoint: rowloom.flows.deployments.sample
    parameters: {config: *config}
    work_pool: *pool

  - name: promote
    entrypoint: rowloom.flows.deployments.promote
    parameters: {config: *config}
    work_pool: *pool

  - name: retention
    entrypoint: rowloom.flows.deployments.prune
    parameters: {config: *config}
    schedules: [{cron: "0 6 * * 0", timezone: UTC}]
    work_pool: *pool
