storage:
  postgres: {postgres_url: {env: HUB_DAGSTER_DB}}
run_launcher:
  module: integration_hub.orchestration.launcher
  class: CeleryRunLauncher
  config: {broker: {env: HUB_BROKER}, backend: {env: HUB_BROKER}, default_queue: dagster}
