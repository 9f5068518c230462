"""Pictures, text, pages and exports of diagrams that repeat and of answers over time."""

import json
import pickle
import random
import re
from functools import cache
from xml.etree import ElementTree

import numpy as np
import pandas as pd
import pytest
from matplotlib.figure import Figure

import doable
from doable import DoableError, Table, ask, draw, parse
from doable.api.results.report import Report, Suggestion
from doable.cli import main
from doable.core.names import quote
from doable.discovery.checking.repairs import Failure

VISITS = """
{Age Sex} -> {L[t] A[t] Y[t]}; latent U; U -> {L[t] Y[t]}
{L[t-1] A[t-1]} -> L[t]; L[t] -> {A[t] C[t] Y[t]}; A[t] -> Y[t]
Y[t] [event]; C[t] [censoring]
"""
COHORT = parse("""
L[t] := 0.5*L[t-1] - 0.5*A[t-1] + Normal(0, 1)
A[t] := Bernoulli(logistic(0.3*L[t] + 6*A[t-1] - 3 + 3*(t == 0)))
Y[t] [event] := Bernoulli(logistic(0.5*L[t] - 0.5*A[t] - 2.5))
""")
TRIAL = parse("X -> Months")


@cache
def patients():
    rng = np.random.default_rng(0)
    x = rng.integers(2, size=600)
    event, end = np.ceil(rng.exponential(60 + 40 * x)), np.minimum(np.ceil(rng.uniform(30, 200, 600)), 100)
    return pd.DataFrame({"X": x, "Months": np.minimum(event, end), "Died": 1 * (event <= end)})


@cache
def periods():
    return doable.sample(COHORT, 800, times=5)


def survival(question, rows=None, **keywords):
    return ask(question, TRIAL, Table(patients() if rows is None else rows, events={"Months": "Died"}, **keywords))


def strategy(question, rows=None, graph=COHORT.graph):
    return ask(question, graph, Table(periods() if rows is None else rows, id="id", time="time"))


def plotted(thing, **keywords):
    ax = Figure(layout="constrained").subplots()
    draw(thing, ax=ax, **keywords)
    return ax


def places(thing, **keywords):
    return {text.get_text(): complex(*text.get_position()) for text in plotted(thing, **keywords).texts}


def texts(svg):
    return [element.text for element in ElementTree.fromstring(svg).iter("{http://www.w3.org/2000/svg}text")]


def line(ax, label):
    (found,) = (line for line in ax.lines if line.get_label() == label)
    return found


def test_slices_stand_in_the_order_of_time():
    at = places(parse(VISITS))
    for v in "LACY":
        assert at[f"{v}[0]"].real < at[f"{v}[1]"].real < at[f"{v}[2]"].real
        assert at[f"{v}[0]"].imag == at[f"{v}[2]"].imag
    assert at["L[0]"].real < at["A[0]"].real < at["Y[0]"].real < at["L[1]"].real
    assert at["Age"].real == at["Sex"].real and at["Sex"].imag < at["L[0]"].imag < at["Y[0]"].imag < at["U"].imag
    written = texts(draw(parse(VISITS)).svg)
    assert written.count("event") == written.count("censoring") == 3 and "not measured" in written


def test_a_long_lag_is_seen_without_the_slices_between():
    written = texts(draw(parse("A[t-12] -> Y[t]; Y[t-1] -> Y[t]")).svg)
    assert [text for text in written if text.startswith("time")] == ["time 0", "time 1", "time 12", "time 13"]


@pytest.mark.parametrize(
    ("further", "adjusted", "is_biased"),
    [("", ["Age", "Sex", "L[t]"], False), ("", ["L[t]"], True), ("U -> C[t]", ["Age", "Sex", "L[t]"], True)],
)
def test_back_doors_are_judged_time_by_time(further, adjusted, is_biased):
    picture = draw(parse(VISITS + further), treatment="A[t]", outcome="Y[t]", adjusted=adjusted)
    assert ("biasing path" in texts(picture.svg)) == is_biased


def test_an_answer_shows_the_times_that_it_names():
    written = texts(draw(ask("P(Y[40]=1 | do(A[t]=1, A[20]=0))", parse(VISITS))).svg)
    assert {"A[0]", "A[20]", "Y[39]", "Y[40]", "adjusted for, time by time"} <= set(written)
    assert "A[10]" not in written and "biasing path" not in written
    assert "hedge" in texts(draw(ask("P(Y[2]=1 | do(A[t]=1))", parse(VISITS + "U -> A[t]"))).svg)


def test_a_check_marks_its_lags():
    failure = Failure(**dict.fromkeys(Failure._fields, 0.01) | {"x": "L[t-3]", "y": "Y[t]", "given": frozenset()})
    report = Report(
        5, [failure], [Suggestion("L[t-3]", "->", "Y[t]", COHORT.graph, 0)], 0.95, "", [], None, COHORT.graph
    )
    assert {"L[0]", "Y[3]", "related, against the diagram", "best edge to add"} <= set(texts(draw(report).svg))


