"""``gpusim learn``: train a model on measured times, and predict with it."""

from dataclasses import asdict
from typing import Any

import click

from gpusim.cli import options
from gpusim.cli.features import inputs_of, table_of, table_options
from gpusim.cli.output import show_result
from gpusim.cli.progress_bar import progress_shown
from gpusim.cli.request import Request


@click.group()
def learn() -> None:
    """Learn to predict times from measurements."""


@learn.command()
@table_options
@click.option(
    "--method",
    type=click.Choice(["svr", "network", "elm"], case_sensitive=False),
    default="svr",
    help="Support vectors (the default), a neural network or an extreme learning machine.",
)
@click.option("--residual", is_flag=True, help="Learn only the simulator's error.")
@click.option("--keep", type=click.IntRange(1), metavar="N", help="Use only the N best features.")
@click.option("--save", metavar="FILE.json", help="Save the model.")
@options.json_option
def train(
    method: str, residual: bool, keep: int | None, save: str | None, as_json: bool, **given: Any
) -> None:
    """Train a model, score it, and rank the features.

    PATH holds launches and their times, as for `gpusim validate`, or is a table from
    `gpusim features`.
    """
    from gpusim.cli import documents
    from gpusim.learn import Learner, cross_validate, model
    from gpusim.report.learning import training_report

    learner = Learner(method, residual, keep)
    targets = documents.checked({"--save": save}, inputs_of(given))
    samples = table_of(needs_times=True, **given).samples
    with progress_shown():
        trained = learner.train(samples)
        scores, effects = cross_validate(learner, samples), learner.effects(samples)
    documents.write(targets, {key: trained.to_json() for key in targets})
    data = {"format": model.FORMAT, "features": trained.features}
    data |= {"scores": list(map(asdict, scores)), "effects": effects}
    report = training_report(trained, samples, scores, effects)
    show_result(as_json, data, report, documents.notices(targets))


@learn.command()
@click.argument("saved", metavar="MODEL.json")
@options.prediction_options
@options.json_option
def predict(saved: str, as_json: bool, **given: Any) -> None:
    """Predict a launch with a saved model.

    FILE and the launch are given as for `gpusim predict`.
    """
    with progress_shown():
        from gpusim.learn import load_model
        from gpusim.report.learning import estimate_report

        model, request = load_model(saved), Request(**given)
        kernel, device = request.load()
        estimate = model.predict(kernel, device, **request.launch)
    show_result(as_json, asdict(estimate), estimate_report(kernel.name, model, estimate))
