"""Simulated studies with known truth. The estimators were tuned on `TUNING`; `FRESH` was written afterwards."""

from functools import cache
from typing import NamedTuple

import doable


class Design(NamedTuple):
    question: str
    text: str
    peer: bool = False  # whether DoubleML can estimate it
    assume: tuple = ()
    truth: float | None = None  # if not given, it is computed from the model


def normals(count, name="Z"):
    return "".join(f"{name}{i} := Normal(0, 1); " for i in range(count))


ATE = "ATE(X -> Y)"
TUNING = {
    "smooth": Design(
        ATE,
        normals(5)
        + """X := Bernoulli(logistic(tanh(Z0**2 - 1) + 0.7*tanh(Z1*Z2) + 0.4*Z3))
        Y := X*(1 + 0.5*Z3) + Z0**2 + Z1*Z2 + sin(2*Z4) + Normal(0, 1)""",
        peer=True,
    ),
    "steps": Design(
        ATE,
        normals(5)
        + """X := Bernoulli(0.2 + 0.3*(Z0 > 0.3) + 0.3*(Z1 > -0.5 and Z2 < 0.4))
        Y := X*(1 + (Z0 > 0.3)) + 2*(Z0 > 0.3) + 3*(Z1 > -0.5 and Z2 < 0.4) - 1.5*(Z3 > 1) + Normal(0, 1)""",
        peer=True,
    ),
    "50 covariates": Design(
        ATE,
        normals(50)
        + "X := Bernoulli(logistic(0.4*Z0*Z1 + "
        + " + ".join(f"{0.6 / (i + 1):.3f}*Z{i}" for i in range(50))
        + "))\nY := X + Z0*Z1 + abs(Z2) + Normal(0, 1) + "
        + " + ".join(f"{1 / (i + 1):.3f}*Z{i}" for i in range(50)),
        peer=True,
    ),
    "weak overlap": Design(
        ATE,
        normals(3)
        + """X := Bernoulli(logistic(1.5*Z0 - Z1 + 0.3*Z2))
        Y := X*(1 + 0.3*Z0) + 2*Z0 + 0.5*Z1**2 - Z1 + Z2 + Normal(0, 1)""",
        peer=True,
    ),
    "front door": Design(
        ATE,
        """latent U := Normal(0, 1); C := Normal(0, 1)
        X := Bernoulli(logistic(U + 0.5*C))
        M := X + 0.5*C + Normal(0, 1)
        Y := M**2 + M + sin(C) + 2*U + Normal(0, 1)""",
    ),
    "napkin": Design(
        ATE,
        """latent U := Normal(0, 1); latent V := Normal(0, 1)
        W := U + V + Normal(0, 0.7)
        Z := 0.5*W + Normal(0, 1)
        X := Bernoulli(logistic(0.7*Z + U))
        Y := 2*X + V*(1 + X) + Normal(0, 1)""",
    ),
    "sequential": Design(
        "E[Y | do(A=1, B=1)] - E[Y | do(A=0, B=0)]",
        """latent U := Normal(0, 1); C := Normal(0, 1)
        A := Bernoulli(logistic(0.6*C))
        L := 0.8*A + 0.5*C + U + Normal(0, 0.7)
        B := Bernoulli(logistic(0.5*L - 0.3*C + 0.4*A - 0.4))
        Y := A + B + A*B + 0.3*L**2 + C + U + Normal(0, 1)""",
    ),
    "dose": Design(
        "E[Y | do(X=1)] - E[Y | do(X=-0.5)]",
        normals(3)
        + """X := 0.5*Z0 + 0.4*tanh(2*Z1) + Normal(0, 1)
        Y := 2*sin(X) + 0.5*X*Z0 + Z0 + Z1**2 + Z2 + Normal(0, 1)""",
    ),
}
FRESH = {}


@cache
def model_of(design):
    """Give a design's model and the true value of its question."""
    model = doable.parse(design.text)
    return model, doable.ask(design.question, model).value if design.truth is None else design.truth
