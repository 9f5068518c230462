"""Large tables are worked on in pieces. With the limits lowered, small ones take the same way."""

import gzip
import io
import sys

import numpy as np
import pandas as pd
import pytest
from data.limits import lower_limits
from pytest import approx

import doable
from doable import DoableError
from doable.core import progress
from doable.data import stream

ROWS = 30_000
MIXED = doable.parse("""
Age := Normal(0, 1); Site := Categorical(0.5, 0.3, 0.2); Rain := Normal(0, 1)
X := Bernoulli(logistic(0.8 * Age - 0.5 * (Site == 2)))
Y := 1000000 + X * (2 + Age) + Age * Age + Site + Normal(0, 1)
Ill := Bernoulli(logistic(X - Age))
""")
DOORS = doable.parse("""
latent U := Bernoulli(0.4); Z := Categorical(0.2, 0.3, 0.5); X := Bernoulli(0.2 + 0.4 * U + 0.1 * Z)
M := Bernoulli(0.1 + 0.7 * X); B := Bernoulli(0.1 + 0.3 * M + 0.4 * U); Y := 2 * M + U + Normal(0, 1)
""")


def stored(frame, folder):
    """Give one table in each form that is read in pieces."""
    frame.to_parquet(folder / "t[1].parquet", row_group_size=2500)
    text = frame.to_csv(sep=";", decimal=",", index=False, na_rep="NA")
    (folder / "t.csv.gz").write_bytes(
        gzip.compress(f"\ufeffA title\n\n{text}{';' * (frame.shape[1] - 1)}\n".encode(), 1)
    )
    (folder / "many").mkdir()
    frame[:9000].to_csv(folder / "many" / "a.csv", index=False)
    frame[9000:9000].to_parquet(folder / "many" / "b.parquet")
    frame[9000:].iloc[:, ::-1].to_csv(folder / "many" / "c.tsv", sep="\t", index=False)
    (folder / "many" / "_SUCCESS").touch()
    return [frame, folder / "t[1].parquet", folder / "t.csv.gz", folder / "many"]


@pytest.fixture
def both_ways(tmp_path, monkeypatch):
    """Run a job on all rows at once, and then in pieces on each form of the table."""

    def run(job, frame):
        plain = job(frame)
        with monkeypatch.context() as patch:
            lower_limits(patch)
            return plain, [job(table) for table in stored(frame, tmp_path)]

    return run


@pytest.fixture
def mixed(rng):
    frame = doable.sample(MIXED, ROWS)
    frame["Site"] = np.array(["north", "it's", "south"])[frame.Site.to_numpy(int)]
    frame.loc[rng.random(ROWS) < 0.1, "Y"] = np.nan
    frame.loc[rng.random(ROWS) < 0.02, "Age"] = np.nan
    return frame.assign(n=rng.integers(0, 4, ROWS), w=rng.uniform(0.5, 3, ROWS))


def numbers(answer):
    return np.ravel([answer.value, *answer.interval])


@pytest.mark.parametrize(
    ("question", "options"),
    [("P(B | do(X))", {}), ("ATE(X -> Y)", {}), ("E[Y | X=1]", {"counts": "n"}), ("ATE(X -> B)", {"weights": "w"})],
)
def test_frequencies_are_exact(question, options, both_ways, rng):
    frame = doable.sample(DOORS, ROWS).assign(n=rng.integers(0, 4, ROWS), w=rng.exponential(1, ROWS))
    graph = DOORS.graph if "Y" in question else doable.parse("Z -> X -> M -> B; X <-> B")
    frame.loc[rng.random(ROWS) < 0.1, "B"] = np.nan
    plain, pieces = both_ways(lambda table: doable.ask(question, graph, table, **options), frame)
    # A tally keeps two moments of the weights. Degrees of freedom take higher ones, and matter in a table this small.
    tolerance = 1e-3 if "weights" in options else 1e-9
    for answer in pieces:
        assert np.ravel(answer.value) == approx(np.ravel(plain.value), rel=1e-9)
        assert numbers(answer) == approx(numbers(plain), rel=tolerance)
        assert (answer.warnings, answer.method) == (plain.warnings, plain.method)


