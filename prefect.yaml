# Deployments for a Prefect server with a work pool named rowloom. docs/running.md has the commands.
name: rowloom
# Workers use the rowloom that is installed beside them.
pull: []

deployments:
  - name: nightly
    description: Publishes a new snapshot if the source or the configuration has changed.
    entrypoint: rowloom.flows.synthesis.synthesize
    parameters: &parameters
      config: "{{ $ROWLOOM_CONFIG }}"
    schedules:
      - {cron: "0 2 * * *", timezone: UTC}
    concurrency_limit: {limit: 1, collision_strategy: CANCEL_NEW}
    work_pool: {name: rowloom}

  - name: on-demand
    description: The same run, started by hand. Set accept_changes to take the source as the new contract.
    entrypoint: rowloom.flows.synthesis.synthesize
    parameters: *parameters
    concurrency_limit: {limit: 1, collision_strategy: ENQUEUE}
    work_pool: {name: rowloom}
