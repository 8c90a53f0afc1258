"""Dagster loads all its migration scripts anew for each SQLite file that it opens, six times in one run."""

from functools import cache

from alembic.config import Config
from alembic.script import ScriptDirectory

_DAGSTERS = "dagster:_core/storage/alembic"


@cache
def load_revisions_once() -> None:
    """Any other user of Alembic in the process is served as before."""
    from_config, config = ScriptDirectory.from_config, Config()
    config.set_main_option("script_location", _DAGSTERS)
    scripts = from_config(config)
    scripts.get_heads()

    def shared(config: Config) -> ScriptDirectory:
        return scripts if config.get_main_option("script_location") == _DAGSTERS else from_config(config)

    ScriptDirectory.from_config = staticmethod(shared)  # type: ignore[method-assign]
