from integration_hub_tests.flows.datasets.conftest import world  # noqa: F401
from integration_hub_tests.flows.exports.test_events import hooked  # noqa: F401
from integration_hub_tests.flows.imports.conftest import bc  # noqa: F401
