"""Distributions and samples from a model, without the question language."""

from collections.abc import Mapping
from functools import lru_cache
from types import MappingProxyType
from typing import TYPE_CHECKING, Any, overload

import numpy as np

from doable.core.errors import DoableError, unknown_variable
from doable.core.files import FilePath
from doable.formats.models import Model
from doable.models import inference
from doable.models.inference import Distribution, Evidence, States
from doable.models.network import BayesianNetwork
from doable.models.sampling import draw_codes
from doable.routes.numbers import check_options
from doable.routes.reading import read_model

if TYPE_CHECKING:
    import pandas as pd

_NOTHING: States = MappingProxyType({})


def _network(model: "Model | FilePath") -> BayesianNetwork:
    if isinstance(model, BayesianNetwork) or isinstance(model := read_model(model), BayesianNetwork):
        return model
    raise DoableError("this needs a network with its tables; a diagram holds no numbers")


def _states(states: object, name: str) -> States:
    if type(states) is dict or isinstance(states, Mapping):
        return states
    if states is None:
        return _NOTHING
    raise DoableError(f"{name} must map variables to states, as in {name}={{'X': 'yes'}}")


@overload
def posterior(
    model: "Model | FilePath", target: str, given: States | None = None, do: States | None = None
) -> Distribution: ...
@overload
def posterior(model: "Model | FilePath", target: str, given: Any, do: States | None = None) -> Any: ...
def posterior(
    model: "Model | FilePath", target: str, given: object = None, do: States | None = None
) -> "Distribution | pd.DataFrame":
    """Give a variable's exact distribution, as `{state: probability}`, after `do` and given evidence.

    With a table as `given`, give a DataFrame with a row for each of its rows; an empty cell is unobserved.
    """
    network, settings = _network(model), _states(do, "do")
    if type(given) is dict or given is None or isinstance(given, Mapping):
        return inference.posterior(Evidence(network, given or _NOTHING, settings), target)
    return _posteriors(network, target, given, settings)


def _posteriors(network: BayesianNetwork, target: str, given: object, do: States) -> "pd.DataFrame":
    import pandas as pd

    from doable.data.dataset import Sheet

    states = network.states(target)
    sheet = Sheet(given, network.graph.nodes, verbatim=True)
    codes = np.zeros((len(sheet), len(sheet.header)), np.int64)
    for i, name in enumerate(sheet.header):
        if name not in network.graph.index:
            raise unknown_variable(name, network.graph.nodes)
        found, distinct = pd.factorize(sheet.raw(name))
        domain = network.domain(name)
        codes[:, i] = np.array([*(domain.index(cell) if cell != "" else -1 for cell in distinct), -1])[found]
    patterns, first, inverse = np.unique(codes, return_index=True, return_inverse=True, axis=0)
    own_states = [network.states(name) for name in sheet.header]
    rows = []
    for pattern, row in zip(patterns.tolist(), first.tolist(), strict=True):
        seen = {name: own[code] for name, own, code in zip(sheet.header, own_states, pattern, strict=True) if code >= 0}
        try:
            rows.append(list(inference.posterior(Evidence(network, seen, do), target).values()))
        except DoableError as error:
            raise DoableError(f"{sheet.row(row)}: {error}") from None
    index = given.index if isinstance(given, pd.DataFrame) else None
    return pd.DataFrame(np.reshape(rows, (-1, len(states)))[inverse.ravel()], index, pd.Index(states, name=target))


def marginals(
    model: "Model | FilePath", given: States | None = None, do: States | None = None
) -> dict[str, Distribution]:
    """Give every variable's exact distribution, after `do` and given evidence."""
    return inference.marginals(Evidence(_network(model), _states(given, "given"), _states(do, "do")))


def sample(model: "Model | FilePath", n: int, do: States | None = None, seed: int = 0) -> "pd.DataFrame":
    """Draw `n` independent units after `do`. The same seed gives the same rows."""
    import pandas as pd

    network = _network(model)
    check_options(0.95, seed)
    if not isinstance(n, int | np.integer) or n < 0:
        raise DoableError(f"n must be a whole number, zero or more, not {n!r}")
    codes = draw_codes(Evidence(network, _NOTHING, _states(do, "do")), int(n), np.random.default_rng(seed))
    rank = network.graph.rank
    columns = {
        v: pd.Categorical.from_codes(codes[rank[v]], dtype=_categories(network.states(v)), validate=False)
        for v in network.graph.observed
    }
    return pd.DataFrame(columns, copy=False)


@lru_cache(maxsize=4096)
def _categories(states: tuple[str, ...]) -> "pd.CategoricalDtype":
    import pandas as pd

    return pd.CategoricalDtype(list(states))