def test_random_diagrams_draw_with_every_variable(capfd):
    rng = random.Random(0)
    for _ in range(15):
        order = ["W", "V", "a_long_name[t]", "A[t]", "B[t]", "Y[t]", "End"]
        arrows = [f"{a} -> {b}" for i, a in enumerate(order) for b in order[i + 1 :] if rng.random() < 0.5]
        arrows += [
            f"{rng.choice('ABY')}[t-{rng.randint(1, 4)}] {arrow} {rng.choice('ABY')}[t]" for arrow in ("->", "<->")
        ]
        graph = parse("; ".join([*order, *arrows, f"latent {rng.choice(['W', 'B[t]'])}"]))
        written = " ".join(texts(draw(graph, treatment="A[t]", outcome=rng.choice(["Y[t]", "End"])).svg))
        assert all(name.replace("[t]", "[0]") in written for name in order)
    assert not capfd.readouterr().err  # from Graphviz


def test_bad_marks_are_refused():
    for keywords, message in [({"treatment": "A"}, "say when"), ({"do": {"A[t]": 1}}, "draw an answer")]:
        with pytest.raises(DoableError, match=message):
            draw(COHORT, **keywords)
    with pytest.raises(DoableError, match="not for a diagram that repeats"):
        doable.draw_seeing_doing(COHORT, "A[0]", "Y[1]")


def test_a_model_shows_itself_with_its_equations():
    page = COHORT._repr_mimebundle_()["text/html"]
    assert "time 2" in page and "Bernoulli" in page


def test_survival_is_drawn_in_steps_with_its_band_and_counts():
    answer = survival("P(Months>t | do(X))")
    ax = plotted(answer)
    for x, band in enumerate(ax.collections):
        drawn = dict(line(ax, f"X={x}").get_xydata()[:-2])
        assert line(ax, f"X={x}").get_drawstyle() == "steps-post" and drawn == {0: 1, **answer.value[x].to_dict()}
        corners = {tuple(point) for path in band.get_paths() for point in path.vertices}
        assert all(corners >= set(end[x].items()) for end in answer.interval)
        for time in ax.get_xticks():
            count = str(len(patients().query(f"X == {x} and Months >= {time}")))
            assert any(note.get_text() == count and note.xy[0] == time for note in ax.texts)
    assert list(ax.get_xticks()) == [0, 20, 40, 60, 80, 100] and ax.get_xlabel() == "Months"
    assert len(ax.collections) == 2 and "95% simultaneous band" in ax.get_legend_handles_labels()[1]


def test_a_curve_stops_where_its_follow_up_does():
    rows = patients().query("X == 0 or Months <= 50").assign(Died=lambda d: d.Died * (d.Months != 50))
    rows = pd.concat([rows, pd.DataFrame({"X": [1], "Months": [50.0], "Died": [0]})])
    xs, ys = line(plotted(survival("P(Months<=t | do(X))", rows)), "X=1").get_data()
    assert 50 <= xs[np.isnan(ys).argmax()] < 51


def test_late_entry_has_no_start_at_zero():
    rows = patients().query("Months > 10").assign(Entry=10)
    xs, _ = line(plotted(survival("P(Months>t | do(X))", rows, entry="Entry")), "X=1").get_data()
    assert xs[0] > 10


@pytest.mark.parametrize(("effect", "null", "scale"), [("ATE", 0, "linear"), ("RR", 1, "log")])
def test_a_contrast_has_its_line_of_no_effect(effect, null, scale):
    ax = plotted(strategy(f"{effect}(A[t] -> Y[t])"))
    assert list(ax.lines[0].get_ydata()) == [null, null] and ax.get_yscale() == scale
    assert {"A[t]=0", "A[t]=1"} <= {note.get_text() for note in ax.texts}


def test_a_measurement_is_joined_by_lines_and_dates_name_the_axis():
    rows = periods().assign(time=lambda d: pd.Timestamp("2020-01-01") + pd.to_timedelta(d.time.astype(int), unit="W"))
    ax = plotted(strategy("E[L[t] | do(A[t])]", rows, parse("{L[t-1] A[t-1]} -> L[t] -> A[t]; A[t-1] -> A[t]")))
    assert line(ax, "A[t]=1").get_drawstyle() == "default" and ax.get_xticklabels()[1].get_text() == "2020-01-08"


