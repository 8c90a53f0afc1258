"""Code tables: the CSV files in definitions/lookups/."""

from pathlib import Path

from integration_hub.config.mapping.fields import Lookup
from integration_hub.config.mapping.formats import Csv
from integration_hub.errors import SetupError
from integration_hub.mapping.formats.delimited import Delimited
from integration_hub.mapping.rows import PayloadError, texts


def read_code_table(lookup: Lookup, definitions: Path) -> dict[str, str]:
    # An id does not say in which subfolder its file lies.
    found = min(definitions.glob(f"lookups/**/{lookup.table}.[cC][sS][vV]"), default=None)
    name = found.relative_to(definitions).as_posix() if found else f"lookups/{lookup.table}.csv"
    key, value = lookup.key or "1", lookup.value or "2"
    try:
        grid = Delimited(Csv(type="csv"), [key, value], even=True).read([(definitions / name).read_bytes()])
    except OSError as error:
        raise SetupError(f"{definitions / name} cannot be read: {error.strerror}.") from None
    try:
        grid.raise_faults()
    except PayloadError as error:
        advice = "A code table is a UTF-8 file with a header and at least two columns."
        fault = error.fault
        parts = filter(None, [name, fault.place, fault.remedy.problem if fault.remedy else fault.reason])
        raise SetupError(f"{': '.join(parts)}. {advice}") from None
    table: dict[str, str] = {}
    rows = zip(
        grid.lines.tolist(),
        grid.body,
        texts(grid.cells[key].text),
        texts(grid.cells[value].text),
        strict=True,
    )
    for line, in_body, code, replacement in rows:
        code, replacement = (code or "").strip(), (replacement or "").strip()
        if in_body and code and table.setdefault(code, replacement) != replacement:
            raise SetupError(f"{name}: line {line}: '{code}' already stands for '{table[code]}'. Keep one.")
    return table
