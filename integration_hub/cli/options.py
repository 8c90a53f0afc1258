"""What several commands take."""

import typer


def pairs_of(given: list[str] | None, option: str) -> dict[str, str]:
    if any("=" not in pair for pair in given or []):
        raise typer.BadParameter("write it as NAME=VALUE", param_hint=option)
    return dict(pair.split("=", 1) for pair in given or [])
