"""What the user says of a table: where it is, how it was sampled, and how its columns are to be read."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, fields, replace
from datetime import date
from numbers import Real
from typing import NoReturn

from doable.core.errors import DoableError, nearest
from doable.core.names import listing, names, quote


@dataclass(frozen=True, eq=False, init=False, repr=False)
class Table:
    """A table, with what is known of it. Every call that takes data takes a `Table`.

    Nothing is read until a call needs it.

    Parameters
    ----------
    source
        The path of a file or folder, or a pandas, Polars or Arrow table.
    counts
        The column that says how many units each row stands for.
    weights
        The column of sampling weights.
    clusters
        The column that says which rows were sampled together, or two columns for two-way clustering.
    strata
        The column of sampling strata. Cluster numbers may repeat across strata.
    categorical
        Variables whose values are unordered states, even if they are numbers.
    continuous
        Variables whose values are measurements, however few they are.
    missing
        For each column, its codes for "no value". An empty list says that it has none, so nothing is guessed.
    rename
        For each column, the variable that it holds. The other keywords use the new names.
    encoding
        The encoding of a text, SPSS, SAS or Stata file, such as "cp1252".
    sheet
        The name of a workbook's sheet.
    id, time
        The columns of a long table, which has a row for each unit and time. `id` is the default cluster.
    events
        For a variable that is a time to an event, the column that says how it ended, as in `{"Months": "Died"}`.
        0, no, false and "censored" say that no event came; any other state is a kind of event.
    entry
        The column of the times at which units came under observation, if not all did at time 0.
    population
        What is known of those from whom a selected sample was drawn: a table on some variables, such as a census,
        which may be a `Table` with a design of its own; or shares, such as `{"Y=1": 0.01}`.

    Examples
    --------
    >>> import doable, pandas as pd
    >>> rows = pd.DataFrame({"q17": [10, 20, 30, 998, 999]})
    >>> table = doable.Table(rows, rename={"q17": "Income"}, missing={"Income": [998, 999]})
    >>> round(doable.ask("E[Income]", doable.parse("Income"), table).value)
    20
    """

    source: object
    counts: str | None
    weights: str | None
    clusters: str | tuple[str, ...] | None
    strata: str | None
    categorical: tuple[str, ...]
    continuous: tuple[str, ...]
    missing: Mapping[str, tuple[object, ...]]
    rename: Mapping[str, str]
    encoding: str | None
    sheet: str | None
    id: str | None
    time: str | None
    events: Mapping[str, str]
    entry: str | None
    population: "Table | Mapping[str, float] | None"

    def __init__(
        self,
        source: object,
        *,
        counts: str | None = None,
        weights: str | None = None,
        clusters: str | Sequence[str] | None = None,
        strata: str | None = None,
        categorical: Iterable[str] = (),
        continuous: Iterable[str] = (),
        missing: Mapping[str, Iterable[object]] | None = None,
        rename: Mapping[str, str] | None = None,
        encoding: str | None = None,
        sheet: str | None = None,
        id: str | None = None,
        time: str | None = None,
        events: Mapping[str, str] | None = None,
        entry: str | None = None,
        population: object = None,
        **mistyped: NoReturn,
    ) -> None:
        for keyword in mistyped:
            known = [field.name for field in fields(self)][1:]
            hint = f"did you mean {close}?" if (close := nearest(keyword, known)) else f"it has {listing(known)}"
            raise DoableError(f"a Table has no keyword {quote(keyword)}; {hint}")
        if isinstance(source, Table):
            raise DoableError("the source is a Table already; give all the keywords in one Table")
        vars(self).update(
            source=source,
            counts=_text("counts", counts, "name one column"),
            weights=_text("weights", weights, "name one column"),
            clusters=_clusters(clusters),
            strata=_text("strata", strata, "name one column"),
            categorical=_variables("categorical", categorical),
            continuous=_variables("continuous", continuous),
            missing=_missing(missing),
            rename=_rename(rename),
            encoding=_text("encoding", encoding, "be a name, such as 'cp1252'"),
            sheet=_text("sheet", sheet, "be the name of a sheet"),
            id=_text("id", id, "name one column"),
            time=_text("time", time, "name one column"),
            events=_events(events),
            entry=_text("entry", entry, "name one column"),
            population=_population(population),
        )
        self._refuse_contradictions()

    def __repr__(self) -> str:
        source = repr(self.source) if isinstance(self.source, str) else f"<{type(self.source).__name__}>"
        return f"Table({', '.join([source, *(f'{name}={value!r}' for name, value in self.keywords.items())])})"

    @property
    def keywords(self) -> dict[str, object]:
        """The keywords that were given."""
        return {name: value for name, value in vars(self).items() if name != "source" and value not in (None, (), {})}

    @property
    def sources(self) -> tuple[object, ...]:
        """The paths or tables that are read: the source, and that of a census."""
        return (self.source, *(self.population.sources if isinstance(self.population, Table) else ()))

    @property
    def cluster_columns(self) -> tuple[str, ...]:
        """The columns of clusters: none, one or two."""
        if self.clusters is None and self.id is not None:
            return (self.id,)
        return (self.clusters,) if isinstance(self.clusters, str) else self.clusters or ()

    @property
    def design_columns(self) -> tuple[str, ...]:
        """The columns that describe the sampling: counts, weights, clusters and strata."""
        named = (self.counts, self.weights, *self.cluster_columns, self.strata)
        return tuple(name for name in named if name is not None)

    def _refuse_contradictions(self) -> None:
        if self.time is not None and self.time == self.id:
            raise DoableError(f"{quote(self.time)} cannot be both the id and the time")
        if self.entry is not None and not self.events:
            raise DoableError("entry is the start of a time to an event; name that too, as in events={'Age': 'Died'}")
        if both := [name for name in self.categorical if name in self.continuous]:
            raise DoableError(f"{names(both)} cannot be both categorical and continuous")
        if twice := _repeated(self.design_columns):
            raise DoableError(f"{names(twice)} is named twice among counts, weights, clusters and strata")
        if amounts := [name for name in (self.counts, self.weights) if name in self.categorical]:
            raise DoableError(f"{quote(str(amounts[0]))} holds counts or weights, so it cannot be categorical")
        for name in (*self.design_columns, *self.categorical, *self.continuous, *self.missing):
            if name in self.rename and name not in self.rename.values():
                raise DoableError(f"{quote(name)} is renamed, so the other keywords call it {quote(self.rename[name])}")


def _repeated(columns: Sequence[str]) -> list[str]:
    seen: set[str] = set()
    repeated = []
    for name in columns:
        if name in seen:
            repeated.append(name)
        seen.add(name)
    return repeated


def _described(value: object) -> str:
    return repr(value) if isinstance(value, str | Real | None) else f"a {type(value).__name__}"


def _text(keyword: str, value: object, demand: str) -> str | None:
    if value is None or isinstance(value, str):
        return value
    raise DoableError(f"{keyword} must {demand}, as a string; got {_described(value)}")


def _variables(keyword: str, value: object) -> tuple[str, ...]:
    if isinstance(value, str):
        raise DoableError(f"{keyword} takes a list of columns; write {keyword}=[{value!r}]")
    if value is None:
        return ()
    if not isinstance(value, Iterable) or isinstance(value, Mapping):
        raise DoableError(f"{keyword} takes a list of columns; got {_described(value)}")
    listed = tuple(value)
    for name in listed:
        if not isinstance(name, str):
            raise DoableError(f"{keyword} takes the names of columns, as strings; got {_described(name)}")
    return tuple(sorted(listed)) if isinstance(value, set | frozenset) else listed


def _clusters(value: object) -> str | tuple[str, ...] | None:
    if isinstance(value, str):
        return value
    columns = _variables("clusters", value)
    if len(columns) > 2:
        raise DoableError(f"clusters takes one column or two, not {len(columns):,}; of nested ones, name the widest")
    return columns if len(columns) == 2 else next(iter(columns), None)


def _mapping(keyword: str, value: object, example: str) -> Mapping[str, object]:
    if value is None:
        return {}
    if not isinstance(value, Mapping) or not all(isinstance(name, str) for name in value):
        raise DoableError(f"{keyword} takes a dict whose keys are columns, such as {example}")
    return value


def _missing(value: object) -> dict[str, tuple[object, ...]]:
    missing = {}
    for name, codes in _mapping("missing", value, "{'Income': [-98, -99]}").items():
        if isinstance(codes, str | bytes | Mapping) or not isinstance(codes, Iterable):
            listed = repr(codes) if isinstance(codes, str | Real) else "-99"
            raise DoableError(f"missing takes a list of codes for each column; write missing={{{name!r}: [{listed}]}}")
        missing[name] = tuple(codes)
        for code in missing[name]:
            if not isinstance(code, str | Real | date):
                raise DoableError(f"a missing code of {quote(name)} is a number, word or date; got {_described(code)}")
    return missing


def _rename(value: object) -> dict[str, str]:
    rename = {}
    for column, variable in _mapping("rename", value, "{'q17': 'Smoking'}").items():
        if not isinstance(variable, str) or not variable:
            raise DoableError(f"rename must give {quote(column)} a name, as a string; got {_described(variable)}")
        rename[column] = variable
    if twice := _repeated(list(rename.values())):
        raise DoableError(f"rename gives two columns the name {quote(twice[0])}")
    return rename


def _events(value: object) -> dict[str, str]:
    if value is None:
        return {}
    if not isinstance(value, Mapping) or not all(isinstance(name, str) for pair in value.items() for name in pair):
        raise DoableError(f"events maps a time to how it ended, as in {{'Months': 'Died'}}; got {_described(value)}")
    for time in (time for time in value if time in value.values()):
        raise DoableError(f"{quote(time)} cannot be both a time to an event and the way in which one ended")
    return dict(value)


def _population(value: object) -> Table | dict[str, float] | None:
    example = 'as in population={"Y=1": 0.01}'
    if value is None:
        return None
    if isinstance(value, Real | list | tuple | set | frozenset):
        raise DoableError(f"population takes a table, or shares {example}; got {_described(value)}")
    if not isinstance(value, Mapping):
        if (census := as_table(value)).population is not None:
            raise DoableError("a population has no population of its own; give its sampling weights instead")
        return census
    if not value or not all(isinstance(key, str) for key in value):
        raise DoableError(f"population takes the share of each of some states, {example}")
    for key, share in value.items():
        if isinstance(share, bool) or not isinstance(share, Real) or not 0 <= float(share) <= 1:
            raise DoableError(
                f"the population's share of {key!r} must be a number from 0 to 1; got {_described(share)}"
            )
    return {key: float(share) for key, share in value.items()}


def as_table(
    data: object,
    *,
    counts: str | None = None,
    weights: str | None = None,
    clusters: str | Sequence[str] | None = None,
    encoding: str | None = None,
    sheet: str | None = None,
) -> Table:
    """Join a call's data with the keywords that are a `Table`'s short form."""
    if not isinstance(data, Table):
        return Table(data, counts=counts, weights=weights, clusters=clusters, encoding=encoding, sheet=sheet)
    beside = Table(None, counts=counts, weights=weights, clusters=clusters, encoding=encoding, sheet=sheet).keywords
    for name, value in beside.items():
        if getattr(data, name) not in (None, value):
            raise DoableError(f"{name} is given twice, in the Table and beside it; keep one")
    return replace(data, **beside) if beside else data  # type: ignore[arg-type]
