"""Answers to causal questions, each with its evidence.

>>> import doable
>>> diagram = doable.parse("Smoking -> Tar -> Cancer; Smoking <-> Cancer")
>>> doable.ask("P(Cancer | do(Smoking))", diagram).status
'identified'
"""

from importlib import import_module
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from doable.answers.answer import Answer as Answer
    from doable.core.errors import DoableError as DoableError
    from doable.formats.models import load as load
    from doable.formats.models import parse as parse
    from doable.graph.graph import Graph as Graph
    from doable.graph.separation import separated as separated
    from doable.models.network import BayesianNetwork as BayesianNetwork
    from doable.routes.asking import ask as ask
    from doable.routes.computing import compute as compute
    from doable.routes.estimating import estimate as estimate
    from doable.routes.identifying import identify as identify
    from doable.routes.queries import marginals as marginals
    from doable.routes.queries import posterior as posterior
    from doable.routes.queries import sample as sample
    from doable.routes.studies import Study as Study

__version__ = "0.1.0"

# Where each public name lives. Nothing is imported until it is used, so that start-up is instant.
_HOMES = {
    "answers.answer": ("Answer",),
    "core.errors": ("DoableError",),
    "formats.models": ("load", "parse"),
    "graph.graph": ("Graph",),
    "graph.separation": ("separated",),
    "models.network": ("BayesianNetwork",),
    "routes.asking": ("ask",),
    "routes.computing": ("compute",),
    "routes.estimating": ("estimate",),
    "routes.identifying": ("identify",),
    "routes.queries": ("marginals", "posterior", "sample"),
    "routes.studies": ("Study",),
}
_HOME_OF = {name: home for home, names in _HOMES.items() for name in names}

if not TYPE_CHECKING:
    __all__ = sorted(_HOME_OF)

    def __getattr__(name: str) -> object:
        if name not in _HOME_OF:
            raise AttributeError(f"module 'doable' has no attribute {name!r}")
        found = globals()[name] = getattr(import_module(f"doable.{_HOME_OF[name]}"), name)
        return found

    def __dir__() -> list[str]:
        return __all__
