"""Tables of features, clusters and learned predictors.

The launches are real. Their "measured" times are the simulator's, scaled by a rule of the test's.
"""

import csv
import json
import re
import sys
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from commands import invoke, output, refusal
from launches import CORPUS
from manuals import read_manual, run_examples
from sklearn.svm import SVR
from sklearn.utils.estimator_checks import parametrize_with_checks

from gpusim import GpusimError
from gpusim._util.spreadsheet import csv_text
from gpusim.characterize import FEATURES, WORKLOAD, cluster, feature_table, read_table
from gpusim.learn import INPUTS, METHODS, SPLITS, Learner, cross_validate, load_model
from gpusim.learn.estimators import ExtremeLearningMachine, NeuralNetwork, SupportVectors
from gpusim.learn.folds import folds
from gpusim.validate import own_cases

ROOT = Path(__file__).parents[1]
SAXPY = CORPUS / "nvcc/saxpy.ptx"
SLOWDOWNS = {"saxpy": 1.0, "matmul_tiled": 1.5, "matmul_naive": 2.0}


def launches():
    for device in ("t4", "rtx-3060"):
        for n in range(32, 160, 16):
            yield SAXPY, device, 4 * n, 256, f"0={1024 * n}"
            for name in ("matmul_tiled", "matmul_naive"):
                yield CORPUS / f"nvcc/{name}.ptx", device, f"{n // 16}x2", "16x16", f"3={n}"


def write_launches(path, rows, time_us=None):
    rows = [dict(zip(("source", "device", "grid", "block", "args"), r, strict=True)) for r in rows]
    path.write_text(csv_text([row | ({"time_us": time_us} if time_us else {}) for row in rows]))
    return path


@pytest.fixture(scope="module")
def samples(tmp_path_factory):
    path = write_launches(tmp_path_factory.mktemp("launches") / "launches.csv", launches())
    table = feature_table(own_cases(path, needs_times=False), jobs=1)
    assert not table.refused
    return [replace(s, time_us=s.simulated_us * SLOWDOWNS[s.kernel]) for s in table.samples]