@pytest.mark.parametrize(
    ("question", "options"),
    [("ATE(X -> Y)", {}), ("ATT(X -> Y)", {"weights": "w"}), ("P(Ill | do(X), Site=south)", {"counts": "n"})],
)
def test_adjustment_scores_all_rows(question, options, both_ways, mixed):
    plain, pieces = both_ways(lambda table: doable.ask(question, MIXED.graph, table, **options), mixed)
    width = np.max(plain.interval[1] - plain.interval[0])
    for answer in pieces:
        assert "all rows are scored" in answer.method
        assert numbers(answer) == approx(numbers(pieces[0]), abs=1e-5 * width)
        assert numbers(answer) == approx(numbers(plain), abs=0.2 * width)
        assert answer.warnings == plain.warnings
        assert [arm.units for arm in answer.overlap] == approx([arm.units for arm in plain.overlap], rel=0.025)


@pytest.mark.parametrize("model", [MIXED, DOORS], ids=["scored", "tallied"])
def test_each_row_of_a_large_table_has_its_score(model, both_ways):
    frame = doable.sample(model, ROWS)
    frame.loc[::50, "X"] = np.nan

    def scores(table):
        answer = doable.ask("ATE(X -> Y)", model.graph, table)
        assert answer.rows.used[frame.X.notna()].all() and answer.n == answer.rows.used.sum()
        assert answer.rows.score.mean() == approx(answer.value, abs=0.3 * answer.se)  # some rows stand for several
        return answer.rows.score[frame.X.notna()]

    plain, pieces = both_ways(scores, frame)
    assert all(plain.corr(piece) > 0.98 for piece in pieces)


def test_a_gap_in_a_predictor_is_filled_in_every_batch(both_ways):
    model = doable.parse("""Z := Normal(0, 1); P := Normal(0, 1); X := Bernoulli(logistic(Z))
        Y := X + Z + 8*P + Normal(0, 1)""")
    frame = doable.sample(model, ROWS)
    frame.loc[::5000, "P"] = np.nan
    plain, pieces = both_ways(lambda table: doable.ask("ATE(X -> Y)", model.graph, table), frame)
    assert all(answer.se < 0.015 and answer.value == approx(1, abs=0.05) for answer in [plain, *pieces])


def test_a_rare_treatment_is_not_lost_in_the_sample(both_ways, rng):
    z = rng.normal(size=ROWS)
    x = np.arange(ROWS) % 1000 == 0
    frame = pd.DataFrame({"Z": z, "X": x, "Y": z + 5 * x + 0.1 * rng.normal(size=ROWS)})
    graph = doable.parse("Z -> {X Y}; X -> Y")
    for answer in both_ways(lambda table: doable.ask("ATT(X -> Y)", graph, table), frame)[1]:
        assert answer.value == approx(5, abs=0.1)


def test_other_methods_take_all_rows_or_say_that_they_do_not(both_ways, mixed, monkeypatch):
    mixed = mixed.fillna({"Age": 0, "Y": 1e6})
    mixed["school"] = [f"s{i % 3000}" for i in range(ROWS)]
    plain, pieces = both_ways(lambda table: doable.ask("E[Y | Age>1]", MIXED.graph, table, clusters="school"), mixed)
    assert all(numbers(answer) == approx(numbers(plain), rel=1e-12) for answer in pieces)
    lower_limits(monkeypatch)
    monkeypatch.setattr(stream, "available", lambda: 1e6)
    answer = doable.ask("E[Y | Age>1]", MIXED.graph, mixed)
    assert "drawn at random" in answer.warnings[-1]
    assert answer.interval[0] < plain.interval[0] and plain.value < answer.interval[1]


def test_tables_are_counted_over_all_rows(both_ways, rng):
    chain = doable.parse(
        "; ".join(["V0 := Bernoulli(0.5)", *(f"V{i + 1} := V{i} xor Bernoulli(0.4)" for i in range(15))])
    )
    wrong = chain.graph.changed(edges=chain.graph.edges[1:])

    def job(table):
        report = doable.check(wrong, table)
        return doable.ask("P(V9=1 | do(V7=1))", doable.fit(chain, table)).value, [f.p for f in report.failures]

    (value, failures), pieces = both_ways(job, doable.sample(chain, ROWS))
    assert failures and all(result == (approx(value), approx(failures)) for result in pieces)


