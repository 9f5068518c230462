"""What a `Table` declares holds alike in memory, in held files and in streamed ones."""

import pickle

import numpy as np
import pandas as pd
import pytest
from data.limits import lower_limits
from pytest import approx

import doable
from doable import DoableError, Table
from doable.data.dataset import aligned
from doable.data.sheet import Sheet

ROWS = 600


@pytest.fixture
def frame(rng):
    return pd.DataFrame(
        {
            "q17": rng.integers(1, 31, ROWS),
            "Dose": rng.integers(0, 4, ROWS) / 2,
            "Income": np.where(np.arange(ROWS) % 10 < 2, 998 + np.arange(ROWS) % 2, rng.normal(50, 5, ROWS).round(3)),
            "Region": rng.choice(["NA", "Asia", "skipped"], ROWS),
            "psu": np.arange(ROWS) % 2 + 1.0,
            "stratum": np.arange(ROWS) // 100 * 10,
            "year": [f"y{i % 7}" for i in range(ROWS)],
            "w": rng.integers(0, 4, ROWS),
        }
    )


def test_every_keyword_in_every_form(frame, every_way):
    frame.loc[[5, 7], "psu"], frame.loc[[5, 7], "w"] = np.nan, 1
    rows = frame[(frame.w > 0) & frame.psu.notna()]
    for source in every_way(frame):
        table = Table(
            source,
            rename={"q17": "School"},
            categorical=["School"],
            continuous=["Dose"],
            missing={"Income": [998, 999], "Region": ["skipped", "?"]},
            weights="w",
            clusters=["psu", "year"],
            strata="stratum",
        )
        sheet = Sheet(table, variables := ["School", "Dose", "Income", "Region"])
        data = sheet.dataset(variables)
        assert data.row_numbers.tolist() == rows.index.tolist()
        assert data["School"].states == list(range(1, 31)) and data["School"].discrete
        assert data["School"].where("=", "7").tolist() == (rows.q17 == 7).tolist()
        assert not data["Dose"].discrete and not data.repeats("Dose") and not data.take([0, 1])["Dose"].discrete
        assert data["Income"].cells == approx(rows.Income.mask(rows.Income > 900).to_numpy(), nan_ok=True)
        assert data["Region"].states == ("Asia", "NA")
        assert data.weights == approx(rows.w / rows.w.mean())
        assert data.clusters.tolist() == pd.factorize(rows.psu + rows.stratum)[0].tolist()
        assert data.second_clusters.tolist() == pd.factorize(rows.year)[0].tolist()
        assert data.sampling_strata.tolist() == (rows.stratum // 10).tolist()
        assert data.having(["Income"]).units.degrees_of_freedom == 6
        assert [str(note) for note in sheet.notes] == ["Dropped 2 rows with no cluster in psu."]


def test_a_sample_of_a_stream_knows_its_rows(monkeypatch, rng, tmp_path):
    lower_limits(monkeypatch)
    (frame := pd.DataFrame({"A": rng.random(20_000), "B": rng.random(20_000)})).to_csv(tmp_path / "t.csv")
    data = Sheet(tmp_path / "t.csv", ["A", "B"]).dataset(["A", "B"], sampled=True)
    assert len(data) < 7000 and data["A"].cells.tolist() == frame.A[data.row_numbers].tolist()


def test_strata_narrow_the_interval_of_a_mean(rng):
    frame = pd.DataFrame({"s": np.arange(ROWS) % 3, "Y": np.arange(ROWS) % 3 * 2 + rng.normal(size=ROWS)})
    low, high = doable.ask("E[Y]", doable.parse("Y"), Table(frame, strata="s")).interval
    assert (high - low) / 2 == approx(1.96 * np.sqrt(frame.groupby("s").Y.var().mean() / ROWS), rel=0.03)


def test_clusters_that_look_alike_stay_apart_and_na_is_none(every_way, tmp_path):
    ids = ["1.1", "1.10", "01", "1", "123456789012345678", "123456789012345679"]
    for source in every_way(pd.DataFrame({"id": ids * 10, "Y": np.arange(60.0)})):
        assert Sheet(Table(source, clusters="id"), ["Y"]).dataset(["Y"]).clusters.tolist() == list(range(6)) * 10
    (tmp_path / "t.csv").write_text("id,Y\n" + "".join(f"{i},1\nNA,2\n" for i in range(6)))
    assert Sheet(Table(tmp_path / "t.csv", clusters="id"), ["Y"]).dataset(["Y"])["Y"].cells.tolist() == [1] * 6


def test_an_empty_list_switches_off_every_guess(every_way):
    frame = pd.DataFrame({"R": ["NA", "Asia", "?", "missing"] * 25, "Y": [*np.linspace(0, 1, 99), 999]})
    for source in every_way(frame):
        sheet = Sheet(Table(source, missing={"R": [], "Y": []}), "RY")
        assert [column.present.all() for column in sheet.columns("RY")] == [True, True] and not sheet.notes


def test_a_code_that_was_left_off_the_list_is_still_refused():
    frame = pd.DataFrame({"Y": [*np.linspace(0, 1, 99), 998, 999, -99]})
    with pytest.raises(DoableError, match=r"missing=\{'Y': \[-99, 998, 999\]\}"):
        Sheet(Table(frame, missing={"Y": [-99, 998]}), "Y").column("Y")


def test_a_declaration_in_one_table_holds_for_the_others():
    first = Sheet(Table(pd.DataFrame({"Z": [5, 7]}), categorical=["Z"]), "Z").dataset("Z")
    second = Sheet(pd.DataFrame({"Z": [7, None, 3]}), "Z").dataset("Z")
    _, second = aligned([first, second])
    assert second["Z"].states == [5, 7, 3] and second["Z"].cells == approx([1, np.nan, 2], nan_ok=True)


def test_an_opened_sheet_is_not_read_again(frame, tmp_path):
    frame.to_csv(tmp_path / "t.csv")
    opened = Sheet(Table(tmp_path / "t.csv", weights="w"), ["Dose"])
    (tmp_path / "t.csv").unlink()
    assert len(Sheet(opened, ["q17"]).dataset(["q17", "Dose"])) == (frame.w > 0).sum()
    with pytest.raises(DoableError, match="another value of weights"):
        Sheet(Table(opened, weights="psu"), [])


@pytest.mark.parametrize(
    ("keywords", "message"),
    [
        ({"categorial": ["Dose"]}, "no keyword categorial; did you mean categorical"),
        ({"categorical": "Dose"}, r"write categorical=\['Dose'\]"),
        ({"continuous": [3]}, "names of columns"),
        ({"categorical": ["Dos"]}, "no column Dos; did you mean Dose"),
        ({"categorical": ["Dose"], "continuous": ["Dose"]}, "both categorical and continuous"),
        ({"continuous": ["Region"]}, "Region is continuous, but this cell is"),
        ({"missing": [999]}, "takes a dict"),
        ({"missing": {"Income": 999}}, r"write missing=\{'Income': \[999\]\}"),
        ({"missing": {"Income": [[999]]}}, "number, word or date"),
        ({"missing": {"Wage": [999]}}, "no column Wage"),
        ({"rename": {"q18": "School"}}, "no column q18"),
        ({"rename": {"q17": "Dose"}}, "has a column of that name"),
        ({"rename": {"q17": "A", "w": "A"}}, "two columns the name A"),
        ({"rename": {"w": "Weight"}, "weights": "w"}, "call it Weight"),
        ({"weights": ["w"]}, "weights must name one column"),
        ({"clusters": ["psu", "year", "w"]}, "one column or two"),
        ({"clusters": "psu", "strata": "psu"}, "named twice"),
        ({"clusters": "psu"}, "psu has 2 clusters"),
        ({"encoding": "cp1252"}, "given as a path"),
    ],
)
def test_a_bad_declaration_gets_a_reason(keywords, message, frame):
    with pytest.raises(DoableError, match=message):
        Sheet(Table(frame, **keywords), ["Dose", "Region"]).dataset(["Dose", "Region"])


def test_a_table_is_a_value():
    table = pickle.loads(pickle.dumps(Table("t.csv", clusters=["a"], missing={"Y": range(2)})))
    assert repr(table) == "Table('t.csv', clusters='a', missing={'Y': (0, 1)})"


def test_weights_are_numbers_however_they_are_written():
    frame = pd.DataFrame({"Y": [0, 0, 0, 1], "w": ["1.5", "1.50", "1", "999"]})
    assert doable.ask("E[Y]", doable.parse("Y"), frame, weights="w").value == approx(999 / 1003)


def test_counts_whose_point_may_mark_thousands_are_refused(tmp_path):
    (path := tmp_path / "census.csv").write_text("X;n\n0;900\n1;1.200\n")
    with pytest.raises(doable.DoableError, match="decimals or thousands"):
        doable.ask("P(X=1)", doable.parse("X"), path, counts="n")
    path.write_text("X;n\n0;37.5\n1;12.500\n")
    assert doable.ask("P(X=1)", doable.parse("X"), path, counts="n").value == pytest.approx(0.25)
