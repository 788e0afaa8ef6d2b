"""``gpusim learn``: train a model on measured times, and predict with it."""

from dataclasses import asdict
from typing import Any

import click

import gpusim
from gpusim.cli import options
from gpusim.cli.features import inputs_of, table_of, table_options
from gpusim.cli.output import show, show_json
from gpusim.cli.progress_bar import progress_shown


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
    from gpusim.learn import Learner, cross_validate, model, output

    learner = Learner(method, residual, keep)
    targets = documents.checked({"--save": save}, inputs_of(given))
    samples = table_of(needs_times=True, **given).samples
    with progress_shown():
        trained = learner.train(samples)
        scores, effects = cross_validate(learner, samples), learner.effects(samples)
    documents.write(targets, {key: trained.to_json() for key in targets})
    if as_json:
        results = {"scores": list(map(asdict, scores)), "effects": effects}
        show_json({"format": model.FORMAT, "features": trained.features, **results})
    else:
        show([*output.training_report(trained, scores, effects), *documents.notices(targets)])


@learn.command()
@click.argument("saved", metavar="MODEL.json")
@options.prediction_options
@options.json_option
def predict(
    saved: str,
    file: str,
    kernel: str | None,
    defines: dict[str, str],
    device: str,
    changes: dict[str, str],
    as_json: bool,
    **launch: Any,
) -> None:
    """Predict a launch with a saved model.

    FILE and the launch are given as for `gpusim predict`.
    """
    with progress_shown():
        from gpusim.learn import load_model, output

        model, machine = load_model(saved), gpusim.device(device).replace(changes)
        loaded = options.load_kernel(file, kernel, defines, machine)
        estimate = model.predict(loaded, machine, **launch)
    if as_json:
        show_json(asdict(estimate))
    else:
        show(output.estimate_report(loaded.name, model, estimate))
