"""Commands that try out and create mappings."""

import os
import sys
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from integration_hub.cli.current import load_project
from integration_hub.cli.options import pairs_of
from integration_hub.cli.output import note
from integration_hub.errors import SetupError

if TYPE_CHECKING:
    from integration_hub.mapping import Mapper

app = typer.Typer()
mappings = typer.Typer(
    help="Start a mapping from a sample or a Business Central definition.", no_args_is_help=True
)
app.add_typer(mappings, name="mappings")

InputFile = Annotated[Path, typer.Argument(exists=True, dir_okay=False, readable=True)]


@app.command("map")
def map_file(
    mapping: Annotated[str, typer.Argument(help="An id or a YAML file. Add staged ones after commas.")],
    file: InputFile,
    out: Annotated[
        Path | None, typer.Option(file_okay=False, help="Write Parquet files here instead.")
    ] = None,
    message: Annotated[
        list[str] | None,
        typer.Option(metavar="NAME=VALUE", help="What $message.NAME reads, such as subject=NewOrder."),
    ] = None,
) -> None:
    """Show the documents that a mapping makes of a file, and every bad value."""
    import io

    _arrow_without_pandas()
    from integration_hub.mapping.output import write_json, write_parquet

    properties: dict[str, str | None] = {**pairs_of(message, "--message")}
    mapper = _mapper(mapping)
    with file.open("rb") as opened:
        batches = mapper.map([opened if opened.seekable() else io.BytesIO(opened.read())], [properties])
        if out is None:
            count = write_json(batches, sys.stdout.buffer, note)
        else:
            count = write_parquet(batches, out, note)
    if count:
        note(f"{count:,} {'problem' if count == 1 else 'problems'} in {file}.")
        raise typer.Exit(1)


@mappings.command()
def draft(
    sample: InputFile,
    kind: Annotated[
        str | None,
        typer.Option("--format", help="xml, json, csv, fixed or excel, if the name does not tell."),
    ] = None,
    encoding: Annotated[str | None, typer.Option(help="Of a text file that is not UTF-8.")] = None,
) -> None:
    """Print a first mapping for a sample file, to be trimmed and renamed."""
    from integration_hub.mapping.drafts.sample import draft_from_sample

    sys.stdout.buffer.write(draft_from_sample(sample, kind, encoding).encode())


@mappings.command()
def convert(
    definition: InputFile,
    code: Annotated[str | None, typer.Option(help="Which definition, if the file has several.")] = None,
    table: Annotated[str | None, typer.Option(help="Which table's field mapping, if not the first.")] = None,
) -> None:
    """Print the mapping for an exported Data Exchange definition, and list what was not carried over."""
    from integration_hub.mapping.drafts.data_exchange import convert_definition

    text, left = convert_definition(definition, code, table)
    sys.stdout.buffer.write(text.encode())
    for line in left:
        note(f"Not carried over: {line}")


def _arrow_without_pandas() -> None:
    """Arrow imports pandas to make its first array, which doubles the time to try a mapping.

    Once it has looked in vain it does not look again, unless someone asks for a DataFrame.
    """

    class NoPandas:
        def find_spec(self, name: str, *_: object) -> None:
            if name == "pandas":
                raise ImportError

    sys.meta_path.insert(0, finder := NoPandas())
    try:
        import pyarrow

        pyarrow.array([])
    finally:
        sys.meta_path.remove(finder)


def _mapper(names: str) -> Mapper:
    from pydantic import TypeAdapter

    from integration_hub.config.base import suggest
    from integration_hub.config.export_mapping import is_export_mapping
    from integration_hub.config.mapping import Mapping
    from integration_hub.config.source import Source
    from integration_hub.mapping import Mapper

    parts = [names] if Path(names).is_file() else names.split(",")
    files = {name: Path(name) for name in parts if name.lower().endswith((".yaml", ".yml"))}
    sources = {name: Source.read(path) for name, path in files.items()}
    outward = {name for name, source in sources.items() if is_export_mapping(source.data)}
    known = {
        name: source.resolve(os.environ).validate(TypeAdapter(Mapping))
        for name, source in sources.items()
        if name not in outward
    }
    if len(files) == len(set(parts)):
        folder, time_zone = _surroundings(files[parts[0]])
    else:
        definitions = load_project().definitions
        known |= definitions.mappings
        outward |= definitions.export_mappings.keys()
        folder, time_zone = definitions.folder, definitions.hub.configured_time_zone
    for name in parts:
        if name in outward:
            raise SetupError(f"'{name}' is an export mapping. To try it: ihub run ROUTE --test")
        if name not in known:
            raise SetupError(f"There is no mapping '{name}'. {suggest(name, known)}")
    return Mapper([known[name] for name in parts], time_zone=time_zone, definitions=folder)


def _surroundings(file: Path) -> tuple[Path, str | None]:
    """The folder with a lone file's lookups/ and code/, and the time zone of a hub.yaml there."""
    from pydantic import TypeAdapter

    from integration_hub.config.base import TimeZone
    from integration_hub.config.source import Source

    beside = file.absolute().parent
    folders = [beside.parent if beside.name == "mappings" else beside, Path("definitions")]
    marks = ("lookups", "code", "hub.yaml")
    folder = next((f for f in folders if any((f / mark).exists() for mark in marks)), folders[0])
    if not (folder / "hub.yaml").is_file():
        return folder, None
    # The other settings may need secrets, which trying a mapping must not.
    hub = Source.read(folder / "hub.yaml")
    if not isinstance(hub.data, dict) or "time_zone" not in hub.data:
        return folder, None
    variables = {at: name for at, name in hub.variables.items() if "time_zone" in at}
    zone = Source(hub.file, {"time_zone": hub.data["time_zone"]}, hub.lines, variables).resolve(os.environ)
    return folder, zone.validate(TypeAdapter(dict[str, TimeZone]))["time_zone"]
