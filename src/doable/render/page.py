"""The report: an answer and all its evidence, on one page that needs nothing else."""

import os
from collections.abc import Iterable, Iterator, Mapping
from functools import cached_property, partial
from typing import TYPE_CHECKING, Unpack, cast

import doable
from doable.algebra.expression import Expression
from doable.algebra.proof import OBSERVATION, Regime
from doable.api.request import Options
from doable.api.results.answer import Answer
from doable.api.results.report import Report
from doable.core.cluster import cluster
from doable.core.errors import DoableError
from doable.core.files import FilePath, as_path, check_output, place, write_text
from doable.core.names import quote
from doable.data.table import Table, as_table
from doable.formats.models import Model
from doable.graph.graph import Graph
from doable.graph.pag import PAG
from doable.graph.repeating import relative
from doable.render import provenance
from doable.render.markup import html

if TYPE_CHECKING:
    from doable.data.sheet import Sheet
    from doable.estimation.diagnostics.sensitivity import Sensitivity
    from doable.estimation.panels.departures import TrendSensitivity


def write_report(
    path: FilePath,
    question: str | Expression,
    model: "Model | PAG | FilePath",
    data: object = None,
    *,
    check: bool = True,
    sensitivity: bool = False,
    **options: Unpack[Options],
) -> Answer:
    """Answer a question as `ask` does, and write the answer and all its evidence as one HTML page.

    Parameters
    ----------
    path
        The file to write, whose name ends in `.html`.
    question, model, data, **options
        As for `ask`.
    check
        Whether to test the diagram against the data.
    sensitivity
        Whether to add how strong a hidden confounder must be to erase the effect.

    Returns
    -------
    Answer
        What `ask` gives. If the check or the sensitivity cannot be had, the page says why.

    Examples
    --------
    >>> import doable, tempfile
    >>> diagram = doable.parse("X -> M -> Y; X <-> Y")
    >>> with tempfile.TemporaryDirectory() as folder:
    ...     write_report(f"{folder}/front-door.html", "P(Y | do(X))", diagram).status
    'identified'
    """
    check_name(path, model, *as_table(data).sources)
    page = Page(question, model, data, options)
    page.write(path, page.sensitivity() if sensitivity else None, check)
    return page.answer


def check_name(path: FilePath, *inputs: object) -> None:
    """Refuse a name that may be an input's, or a folder that is not there, before any work is done."""
    if as_path(path).suffix.lower() not in (".html", ".htm"):
        raise DoableError(f"{place(path)} is no name for a report; end it in .html")
    check_output(path, *inputs)


def reusable(options: Mapping[str, object]) -> Options:
    """Turn each option that is an iterator into a list, so that it can be read more than once."""
    listed = {name: list(value) if isinstance(value, Iterator) else value for name, value in options.items()}
    return cast(Options, listed)


def sheet_of(answer: Answer, regime: Regime = OBSERVATION) -> "Sheet":
    """Give a table that an answer was asked with. It is opened here only if nothing was fitted to it."""
    from doable.data.sheet import Sheet

    for part in answer, *(case.answer for case in answer.cases):
        if part.fit is not None and regime in part.fit.tables.sheets:
            return part.fit.tables.sheets[regime]
    assert answer.request is not None
    return Sheet(answer.request.tables[regime], _columns(answer.request.graph.nodes))


def _columns(nodes: Iterable[str]) -> list[str]:
    """List the columns that hold some nodes: one for a variable at all its times."""
    return list(dict.fromkeys(found[0] if (found := relative(v)) else v for v in nodes))


class Page:
    """One call of `ask`, with its `answer`. An extra that cannot be had is a sentence that says why."""

    def __init__(
        self, question: str | Expression, model: "Model | PAG | FilePath", data: object, options: Mapping[str, object]
    ) -> None:
        self._model, self._data, self._options = model, data, reusable(options)
        self.answer = doable.ask(question, model, data, **self._options)
        assert self.answer.request is not None
        self._request = self.answer.request

    @cached_property
    def _sheet(self) -> "Sheet":
        return sheet_of(self.answer)

    def sensitivity(self) -> "Sensitivity | TrendSensitivity | str":
        """Tell how strong a hidden confounder must be."""
        if not self._request.tables:
            return "sensitivity needs data"
        try:
            return doable.sensitivity(self.answer)
        except DoableError as error:
            return str(error)

    def _check(self) -> Report | str:
        from doable.api.testing import check_sheet

        request = self._request
        try:
            with cluster(request.scheduler):
                return check_sheet(request.graph, self._sheet, level=request.level, seed=request.seed)
        except MemoryError:
            return "it needs more memory than there is"
        except DoableError as error:
            # The complaint about a column may quote a cell, which must stay off the page.
            unreadable = self._unreadable_column()
            if unreadable is not None:
                return f"the column {quote(unreadable)} cannot be read; doable check says where and why"
            return str(error)

    def _unreadable_column(self) -> str | None:
        graph = self._request.graph
        for variable in _columns(v for v in graph.nodes if v not in graph.latent):
            try:
                if self._sheet.find(variable) is not None:
                    self._sheet.column(variable)
            except DoableError:
                return variable
        return None

    def _sources(self) -> dict[Regime, object]:
        """Give the path or the object in memory from which each table comes."""
        tables = self._request.tables
        return {regime: (t if isinstance(t, Table) else t.declared).source for regime, t in tables.items()}

    def _fingerprints(self) -> Iterator[tuple[str, provenance.Fingerprint]]:
        """Give each input's role and hash."""
        model, nodes = self._model, _columns(self._request.graph.nodes)
        if isinstance(model, str | os.PathLike):
            yield "Model", provenance.of_path(model)
        else:
            yield "Model", provenance.of_model(self._request.model)
        for regime, source in self._sources().items():
            role = "Data" if regime == OBSERVATION else f"Study of {regime}"
            if isinstance(source, str | os.PathLike):
                yield role, provenance.of_path(source)
            else:
                sheet = self._sheet if regime == OBSERVATION else sheet_of(self.answer, regime)
                yield role, provenance.of_sheet(sheet, nodes)
        if isinstance(census := self._request.population, Table):
            from doable.data.sheet import Sheet

            if isinstance(census.source, str | os.PathLike):
                yield "Population", provenance.of_path(census.source)
            else:
                yield "Population", provenance.of_sheet(Sheet(census, nodes), nodes)

    def write(self, path: FilePath, sensitivity: "Sensitivity | TrendSensitivity | str | None", check: bool) -> None:
        """Write the page."""
        answer, request = self.answer, self._request
        proof = flaw = checked = None
        if isinstance(request.graph, Graph) and (proof := answer.proof):
            flaw = doable.find_flaw(proof, request.graph)
        if OBSERVATION in request.tables:
            checked = self._check() if check else "it was turned off"
        census = request.population.sources if isinstance(request.population, Table) else ()
        page = html(
            "report.html",
            answer=answer,
            model=request.model,
            proof=proof,
            flaw=flaw,
            sensitivity=sensitivity,
            check=checked,
            call=provenance.written_call(str(answer.question), self._model, self._data, self._options),
            seed=request.seed,
            inputs=list(self._fingerprints()),
            versions=provenance.versions(),
            private=partial(provenance.without_folders, sources=[self._model, *self._sources().values(), *census]),
        )
        write_text(path, [page])