def test_a_long_curve_prints_briefly_with_its_follow_up():
    answer = survival("P(Months<=t | do(X))")
    text, arm = str(answer), patients().query("X == 1")
    assert len(text.splitlines()) < 35 and "95% simultaneous band" in text and "190 more rows" in text
    assert float(re.search(r"\n  1 +60 +(\S+)", text)[1]) == pytest.approx(answer.value[1, 60], abs=1e-3)
    counts = [arm.Died.sum(), arm.Months.sum(), *((arm.Months >= time).sum() for time in range(0, 101, 20))]
    assert re.search(r"X=1  (.*)", text)[1].split() == [f"{count:,.0f}" for count in counts]
    assert str(pickle.loads(pickle.dumps(answer))) == text


def test_exports_count_those_who_still_follow():
    answer = strategy("P(Y[t]=1 | do(A[t]=1))")
    rows = periods().sort_values(["id", "time"])
    following = rows[rows.groupby("id").A.cummin() == 1]
    at_risk = following.groupby("time").size().tolist()
    frame, plain = answer.to_frame(follow_up=True), json.loads(json.dumps(answer.to_dict(), allow_nan=False))
    assert (
        frame["at_risk[A[t]=1]"].tolist()
        == [cell["value"] for cell in plain["follow_up"]["at_risk"]["A[t]=1"]]
        == at_risk
    )
    assert plain["follow_up"]["totals"] == {"A[t]=1": {"events": following.Y.sum(), "person_time": len(following)}}
    assert set(frame["events[A[t]=1]"]) == {following.Y.sum()} and (frame.pointwise_high <= frame.high).all()
    assert plain["simultaneous"] and "prod[t=0..4]" in plain["g_formula"][0]
    assert list(answer.to_frame()) == ["value", "se", "low", "high"]
    with pytest.raises(DoableError, match="no follow-up"):
        ask("P(Y[1]=1 | do(A[t]=1))", COHORT.graph).to_frame(follow_up=True)


@pytest.mark.parametrize("question", ["RR(X -> Months<=60)", "QTE(X -> Months at 0.25)", "P(Months<=500 | do(X))"])
def test_every_form_of_a_single_answer_has_the_follow_up(question):
    answer = survival(question)
    assert "person-time" in str(answer) and "person-time" in answer._repr_mimebundle_()["text/html"]
    assert not answer.to_dict()["simultaneous"] and "person_time[X=1]" in answer.to_frame(follow_up=True)


def test_the_report_has_all_times_and_hashes_the_columns_of_time(tmp_path):
    def page(question, graph, rows, **keywords):
        doable.write_report(tmp_path / "a.html", question, graph, Table(rows, **keywords), check=False)
        text = (tmp_path / "a.html").read_text("utf-8")
        return text, re.findall(r"<code>(\w{64})", text)

    text, hashes = page("P(Months<=t | do(X))", TRIAL, patients(), events={"Months": "Died"})
    assert "in 200 rows" in text and "At risk at each of 101 times" in text
    assert hashes != page("P(Months<=9)", TRIAL, patients().assign(Died=1), events={"Months": "Died"})[1]
    call = "P(Y[2]=1 | do(A[t]=1))", COHORT.graph
    short = periods()[periods().time.astype(int) < 3]
    text, hashes = page(*call, short, id="id", time="time")
    assert "accepts every step" in text and "The graph of step" in text and "∏" in text
    assert hashes != page(*call, short.assign(L=-short.L), id="id", time="time")[1]


def test_users_text_stays_text(tmp_path):
    name, state = "$\\frac{$ <b>", "<i>\x1b[31m$"
    rows = periods().rename(columns={"Y": name}).assign(A=lambda d: d.A.map({0: "no", 1: state}))
    graph = parse(f"A[t-1] -> A[t] -> {quote(name)}[t]; {quote(name)}[t] [event]")
    answer = strategy(f"P({quote(name)}[t]=1 | do(A[t]))", rows, graph)
    page, picture = answer._repr_mimebundle_()["text/html"], draw(answer, tmp_path / "a.png")
    assert "\x1b" not in str(answer) + page + picture.svg and not re.search("<[bi]>", page)
    assert sum("<i>" in text for text in texts(picture.svg)) == 2  # in the legend, and beside its counts


def test_the_command_line(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "a.dag").write_text(str(COHORT.graph), "utf-8")
    periods().to_csv("a.csv", index=False)
    table, question = (
        ["a.dag", "a.csv", "--id", "id", "--time", "time"],
        "P(Y[t]=1 | do(A[t] := A[t-1] == 1 or t == 0))",
    )
    for words, status, expected in [
        (["draw", "a.dag", "--treatment", "A[t]", "--outcome", "Y[3]"], 0, "time 3"),
        (["draw", *table, "--question", question], 0, "at risk, and still following"),
        (["ask", question, *table, "--proof", "--report", "a.html"], 0, "person-time"),
        (["ask", question, *table, "--json"], 0, '"simultaneous": true'),
        (["ask", question, *table, "--rows", "rows.csv"], 2, "--json has the follow-up"),
    ]:
        assert main(words) == status
        assert expected in "".join(capsys.readouterr())
