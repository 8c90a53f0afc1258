"""Just past each limit on definitions and on the files that they are drafted from."""

from integration_hub.config.source import Source
from integration_hub.mapping.drafts.data_exchange import convert_definition
from integration_hub.mapping.drafts.sample import draft_from_sample
from integration_hub_tests.limits.capped import limit
from integration_hub_tests.mapping.helpers import load
from integration_hub_tests.mapping.writers import helpers as writers
from integration_hub_tests.projects import load_project


def sparse(path, size):
    with path.open("wb") as file:
        file.truncate(size)
    return path


def read(folder, text):
    (folder / "a.yaml").write_text(text)
    return Source.read(folder / "a.yaml").file


@limit("A definition file", "config.source:MAX_BYTES", "{MB}", "larger than 1 MB")
def large_definition(most, folder):
    Source.read(sparse(folder / "a.yaml", most + 1))


@limit(
    "Nesting in a definition, with aliases expanded", "config.source:MAX_DEPTH", "{} levels", "levels deep"
)
def deep_definition(most, folder):
    return read(folder, f"a: {'[' * (most + 1)}{']' * (most + 1)}")


@limit(
    "Nesting in a definition, with aliases expanded", "config.source:MAX_DEPTH", "{} levels", "levels deep"
)
def deep_aliases(most, folder):
    return read(folder, "a0: &a0 x\n" + "".join(f"a{n + 1}: &a{n + 1} [*a{n}]\n" for n in range(most)))


@limit("Values in a definition, with aliases expanded", "config.source:MAX_VALUES", "{}", "more than 200,000")
def many_values(most, folder):
    return read(folder, f"a: &a [{'1,' * 999}]\nb: [{'*a,' * (most // 1000 - 1)}]")


@limit("An id, or our name for a company", "config.loader:MAX_ID", "{} characters", "up to 100")
def long_id(most, folder):
    load_project(folder, {f"connections/{'c' * (most + 1)}": {"type": "folder", "path": "."}})


@limit("A formula", "config.mapping.formulas:MAX_LENGTH", "{} characters", "a formula has at most")
def long_formula(most, folder):
    load(f"{{format: csv, fields: {{a: {{formula: '{'1' * (most + 1)}', type: decimal}}}}}}")


@limit("Columns of a sheet, and a column's number", "config.mapping.review:MAX_COLUMNS", "{}", "from 1 to")
def far_column(most, folder):
    load(f"{{format: csv, fields: {{a: '{most + 1}'}}}}")


@limit("A fixed-width record in an export", "config.outputs:MAX_RECORD", "{} characters", "10,?000")
def long_record(most, folder):
    writers.load(f"{{format: fixed, fields: {{a: {{to: 1-{most + 1}}}}}}}")


@limit("A sample to draft a mapping from", "mapping.drafts.sample:MAX_SAMPLE", "{MB}", "smaller sample")
def large_sample(most, folder):
    draft_from_sample(sparse(folder / "a.csv", most + 1), None, None)


@limit(
    "A data exchange definition to convert", "mapping.drafts.data_exchange:MAX_BYTES", "{MB}", "larger than"
)
def large_exchange_definition(most, folder):
    convert_definition(sparse(folder / "a.xml", most + 1))