@pytest.mark.parametrize(("mechanisms", "tolerance"), [("linear", 0.03), ("nonlinear", 0.04)])
def test_mechanisms(mechanisms, tolerance, both_ways, mixed):
    graph = doable.parse("Age -> {X Y}; X -> Y")
    plain, pieces = both_ways(lambda t: doable.ask("ATE(X: 1 vs 0 -> Y)", doable.fit(graph, t, mechanisms)), mixed)
    assert all(answer.value == approx(plain.value, abs=tolerance) for answer in pieces)
    assert all(answer.warnings == plain.warnings for answer in pieces)


def test_discovery(both_ways):
    model = doable.parse("A := Normal(0, 1); B := Bernoulli(0.5); C := A + B + Normal(0, 1); D := C + Normal(0, 1)")
    frame = doable.sample(model, ROWS).assign(id=range(ROWS))
    plain, pieces = both_ways(lambda table: doable.discover(table, bootstrap=3), frame)
    for graph in pieces:
        assert set(graph.edges) == set(plain.edges) == set(model.graph.edges)
        assert (graph.warnings, graph.stability) == (plain.warnings, plain.stability)


def test_cells_that_first_appear_late(both_ways, rng):
    late = np.arange(ROWS) > 15_000
    frame = pd.DataFrame({"G": np.where(late, "Male ", "male"), "V": np.where(late, rng.random(ROWS), 0.0)})
    frame.loc[ROWS - 9 :, "G"] = "female"
    plain, pieces = both_ways(lambda table: doable.ask("E[V | G]", doable.parse("G -> V"), table), frame)
    assert all(answer.value.to_dict() == approx(plain.value.to_dict()) for answer in pieces)


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("a,oops", "line 20002: V holds numbers, but this cell is oops"),
        ("a,inf", "V is infinite"),
        ("a,1,2", "line 20002: this row has 3 cells"),
        ("Total,99", "line 20002: this looks like a row of totals"),
        ("\xe9,1", "UTF-8"),
    ],
)
def test_a_bad_row_is_named(line, message, tmp_path, monkeypatch, rng):
    lower_limits(monkeypatch)
    rows = "".join(f"a,{x}\n" for x in rng.random(20_000))
    (tmp_path / "t.csv").write_text(f"G,V\n{rows}{line}\n", "latin-1")
    with pytest.raises(DoableError, match=message):
        doable.ask("E[V]", doable.parse("G -> V"), tmp_path / "t.csv")


def test_a_partitioned_folder_and_names_that_look_like_sql(tmp_path):
    name = "a\"'); DROP TABLE t; --"
    frame = pd.DataFrame({"site": ["a/b", "a/b", "c'"], name: [1.0, 2.0, 6.0], "unused": [[1], [], [2]]})
    frame.to_parquet(tmp_path / "year=2020", partition_cols=["site"])
    graph = doable.Graph(edges=[("site", name)])
    answer = doable.ask(f"E[{doable.core.names.quote(name)} | site]", graph, tmp_path / "year=2020")
    assert answer.value.to_dict() == {"a/b": 1.5, "c'": 6}


@pytest.mark.parametrize("terminal", [True, False])
def test_progress_shows_only_on_a_terminal(terminal, mixed, monkeypatch):
    lower_limits(monkeypatch)
    monkeypatch.setattr(progress, "_PATIENCE", 0)
    monkeypatch.setattr(sys, "stderr", screen := io.StringIO())
    screen.isatty = lambda: terminal
    doable.ask("ATE(X -> Y)", MIXED.graph, mixed)
    assert "scoring" in screen.getvalue() if terminal else not screen.getvalue()


def test_a_column_of_lists_is_refused(tmp_path, monkeypatch):
    lower_limits(monkeypatch)
    pd.DataFrame({"A": [[1]] * ROWS}).to_parquet(tmp_path / "t.parquet")
    with pytest.raises(DoableError, match="one number or word in each cell"):
        doable.ask("P(A)", doable.parse("A"), tmp_path / "t.parquet")
