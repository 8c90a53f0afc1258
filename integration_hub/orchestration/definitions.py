"""The module that `workspace.yaml` names."""

import gc

from integration_hub.orchestration.build import build_definitions
from integration_hub.orchestration.forking import fork_runs_if_asked

fork_runs_if_asked()
# Definitions last as long as the process, and searching them for garbage would slow each run's start.
gc.disable()
try:
    defs = build_definitions()
finally:
    gc.freeze()
    gc.enable()
