"""A question with its named effects expanded, and the rules that hold at each of them."""

from collections.abc import Callable, Set
from copy import copy
from dataclasses import dataclass, field, replace

from doable.algebra.expression import Effect, Expression, Maximum, Minimum, Number, Term, mentioned, variables_of
from doable.algebra.proof import Known
from doable.core.errors import DoableError
from doable.core.names import names, quote
from doable.core.notes import Note, assumption
from doable.core.states import Domain
from doable.estimation.estimands.effects import NAMED_EFFECTS
from doable.estimation.estimands.quantiles import with_quantile_terms
from doable.estimation.request import SLOPES
from doable.graph.graph import Graph
from doable.identification.counterfactuals import in_one_world
from doable.identification.derived import diagram_for

Domains = Callable[[str], Domain | None]  # None for a variable with too many values to list

_CONDITIONS_AFTER_DO = assumption(
    "conditions_after_do",
    "Conditions hold after do(). For what would have been, given what was seen, write P(Y[X=0]=1 | X=1, Y=0).",
)


@dataclass
class Estimand:
    """A question as it was `asked`, and the same `question` in probabilities and expectations.

    Without `domains`, a variable that an effect needs to be binary is taken as 0/1. `structural` says that the
    model settles its own counterfactuals. The `graph` gains a node for each outcome that is an expression, and
    `diagram` keeps it as it was given. Under selection, `known` says what is known of the population.

    Expanding fills in the other fields: the treated and untreated states of binary treatments, in `pairs`; the
    expansion of each named effect, in `effects`; those that are probabilities only if the data agree with
    monotonicity, in `monotone`; and which assumptions and options were needed, in `used`.
    """

    asked: Expression
    graph: Graph
    domains: Domains | None = None
    assume: Set[str] = frozenset()
    structural: bool = False
    known: Known = ()
    pairs: dict[str, tuple[str, str]] = field(default_factory=dict, init=False)
    effects: dict[Effect, Expression] = field(default_factory=dict, init=False)
    monotone: list[Effect] = field(default_factory=list, init=False)
    randomised: dict[Expression, Term] = field(default_factory=dict, init=False)  # each mean of IDE or IIE as a term
    used: set[str] = field(default_factory=set, init=False)
    notes: list[Note] = field(default_factory=list, init=False)
    per_unit: bool = field(default=False, init=False)  # whether an effect is a slope, with no states to compare
    quantiles_are_terms: bool = field(default=False, init=False)

    def __post_init__(self) -> None:
        self.diagram, self.graph = self.graph, diagram_for(self.asked, self.graph)
        self.question = self.expanded(self.asked)

    @property
    def constrained(self) -> Expression:
        """The question, with each probability of causation that rests on monotonicity kept between 0 and 1."""

        def constrain(node: Expression) -> Expression:
            if not isinstance(node, Effect):
                return self.expanded(node) if isinstance(node, Term) else node.map(constrain)
            expansion = self.effects[node]
            if node not in self.monotone:
                return expansion
            return Minimum((Number(1.0), Maximum((Number(0.0), expansion))))

        return constrain(self.asked) if self.monotone else self.question

    def on(self, graph: Graph) -> "Estimand":
        """Give the same expansion, for a diagram that differs only in what is latent."""
        moved = copy(self)
        moved.diagram, moved.graph = graph, diagram_for(self.asked, graph)
        return moved

    def with_quantile_terms(self) -> "Estimand":
        """Give the same estimand, in whose expansions a term stands for each quantile."""
        changed = copy(self)
        changed.question, changed.quantiles_are_terms = with_quantile_terms(self.question), True
        changed.effects = {effect: with_quantile_terms(expansion) for effect, expansion in self.effects.items()}
        return changed

    def domain(self, variable: str) -> Domain | None:
        """Give a variable's states, or 0 and 1 if there are neither data nor a model to say."""
        return self.domains(variable) if self.domains else Domain(variable, "01")

    def contrast(self, variable: str, effect: Effect) -> tuple[str, str]:
        """Give the states of a variable that count as 1 and as 0."""
        domain, name = self.domain(variable), quote(variable)
        if domain and (levels := domain.contrast()):
            self.pairs[variable] = levels
            return levels
        if domain and len(domain) == 1:
            raise DoableError(
                f"{name} is {domain.listed()} throughout, so there is nothing to compare; it needs two states"
            )
        has = f"has the states {domain.listed()}" if domain else "takes many values"
        levels = (domain.states[-1], domain.states[0]) if domain else ("1", "0")
        if effect.kind == "LATE" and variable in effect.others:
            raise DoableError(
                f"{name} {has}; say which two to compare, as in {replace(effect, instrument_levels=levels)}"
            )
        if variable != effect.treatment:
            raise DoableError(f"{effect.kind} needs {name} to be 0/1, no/yes or false/true, but it {has}")
        has_slope = NAMED_EFFECTS[effect.kind].has_slope and (not domain or domain.numbers)
        if has_slope and (slopes := SLOPES.intersection(self.assume)):
            self.used |= slopes
            self.per_unit = True
            return "1", "0"
        example = replace(effect, levels=levels)
        slope = "; or, for a slope, assume linear or partially linear" if has_slope else ""
        raise DoableError(f"{name} {has}; say which two to compare, as in {example}{slope}")

    def expanded(self, expression: Expression) -> Expression:
        """Write a part of the question in probabilities and expectations."""
        expansion = self._expansion(expression)
        return with_quantile_terms(expansion) if self.quantiles_are_terms else expansion

    def _expansion(self, expression: Expression) -> Expression:
        if isinstance(expression, Effect):
            if expression not in self.effects:
                self.effects[expression] = self.expanded(NAMED_EFFECTS[expression.kind].expand(expression, self))
            return self.effects[expression]
        if not isinstance(expression, Term):
            return expression.map(self._expansion)
        if treatments := variables_of(expression.do):
            if both := [v for v in variables_of(expression.targets + expression.given) if v in treatments]:
                raise DoableError(
                    f"{expression} both sets and observes {names(both)}; keep one of the two. {_CONDITIONS_AFTER_DO}"
                )
            if not set(variables_of(expression.targets)).isdisjoint(variables_of(expression.given)):
                self.notes.append(_CONDITIONS_AFTER_DO)
        if not expression.counterfactual:
            return expression
        for variable in mentioned(expression) if self.domains else ():
            if (domain := self.domain(variable)) and len(domain) == 2:
                self.pairs[variable] = domain.states[1], domain.states[0]
        return in_one_world(expression, self.graph)
