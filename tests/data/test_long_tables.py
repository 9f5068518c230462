"""Long tables: their order, their times and their faults."""

import pandas as pd
import pytest
from policies import COHORT

import doable
from doable import DoableError, Table

MODEL = doable.parse(COHORT)
ROWS = doable.sample(MODEL, 1500, times=3)
DAYS = pd.to_datetime(["2020-11-15", "2020-12-15", "2021-01-15"])


def risk(rows, last="2"):
    return doable.ask(f"P(Y[{last}]=1 | do(A[t] := L[t]))", MODEL.graph, Table(rows, id="id", time="time")).value


@pytest.mark.parametrize("rows", [ROWS, ROWS.assign(id="u" + ROWS.id.astype(str))], ids=["numbers", "words"])
def test_rows_come_in_any_order(rows):
    assert risk(rows.sample(frac=1, random_state=0)) == pytest.approx(risk(rows))


@pytest.mark.parametrize(
    ("times", "last"),
    [
        ([0, 0.5, 12], "12"),
        ([2001, 2002, 2010], "2010"),
        (DAYS, '"2021-01-15"'),
        (DAYS.strftime("%Y-%m-%d"), '"2021-01-15"'),
        (DAYS.strftime("%d/%m/%Y"), '"2021-01-15"'),
        (DAYS.strftime("%d %b %Y"), '"2021-01-15"'),
        (["V8", "V9", "V10"], '"V10"'),
        (["2020Q3", "2020Q4", "2021Q1"], '"2021Q1"'),
        (pd.Categorical(["start", "middle", "end"], ["start", "middle", "end"], ordered=True), '"end"'),
    ],
)
def test_a_time_is_any_value_that_has_an_order(times, last):
    assert risk(ROWS.assign(time=pd.Series(times)[ROWS.time].array), last) == pytest.approx(risk(ROWS))


@pytest.mark.parametrize("times", [["start", "middle", "end"], ["01/02/2020", "02/01/2020", "03/01/2020"]])
def test_an_order_is_never_guessed(times):
    with pytest.raises(DoableError, match="no order of their own"):
        risk(ROWS.assign(time=pd.Series(times)[ROWS.time].array))


@pytest.mark.parametrize(
    ("column", "change", "message"),
    [
        ("time", lambda _: 0, "has 2 rows for the time 0"),
        ("time", lambda _: -1, "negative time -1"),
        ("W", lambda w: 1 - w, "W changes within"),
        ("Y", lambda _: 1, "Y is 1 and then 0 again, at the time 2"),
        ("C", lambda _: 1, "C is 1 and then 0 again"),
        ("Y", lambda _: 2, "Y=2"),
    ],
)
def test_a_fault_is_named_with_its_unit(column, change, message):
    rows, place = ROWS.copy(), ROWS.index[(ROWS.time == 2) & (ROWS.Y == 0)][40] - 1
    rows.loc[place, column] = change(rows.loc[place, column])
    for call in (risk, lambda rows: doable.check(MODEL, Table(rows, id="id", time="time"))):
        with pytest.raises(DoableError, match=message) as refusal:
            call(rows)
        assert f"the unit id={rows.id[place]}" in str(refusal.value)