@pytest.fixture
def table(samples, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (path := Path("features.csv")).write_text(csv_text([each.to_dict() for each in samples]))
    return path


def test_a_table_is_read_as_it_was_written_or_as_a_spreadsheet_saves_it(samples, table):
    assert read_table(table).samples == samples
    text = re.sub(
        r"(?<=\d)\.(?=\d+(e-?\d+)?(;|$))", ",", table.read_text().replace(",", ";"), flags=re.M
    )
    table.write_text(f"My features\n\n{text}\n", encoding="utf-8-sig", newline="\r\n")
    assert read_table(table).samples == samples


def test_features_leaves_out_what_it_cannot_predict(table):
    rows = [(SAXPY, "t4", 1, 32, "0=32"), (SAXPY, "t4", 1, 2048, "0=32")]
    path = write_launches(Path("launches.csv"), rows)
    result = invoke("features", path, "--output", table, "--jobs", 1)
    assert "1 row of" in result.stdout
    assert "Left out saxpy" in result.stderr
    (sample,) = read_table(table).samples
    assert (sample.time_us, sample.features["cgma"]) == (None, 2 / 3)
    assert "input" in refusal("features", path, "--output", path)
    assert "features already" in refusal("cluster", table, "--device", "t4")


def test_clusters_are_the_kernels(samples):
    found = cluster(samples, 3)
    assert len({(s.kernel, label) for s, label in zip(samples, found.labels, strict=True)}) == 3
    assert found.labels[found.representatives].tolist() == [0, 1, 2]
    assert np.allclose(found.normalized.mean(axis=0), 0)
    assert set(found.normalized.std(axis=0).round(6)) == {0, 1}
    assert np.allclose(found.normalized @ found.loadings.T, found.components)
    assert found.explained_variance.sum() >= 0.9
    for chosen, message in (samples[:2], None), (samples[:1] * 9, None), (samples, 99):
        with pytest.raises(GpusimError, match="that differ"):
            cluster(chosen, message)


def test_the_cluster_command(table):
    assert "representative" in output("cluster", table, "--output", "out.csv", "--plot", "out.svg")
    rows = list(csv.DictReader(Path("out.csv").read_text().splitlines()))
    assert {"cluster", "pc1", "pc2", *WORKLOAD} < rows[0].keys()
    assert "matmul_tiled" in Path("out.svg").read_text()
    assert len(json.loads(output("cluster", table, "--json"))["rows"]) == len(rows) == 48


@parametrize_with_checks(
    [SupportVectors(), ExtremeLearningMachine(50), NeuralNetwork(networks=1, iterations=20)]
)
def test_the_estimators_are_scikit_learns(estimator, check):
    check(estimator)


def test_a_layer_computes_what_was_fitted():
    values = np.random.default_rng(0).normal(size=(600, 2))
    values = (values - values.mean(axis=0)) / values.std(axis=0)
    target = np.sin(values[:, 0]) * values[:, 1]
    target = (target - target.mean()) / target.std()
    theirs = SVR(C=10, epsilon=0.02, gamma=0.25).fit(values, target).predict(values)
    assert np.allclose(SupportVectors().fit(values, target).predict(values), theirs, atol=0.01)
    for estimator in NeuralNetwork(networks=2), ExtremeLearningMachine(100):
        assert estimator.fit(values, target).score(values, target) > 0.9


@pytest.mark.parametrize("split", SPLITS)
def test_nothing_that_is_held_out_is_trained_on(samples, split):
    parts = list(folds(samples, split))
    assert sum(len(scored) for _, scored in parts) == len(samples)
    for trained, scored in parts:
        assert set(map(SPLITS[split], trained)).isdisjoint(map(SPLITS[split], scored))


def test_a_kernel_with_one_size_is_not_scored_as_an_unseen_size(samples):
    chosen = [each for each in samples if each.kernel != "saxpy"] + samples[:1]
    assert {s.kernel for _, part in folds(chosen, "sizes") for s in part} == {*SLOWDOWNS} - {
        "saxpy"
    }


@pytest.mark.parametrize("method", METHODS)
def test_each_method_learns_the_residual(samples, method):
    both = cross_validate(Learner(method, residual=True), samples, ["sizes"])[-1]
    assert both.simulated.worst_pct == pytest.approx(50)
    assert both.learned.mean_pct < 5


@pytest.mark.parametrize("options", [{"method": "forest"}, {"method": SVR()}, {"keep": 999}])
def test_bad_learners(options):
    with pytest.raises(GpusimError, match="give"):
        Learner(**options)


def test_the_simulated_time_is_no_input_unless_the_residual_is_learned(samples):
    model, other = Learner().train(samples), replace(samples[0], simulated_us=1e6)
    first, second = model.estimates([samples[0], other])
    assert first.time_us == second.time_us == pytest.approx(samples[0].time_us, rel=0.05)


def test_the_feature_that_sets_the_time_ranks_first(samples):
    shares = np.random.default_rng(0).random(len(samples))
    marked = [
        replace(s, features={**s.features, "mix_tensor": x}, time_us=s.simulated_us * (1 + x))
        for s, x in zip(samples, shares, strict=True)
    ]
    model = Learner(residual=True, keep=1).train(marked)
    assert model.features == ["mix_tensor"]
    first, second, *_ = Learner(residual=True).effects(marked).values()
    assert first > 5 * second


def test_train_save_and_predict(table, samples, monkeypatch):
    report = output("learn", "train", table, "--residual", "--save", "model.json")
    assert all(split in report for split in SPLITS)
    assert load_model("model.json") == Learner(residual=True).train(samples)
    monkeypatch.setitem(sys.modules, "sklearn", None)
    assert "learn" in refusal("learn", "train", table)
    words = ("learn", "predict", "model.json", CORPUS / "nvcc/matmul_naive.ptx", "--block", "16,16")
    words += ("--grid", "5,2", "--arg", "3=72")
    near = json.loads(output(*words, "--device", "t4", "--json"))
    assert near["time_us"] == pytest.approx(2 * near["simulated_us"], rel=0.05)
    assert near["outside"] == []
    assert "far outside the training range" in output(*words, "--device", "b200")


def test_the_report_counts_each_launch_on_one_side(table, samples):
    rows = [replace(s, side="compute" if at < 9 else "memory") for at, s in enumerate(samples[:21])]
    Path("few.csv").write_text(csv_text([each.to_dict() for each in rows]))
    text = " ".join(output("learn", "train", "few.csv").split())
    assert "9 for compute, 12 for memory. The compute side has too few" in text
    assert "learns from all 21" in text and "The memory side" not in text


def test_training_straight_from_launches(table):
    rows = list(launches())[:12]
    data = json.loads(
        output("learn", "train", write_launches(table, rows, 5), "--jobs", 1, "--json")
    )
    assert {score["split"] for score in data["scores"]} == set(SPLITS) - {"gpus"}
    assert set(data["effects"]) == set(INPUTS)
    assert "no column time_us" in refusal("learn", "train", write_launches(table, rows))


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda rows: rows[:9], "there are 9; measure more"),
        (lambda rows: [{k: v for k, v in r.items() if k != "waves"} for r in rows], "column waves"),
        (lambda rows: [rows[0] | {"time_us": 0}, *rows], "features.csv:2: time_us is 0"),
        (lambda rows: [*rows, rows[0] | {"time_us": -1}], "features.csv:50: time_us is '-1'"),
        (lambda rows: [rows[0] | {"time_us": ""}, *rows], "no positive time_us"),
        (lambda rows: [rows[0] | {"cgma": "nan"}, *rows], "cgma is 'nan'"),
        (lambda rows: [rows[0] | {"format": 2}, *rows], "format is 2"),
    ],
)
def test_bad_tables(table, samples, change, message):
    table.write_text(csv_text(change([each.to_dict() for each in samples])))
    assert message in refusal("learn", "train", table, "--save", "model.json")
    assert not Path("model.json").exists()


@pytest.mark.parametrize(
    "change",
    [
        lambda text: text[:-9],
        lambda text: text.replace('"format":1', '"format":2'),
        lambda text: text.replace('"cgma"', '"other"'),
        lambda text: text.replace('"biases":[', '"biases":[1,'),
    ],
)
def test_bad_models(samples, tmp_path, change):
    (path := tmp_path / "model.json").write_text(
        change(Learner().train(samples).to_json().decode())
    )
    with pytest.raises(GpusimError, match=r"model\.json is not a model"):
        load_model(path)


def test_the_manuals_run_and_name_every_feature(table):
    manuals = [read_manual(name) for name in ("characterize", "learning")]
    for name in "tests", "examples":
        Path(name).symlink_to(ROOT / name)
    run_examples("".join(manuals))
    plain = [name for name in FEATURES if not name.startswith(("mix_", "peak_"))]
    assert [name for name in plain if f"`{name}`" not in manuals[0]] == []
