import shutil
import sys

import numpy as np
import optuna
import pytest
from optuna.storages import JournalStorage
from optuna.storages.journal import JournalFileBackend

import reward_kernels as rk
from reward_kernels import kernels
from reward_kernels.report import page
from reward_kernels.report.importance import importances
from reward_kernels.report.page import write_report
from reward_kernels.search.trials import Trial
from tests.durability import subjects
from tests.durability.browser import Browser
from tests.durability.studies import contents, outcome, tune

NAME = "<img src=x onerror=\"document.title='run'\"></table> 名前 $\\frac{ '{{ 1 }}"


def speed(run):
    return -run.returns[-1]


speed.__name__ = f"speed {NAME}"


@pytest.fixture(scope="module")
def browser(tmp_path_factory):
    if not (program := shutil.which("chromium")):
        pytest.skip("needs chromium")
    yield (running := Browser(program, tmp_path_factory.mktemp("profile")))
    running.close()


@pytest.fixture(scope="module")
def finished(tmp_path_factory):
    """The folder and result of a study with odd names, two objectives and some failures."""
    out = tmp_path_factory.mktemp("report") / "<i>it's"
    learner, objectives = subjects.Formula(fault="raise", safe=0.9), ["final_return", speed]
    options = {"objectives": objectives, "sampler": "random", "trials": 60}
    return out, tune(out, reward=subjects.space(NAME), learner=learner, **options)


def test_the_page_opens_offline_with_every_section_wide_and_narrow(browser, finished):
    for width in (1100, 360):
        browser.open(finished[0] / "report.html", width)
        sections = ["use", "curves", "front", "terms", "importance", "audit", "cost", "versions"]
        assert browser.each("section", "id") == sections
        assert browser.each("nav a", "hash.slice(1)") == sections
        assert min(browser.each("img", "naturalWidth")) > 0
        assert [url[:5] for url in browser.requests if not url.startswith("data:")] == ["file:"]
        browser.each("details", "open = true")
        assert browser.value("document.documentElement.scrollWidth") <= width


def test_the_page_tells_what_the_study_found(browser, finished):
    out, result = finished
    browser.open(out / "report.html")
    assert browser.each("h1")[0].startswith("A searched reward beat the baseline")
    assert browser.each(".figure") == list(map(str, result.best.scores.values()))
    assert browser.each(".card b") == list(map(str, result.baseline.scores.values()))
    assert browser.each(".tag") == ["better", "worse"]
    received = np.array(list(result.best.paid.values()))
    assert browser.each("#shares b") == [f"{share:.0%}" for share in received / received.sum()]
    assert browser.each("#importance td")[0] == f"{NAME}.weight"
    assert browser.each("#audit .notice b") == [one.kind for one in result.best.audit.findings]
    flagged = any("audit" in notice for notice in browser.each("header .notice"))
    assert flagged == (not result.best.audit.ok)
    assert "return 1 / 0" in browser.each("#cost pre")[0]


def test_names_stay_text(browser, finished):
    browser.open(finished[0] / "report.html")
    assert browser.value("document.title").startswith("<i>it's")
    assert browser.each(".card h2", "firstChild.data")[1] == f"speed {NAME}"
    assert f"{NAME} Feature" in browser.each("#shares td")
    assert not browser.each("script, [onerror], header i")


def test_the_pages_code_applies_the_best_reward(browser, finished, monkeypatch):
    out, result = finished
    browser.open(out / "report.html")
    monkeypatch.chdir(out)
    exec(browser.each("#usage")[0], names := {})
    assert names["reward"] == result.best.reward
    names["env"].reset(seed=0)
    assert list(names["env"].step(0)[-1]["reward_terms"]) == list(result.best.paid)


