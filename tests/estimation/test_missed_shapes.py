"""What the nuisance functions may have missed reaches the interval."""

import doable


def test_an_easy_first_stage_does_not_hide_what_the_reduced_form_may_have_missed():
    model = doable.parse("""A := Normal(0, 1); B := Normal(0, 1); C := Normal(0, 1); latent U := Normal(0, 1)
    I := Bernoulli(logistic(1.5*cos(A + B - C) - 0.3)); X := 1.6*I + U > 0.9
    Y := X + 2*cos(A + B - C) + sin(2*A*B) + U + Normal(0, 1)""")
    rows = doable.sample(model, 600)
    ratio, alone = (doable.ask(question, model.graph, rows) for question in ("LATE(X -> Y by I)", "ATE(I -> Y)"))
    within, apart = (
        max(term.table.product_of_errors for term in answer.fit.terms.values()) for answer in (ratio, alone)
    )
    assert within > 0.6 * apart > 0.02
