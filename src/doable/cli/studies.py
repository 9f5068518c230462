"""`--study`: an experiment, or a study of another population, with its table."""

from doable.api.studies import Study
from doable.cli.options import listed, settings
from doable.cli.table import TABLE_SETTINGS, described_table
from doable.core.errors import DoableError

_EXAMPLE = "trial.csv; do=X; population=trial; differs=Age,Sex"


def read_study(text: str) -> Study:
    """Read a study from a table's path and its settings, such as "trial.csv; do=X; weights=w"."""
    path, given = settings("study", text, ("do", "population", "differs", *TABLE_SETTINGS), _EXAMPLE)
    do, differs, population = (
        listed(given.pop("do", None)),
        listed(given.pop("differs", None)),
        given.pop("population", [""]),
    )
    if len(population) > 1:
        raise DoableError("--study has population twice; keep one")
    if path is None and given:
        raise DoableError(f'--study has {next(iter(given))}, but no table; put its path first, as in "{_EXAMPLE}"')
    table = None if path is None else described_table("study", path, given)
    return Study(do, table, population=population[0], differs=differs)
