"""Fitting a diagram's mechanisms to data."""

from doable.core.cluster import cluster
from doable.core.errors import DoableError
from doable.core.names import counted, listing, names, quote
from doable.core.notes import warning
from doable.data.sheet import Sheet
from doable.data.table import as_table
from doable.graph.graph import Graph
from doable.graph.missingness import is_at_random, without_missing
from doable.graph.separation import HasGraph, drawn_graph
from doable.imputation.completion import at_random
from doable.imputation.inapplicable import find_rules, in_words, rows_under, with_arrows, with_drawn_stand_ins
from doable.models.fitting.curves import fit_curves
from doable.models.fitting.keywords import refuse_keywords
from doable.models.fitting.lines import fit_linear
from doable.models.fitting.tables import fit_tables
from doable.models.structural.fitted import CURVES, FittedModel, fitted_causes

_FORMS = {
    "tables": "",
    "linear": "Each variable is a linear function of its causes, plus normal noise.",
    "nonlinear": CURVES,
}
_FILLED_IN = warning("missing_cells", "{cells} were missing, in {variables}; EM filled them in.")
_IMPUTED = warning("missing_cells", "{cells} were missing, in {variables}; they were imputed.")
_INAPPLICABLE = warning(
    "does_not_apply",
    "{variables} does not apply where {states}. The model gives it a value there that has no effect; "
    "ask about {variables} itself only where it applies.",
)
_AT_RANDOM = "Cells are missing at random, given the other cells."


def fit(
    graph: HasGraph,
    data: object,
    mechanisms: str = "auto",
    *,
    smoothing: float = 0.0,
    counts: str | None = None,
    weights: str | None = None,
    encoding: str | None = None,
    sheet: str | None = None,
    scheduler: object = None,
) -> FittedModel:
    """Fit a diagram's mechanisms to data, for `ask`, `sample` and the other calls that take a model.

    Parameters
    ----------
    graph
        A diagram, or a model that has one.
    data
        A table, a path or a `Table`, with a column for each measured variable. A fit has no interval, so
        `clusters` and `strata` are refused.
    mechanisms
        "tables" for conditional probability tables, "linear" for least squares with normal noise, or
        "nonlinear" for curves with noise of any shape. "auto" takes tables if all columns are discrete, and
        "nonlinear" if not.
    smoothing
        A count that is added to each cell of each table.
    counts, weights, encoding, sheet
        As in `Table`.
    scheduler
        The address of a dask cluster, for a table that is too large to hold.

    Returns
    -------
    FittedModel
        It answers only what its diagram identifies and its data support. Its parameters count as exact.

    Examples
    --------
    >>> import doable, pandas as pd
    >>> rows = pd.DataFrame({"X": [0, 0, 1, 1], "Y": [0, 1, 1, 1]})
    >>> doable.ask("ATE(X -> Y)", fit(doable.parse("X -> Y"), rows)).value
    0.5
    """
    if (diagram := drawn_graph(graph)).repeats:
        raise DoableError("a diagram that repeats has no fitted model; ask it each question, with the long table")
    if mechanisms not in ("auto", *_FORMS):
        raise DoableError(f"mechanisms must be one of {listing(('auto', *_FORMS))}, not {mechanisms!r}")
    if not (isinstance(smoothing, int | float) and 0 <= smoothing < 1e300):
        raise DoableError(f"smoothing must be a number, zero or more, not {smoothing!r}")
    if selected := diagram.marked("selected"):
        raise DoableError(
            f"units were selected on {names(sorted(selected))}, so a fitted model would not describe the population"
        )
    if not is_at_random(diagram):
        raise DoableError(
            f"the diagram says that the gaps of {names(diagram.sort(diagram.missing))} are not at random, so a fitted "
            "model would not describe the population; ask the diagram each question, with the data"
        )
    diagram = without_missing(diagram, diagram.missing) if diagram.missing else diagram
    diagram.require_directions(diagram.nodes)
    table = as_table(data, counts=counts, weights=weights, encoding=encoding, sheet=sheet)
    refuse_keywords(table, ("clusters", "strata"), "a fit has no interval; for one, ask the diagram with the data")
    refuse_keywords(table, ("id", "time"), "a fit takes a row for each unit; ask a diagram that repeats, with the data")
    refuse_keywords(table, ("events",), "a fit would take a censored time as it stands; ask the diagram with the data")
    if mechanisms == "tables":
        refuse_keywords(table, ("continuous",), "each value in a table is a state; fit 'nonlinear' mechanisms")
    if mechanisms == "linear":
        refuse_keywords(table, ("categorical",), "each variable of a linear fit is a number; fit 'nonlinear' ones")
    with cluster(scheduler):
        return _fitted(diagram, Sheet(table, diagram.nodes), mechanisms, smoothing)


def _fitted(diagram: Graph, sheet: Sheet, mechanisms: str, smoothing: float) -> FittedModel:
    for v in diagram.observed:
        sheet.require_measured(v)
    table = sheet.dataset(diagram.observed, sampled=True, balanced=True)
    notes = list(sheet.notes)
    if not all(map(table.gapless, table.columns)) and (rules := find_rules(table, diagram)):
        table = table.whole.held(0, notes) if table.whole else table
        diagram = with_arrows(diagram, rules)
        table = with_drawn_stand_ins(table, {v: rows_under(table, its_rules) for v, its_rules in rules.items()})
        notes += [_INAPPLICABLE.about(v, states=in_words(its_rules)) for v, its_rules in rules.items()]
    parents = fitted_causes(diagram)
    continuous = [v for v in parents if mechanisms != "linear" and not table[v].discrete]
    kind = mechanisms if mechanisms != "auto" else "nonlinear" if continuous else "tables"
    if smoothing and kind != "tables":
        raise DoableError(f"smoothing is for tables, and these mechanisms are {kind}")

    assumptions = ["The fitted parameters are taken as exact; for an interval, ask with the data."]
    assumptions += filter(None, [_FORMS[kind]])
    if gaps := [v for v in parents if not table.gapless(v)]:
        missing = sum(table.totals(lambda piece: [piece.counts @ ~piece[v].present for v in gaps], gaps))
        notes.append((_FILLED_IN if kind == "tables" else _IMPUTED).about(*gaps, cells=counted(float(missing), "cell")))
        assumptions.append(_AT_RANDOM)
        if kind != "tables":
            table = at_random(table, diagram, notes, central=parents)
        elif table.whole:
            table = table.whole.held(0, notes)
    warnings = [str(note) for note in notes if note.kind == "warning"]
    if kind != "tables":
        fitted = (fit_linear if kind == "linear" else fit_curves)(parents, table)
        return FittedModel(diagram, fitted, tuple(assumptions), tuple(warnings))
    if many := [v for v in continuous if not table.repeats(v)]:
        raise DoableError(
            f"{quote(many[0])} takes too many values for a table; group them, or fit 'nonlinear' mechanisms"
        )
    network, rival, unseen = fit_tables(parents, table, smoothing)
    return FittedModel(diagram, network, tuple(assumptions), tuple(warnings), rival, unseen)