def test_kernels_and_their_descent_are_drawn(browser, out, with_report):
    kernel = kernels.SquaredExponential(kernels.Position.grid(4, 4)).space()
    reward = rk.Reward({"near": rk.Potential(kernel, weight=rk.Range(0, 1))})
    learner, schedule = subjects.Formula(), rk.Hyperband(rounds=2)
    best = tune(out, reward=reward, learner=learner, schedule=schedule, trials=8).best
    browser.open(out / "report.html")
    assert best.parents
    ancestors = [f"Trial {number}" for number in sorted(best.parents)] + [f"Trial {best.trial} ★"]
    assert browser.each("#kernels b")[0] == "near"
    assert browser.each("#kernels .small b") == ancestors
    assert min(browser.each("#kernels figure", "querySelector('img').naturalWidth")) > 0


def test_a_baseline_that_was_not_beaten_is_the_verdict(browser, out, with_report):
    reward = rk.Reward({"bad": rk.Feature(lambda t: 1, weight=rk.Range(2, 3))})
    tune(out, env=[subjects.ENV] * 2, reward=reward, objectives="final_return", trials=4)
    browser.open(out / "report.html")
    assert browser.each("h1")[0].startswith("No searched reward beat the baseline")
    assert not browser.each(".tag, #terms")
    assert "On env 1" in browser.each(".card")[0]


def test_an_unfinished_study_is_reported_and_left_as_it_is(finished, tmp_path):
    out = shutil.copytree(finished[0], tmp_path / "copy")
    for name in ("result.json", "best.json", "report.html"):
        (out / name).unlink()
    lines = (out / "study.log").read_bytes().splitlines(keepends=True)
    for kept, trials in ((17, 8), (0, 0)):
        (out / "study.log").write_bytes(b"".join(lines[:kept]))
        before = contents(out)
        text = write_report(out).read_text()
        assert "unfinished" in text
        assert f"recorded {trials} of 60 trials" in text
        (out / "report.html").unlink()
        assert contents(out) == before


def test_an_unfinished_extension_is_told_from_its_earlier_verdict(out):
    tune(out, trials=4, objectives="final_return")
    earlier = (out / "result.json").read_bytes()
    tune(out, trials=8, objectives="final_return")
    (out / "result.json").write_bytes(earlier)
    assert "from an earlier run, of 4 trials" in write_report(out).read_text()


def test_a_report_imports_none_of_the_users_code(finished, monkeypatch):
    monkeypatch.delitem(sys.modules, subjects.__name__)
    write_report(finished[0])
    assert subjects.__name__ not in sys.modules


def test_a_report_that_fails_costs_no_result(out, with_report, monkeypatch, caplog):
    monkeypatch.setattr(page, "write_report", lambda folder: 1 / 0)
    assert tune(out, trials=4).best.params == outcome(out)["best"]["params"]
    assert "reward-kernels report" in caplog.text


def test_a_folder_with_no_study_is_refused(tmp_path):
    with pytest.raises(rk.InputError, match="holds no study"):
        write_report(tmp_path)


def test_importance_is_the_explained_variance_whatever_the_sampler_did_meanwhile():
    rng, trials = np.random.default_rng(0), []
    for count in range(1000):
        params = {"real": rng.uniform(), "drifts": rng.normal(count // 50), "rare": rng.uniform()}
        params = dict(list(params.items())[: 2 + (count % 10 == 0)])
        trials.append(Trial(params, number=count, values=[params["real"] + count // 50]))
    # The means of its quarters hold 15/16 of a uniform variable's variance.
    assert importances(trials, 0, "maximize", 50) == {"real": pytest.approx(15 / 16, abs=0.03)}


@pytest.mark.filterwarnings("ignore")
def test_optunas_own_tools_open_the_study(finished):
    from matplotlib import pyplot
    from optuna.visualization import matplotlib as plots

    out, result = finished
    storage = JournalStorage(JournalFileBackend(str(out / "study.log")))
    study = optuna.load_study(study_name="reward-kernels", storage=storage)
    assert study.trials == result.study.trials
    assert study.metric_names == list(result.best.scores)
    complete = study.get_trials(states=[optuna.trial.TrialState.COMPLETE])
    axes = plots.plot_pareto_front(study, target_names=["return", "speed"])
    assert sum(len(dots.get_offsets()) for dots in axes.collections) == len(complete)
    pyplot.close("all")
