"""Answers as plain values: for JSON, and as a data frame."""

from dataclasses import asdict
from math import isfinite
from typing import TYPE_CHECKING, Any

from doable.api.results import mediation
from doable.api.results.answer import Answer, Numbers
from doable.formats.proofs import proof_to_list

if TYPE_CHECKING:
    import pandas as pd

    from doable.estimation.strategies.curves import FollowUp


def to_dict(answer: Answer) -> dict[str, Any]:
    """Give an answer's fields by name. A Series becomes a list of `{"states": ..., "value": ...}`."""
    formula, witness = answer.formula, answer.witness
    return {
        "question": str(answer.question),
        "status": answer.status,
        "value": _plain(answer.value),
        "se": _plain(answer.se),
        "interval": answer.interval and list(map(_plain, answer.interval)),
        "level": answer.level,
        "p_value": _plain(answer.p_value),
        "n": answer.n,
        "flows": [flow.to_dict() for flow in answer.flows],
        "follow_up": answer.follow_up and _follow_up(answer.follow_up),
        "crude": _plain(answer.crude),
        "arms": _plain(answer.arms),
        "mediation": None if answer.mediation is None else mediation.to_dict(answer.mediation),
        "bounds": answer.bounds and list(map(_plain, answer.bounds)),
        "bound_formulas": answer.bound_formulas and list(map(str, answer.bound_formulas)),
        "supported": answer.supported
        and {
            "value": _plain(answer.supported.value),
            "interval": list(map(_plain, answer.supported.interval)),
            "share": answer.supported.share,
        },
        "method": answer.method,
        "formula": formula and str(formula),
        "latex": formula and formula.latex(),
        "proof": answer.proof and proof_to_list(answer.proof),
        "witness": witness and witness.to_dict(),
        "deciding": list(map(list, answer.deciding)),
        "cases": [
            {"directions": list(map(list, case.directions)), "graph": str(case.graph), "answer": to_dict(case.answer)}
            for case in answer.cases
        ],
        "assumptions": list(answer.assumptions),
        "warnings": list(answer.warnings),
        "notes": [{"kind": note.kind, "code": note.code, "variables": list(note.variables)} for note in answer.notes],
        "overlap": [
            asdict(o)
            | {"propensity": o.propensity and list(o.propensity), "balance": {v: list(d) for v, d in o.balance.items()}}
            for o in answer.overlap
        ],
    }


def _follow_up(follow_up: "FollowUp") -> dict[str, object]:
    totals, at_risk, pointwise, _ = follow_up
    return {
        "totals": None if totals is None else totals.to_dict("index"),
        "at_risk": None if at_risk is None else {name: _plain(counts.dropna()) for name, counts in at_risk.items()},
        "pointwise": pointwise and list(map(_plain, pointwise)),
    }


def to_frame(answer: Answer) -> "pd.DataFrame":
    """Give a row for each state of the open variables or, if there are none, one row under the question."""
    import pandas as pd

    low, high = answer.interval or (None, None)
    columns = {"value": answer.value, "se": answer.se, "low": low, "high": high}
    if answer.bounds is not None:
        columns |= {"lower_bound": answer.bounds[0], "upper_bound": answer.bounds[1]}
    indexes = [numbers.index for numbers in columns.values() if isinstance(numbers, pd.Series)]
    index = max(indexes, key=len) if indexes else pd.Index([str(answer.question)], name="question")
    return pd.DataFrame(columns, index, dtype=float)


def _plain(numbers: "Numbers | None") -> object:
    if numbers is None or isinstance(numbers, float):
        return numbers if numbers is not None and isfinite(numbers) else None
    states = numbers.index.to_frame().to_dict("records")
    return [{"states": cell, "value": _plain(value)} for cell, value in zip(states, numbers.tolist(), strict=True)]
