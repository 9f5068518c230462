"""Testing a diagram against data."""

from collections.abc import Callable, Iterable, Sequence
from itertools import islice

from doable.algebra.expression import Expression
from doable.api.asking import ask
from doable.api.numbers import check_options
from doable.api.reading import read_class
from doable.api.results.answer import Answer
from doable.api.results.report import Report, Suggestion
from doable.core.cluster import cluster
from doable.core.errors import DoableError
from doable.core.files import FilePath
from doable.core.names import counted, names
from doable.core.notes import warning
from doable.data.sheet import Sheet
from doable.data.table import as_table
from doable.discovery.checking.gaps import Gaps, GapTester
from doable.discovery.checking.implied import implied
from doable.discovery.checking.repairs import failures, repairs
from doable.discovery.checking.tester import FEWEST_ROWS, Tester
from doable.discovery.design import design_columns
from doable.formats.models import Model
from doable.graph.graph import Graph
from doable.graph.pag import PAG
from doable.graph.pattern import member_of
from doable.imputation.inapplicable import in_words

MOST_TESTS = 100_000
_MOST_UNITS = 1e9  # numpy draws random tables only below this

_CONSTANT = warning("constant_column", "{variables} never varies, so no independence about it can fail.")
_GAPS = warning(
    "missing_cells", "Cells are missing in {variables}. They are taken to be so at random, given the others."
)
_INAPPLICABLE = warning("does_not_apply", "{variables} does not apply where {states}, and is tested on the other rows.")
_UNTESTED = warning("untested", "Too few rows or clusters have the variables of {independences}.")


def check(
    graph: "Model | PAG | FilePath",
    data: object,
    question: str | Expression | None = None,
    *,
    counts: str | None = None,
    weights: str | None = None,
    clusters: str | Sequence[str] | None = None,
    assume: Iterable[str] = (),
    level: float = 0.95,
    seed: int = 0,
    encoding: str | None = None,
    sheet: str | None = None,
    scheduler: object = None,
) -> Report:
    """Test the conditional independences that a diagram implies, and suggest edges that would repair it.

    Parameters
    ----------
    graph
        A diagram, a PAG, a model, or a file that holds one.
    data
        A table, its path, or a `Table`, with a column for each measured variable.
    question
        If given, it is answered on the diagram as drawn, and again after each repair.
    counts
        The column that says how many units each row stands for.
    weights, clusters
        The columns of the sampling weights and of the clusters, of which there may be two. The tests are then
        about the population, with variances that allow for the design. A `Table` takes `strata` too.
    assume
        Assumptions for the `question`, as for `ask`.
    level
        The probability that a true diagram passes, after Holm's correction for the number of tests.
    seed
        Fixes every random choice.
    encoding, sheet
        The encoding of a text file, and the sheet of a workbook.
    scheduler
        The address of a dask cluster, for a table that is larger than memory.

    Returns
    -------
    Report
        The verdict, the independences that failed, and up to three edges that would repair the diagram.

    Examples
    --------
    >>> import doable
    >>> world = doable.parse("A := Normal(0, 1); B := A + Normal(0, 1); C := A + B + Normal(0, 1)")
    >>> report = check(doable.parse("A -> B -> C"), doable.sample(world, 500))
    >>> print(report.rejected, report.failures[0], sep="; ")
    True; A _||_ C | B
    """
    check_options(level, seed)
    drawn = read_class(graph).graph
    assume = [assume] if isinstance(assume, str) else list(assume)
    if assume and question is None:
        raise DoableError("assume is for the answer to a question, and the tests make no use of it; give a question")
    table = as_table(data, counts=counts, weights=weights, clusters=clusters, encoding=encoding, sheet=sheet)
    with cluster(scheduler):
        opened = Sheet(table, drawn.nodes)

        def answer(diagram: Graph | PAG) -> Answer | None:
            if question is None:
                return None
            return ask(question, diagram, opened, assume=assume, level=level, seed=seed)

        return check_sheet(drawn, opened, level=level, seed=seed, answer=answer)


def check_sheet(
    graph: Graph | PAG,
    sheet: Sheet,
    *,
    level: float,
    seed: int,
    answer: Callable[[Graph | PAG], Answer | None] = lambda diagram: None,
) -> Report:
    """Check a diagram against a table that is open already. `answer` answers a question on a given diagram."""
    member = _member(graph)
    projected = member.project()
    variables = [v for v in projected.nodes if v not in projected.marked("selected")]
    for v in variables:
        sheet.require_measured(v)
    claims = list(islice(implied(projected), MOST_TESTS + 1))
    if len(claims) > MOST_TESTS:
        raise DoableError(f"the diagram implies over {MOST_TESTS:,} independences; check a part of it")
    data = sheet.dataset(variables if claims else (), seed=seed, sampled=not design_columns(sheet.declared))
    if claims and not FEWEST_ROWS <= data.size < _MOST_UNITS:
        raise DoableError(f"a check takes from {FEWEST_ROWS} to a billion units, not {data.size:,.0f}")

    notes = list(sheet.notes)
    if all(map(data.gapless, data.columns)):
        tester = Tester(data, sheet.declared, seed, len(claims))
    else:
        gaps = Gaps(data, projected)
        projected, claims = gaps.graph, list(implied(gaps.graph)) if gaps.rules else claims
        tester = GapTester(data, sheet.declared, seed, len(claims), gaps)
        notes += [_INAPPLICABLE.about(v, states=in_words(rules)) for v, rules in gaps.rules.items()]
        notes += [_GAPS.about(*gaps.at_random)] if gaps.at_random else []
    tested = sum(result is not None for result in tester.test_all(claims))
    if constant := [v for v, column in data.columns.items() if not column.exceeds(1)]:
        notes.append(_CONSTANT.about(*constant))
    if tested < len(claims):
        notes.append(_UNTESTED.about(independences=counted(len(claims) - tested, "independence")))

    failed, suggestions = failures(projected, tester, 1 - level), []
    for repair in repairs(projected, failed, tester, 1 - level) if failed else ():
        repaired = repair.applied(graph if isinstance(graph, Graph) else member)
        new_answer = None if isinstance(graph, PAG) else answer(repaired)
        suggestions.append(Suggestion(repair.x, repair.arrow, repair.y, repaired, len(repair.failures), new_answer))
    return Report(tested, failed, suggestions, level, "; ".join(tester.methods), notes, answer(graph), graph)


def _member(graph: Graph | PAG) -> Graph:
    """Give one diagram of a class, all of which imply the same independences."""
    if isinstance(graph, PAG):
        member = graph.member()
    elif not graph.undirected:
        member = graph
    else:
        loose = {v for pair in graph.undirected for v in pair}
        if both := loose.intersection(v for pair in graph.bidirected for v in pair):
            raise DoableError(f"{names(sorted(both))} has both -- and <->; give its undirected edges a direction")
        member = member_of(graph)
    if member is None:
        raise DoableError("every way to direct the undirected edges makes a cycle or a new collider; direct some")
    return member
