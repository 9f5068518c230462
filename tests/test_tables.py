import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from pytest import approx

import doable
from doable import DoableError

GRAPH = doable.parse("Sex -> {Pill Gain}; Pill -> Gain")
CLEAN = """Sex,Pill,Gain,Note
male,yes,3.5,a
male,no,1.5,b
female,yes,2.25,c
female,no,1.25,d
female,no,,e
"""
EFFECT = 0.4 * 2 + 0.6 * 1


def effect(tmp_path, text):
    (tmp_path / "t.csv").write_bytes(text.encode())
    return doable.ask("ATE(Pill -> Gain)", GRAPH, tmp_path / "t.csv").value


@pytest.mark.parametrize(
    "text",
    [
        CLEAN,
        "\ufeff" + CLEAN.replace("\n", "\r\n"),
        CLEAN.replace(",", "\t"),
        CLEAN.replace(",", ";").replace(".", ","),
        CLEAN.replace(",", " , "),
        "Trial of a pill, by sex\n\n" + CLEAN.replace("b\n", "b\n\n,,,\n  \n"),
        CLEAN.replace("male,no", "MALE,No", 1).replace("Sex,Pill", "SEX,pill"),
        CLEAN.replace("female,yes", "\uff46emale.,yes"),
        CLEAN.replace(",,", ",NA,"),
        CLEAN.replace(",,", ",.,"),
        CLEAN.replace("yes", "TRUE").replace(",no", ",FALSE"),
        CLEAN.replace(",a", ',"two\nlines, quoted"'),
        CLEAN.replace("\n", ",\n"),
    ],
)
def test_files_as_people_save_them(text, tmp_path):
    assert effect(tmp_path, text) == approx(EFFECT)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (CLEAN.replace("1.5", "1,5"), "line 3: this row has 5 cells"),
        (CLEAN.replace("3.5", "3,5,5"), "line 2: this row has 6 cells"),
        (CLEAN.replace("no,1.5", "1.5"), "line 3: this row has 3 cells"),
        (CLEAN.replace("Note", "Gain"), "2 columns named Gain"),
        (CLEAN.replace(",a", ',"a'), "quotation mark"),
        ('Sex,Pill,Gain\nm,yes,"1,250"\nm,no,900\n', "decimals or thousands"),
        ("Sex,Pill,Gain\n", "no rows"),
        (CLEAN + "Total,,8.5,\n", "line 7: this looks like a row of totals"),
    ],
)
def test_ambiguous_files_get_a_reason(text, message, tmp_path):
    with pytest.raises(DoableError, match=message):
        effect(tmp_path, text)


def test_tables_in_memory(tmp_path):
    effect(tmp_path, CLEAN)
    frame = pd.read_csv(tmp_path / "t.csv")
    typed = frame.astype({"Sex": "category", "Gain": "Float64"}).assign(Pill=frame.Pill == "yes")
    for table in (
        frame,
        typed,
        pl.from_pandas(frame),
        pl.from_pandas(typed),
        pa.table(frame),
        pa.table(typed),
    ):
        assert doable.ask("ATE(Pill -> Gain)", GRAPH, table).value == approx(EFFECT)


def test_odd_labels_stay_labels(tmp_path):
    (tmp_path / "t.csv").write_text("G\nNA\nNone\n<5\n0\nTRUE\nAa\naa\naa\n")
    value = doable.ask("P(G)", doable.parse("G"), tmp_path / "t.csv").value
    assert value.to_dict() == approx(dict.fromkeys(["NA", "None", "<5", "0", "TRUE", "Aa"], 1 / 8) | {"aa": 1 / 4})


@pytest.mark.parametrize(
    "text",
    [
        "A;B\n1.250;0,5\n900;1\n",
        "A;B\n1 250;0,500\n900;1\n",
        'A,B\n"1,250.0",1\n900,1\n',
        "A\tB\n1250\t1,25\n900.0\t1\n",
    ],
)
def test_thousands_separators(text, tmp_path):
    (tmp_path / "t.csv").write_text(text)
    assert doable.ask("E[A]", doable.parse("A"), tmp_path / "t.csv").value == 1075


def test_identifiers_are_not_taken_for_states():
    with pytest.raises(DoableError, match="other text in most rows"):
        doable.ask("P(A)", doable.parse("A"), pd.DataFrame({"A": [f"${i}" for i in range(100)]}))
