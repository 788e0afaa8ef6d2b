"""Derive the 80% prediction interval from a validation run, and write intervals.toml.

    gpusim validate FOLDER --json > run.json
    python validation/intervals.py run.json

Only whole kernels that no fit in fits.toml uses count. Each kernel weighs the same on each GPU,
however many sizes it has.
"""

import json
import tomllib
from collections import Counter, defaultdict
from fnmatch import fnmatchcase
from pathlib import Path

import click
import numpy as np
import tomlkit

from gpusim.cases import kernel_sets
from gpusim.prediction.interval import kind_of

HERE = Path(__file__).parent
QUANTILES = {"validated": (0.1, 0.9), "unvalidated": (0.05, 0.95)}
"""Another device adds errors of its own spec, which no run here shows. So it gets the range that
held nine times in ten."""
LEAST_WIDTH = 1.01
VALIDATED_MEDIAN_PCT = 15
HEADER = "# Written by intervals.py: measured over predicted time, at each end of the interval.\n"


def held_out(rows):
    """The rows of the whole-kernel sets whose kernel was not fitted on, on any GPU."""
    fits = tomllib.loads((HERE / "fits.toml").read_text(encoding="utf-8"))["fit"]
    used = {(name, kernel) for fit in fits for name in fit["sets"] for kernel in fit["kernels"]}

    def is_used(row):
        kernel = row["kernel"].rpartition(".")[2]
        return any(row["set"] == name and fnmatchcase(kernel, each) for name, each in used)

    return [r for r in rows if hasattr(kernel_sets, r["set"]) and r["limiter"] and not is_used(r)]


def ratio(row):
    return row["measured_us"] / row["predicted_us"]


def weights(rows):
    sizes = Counter((row["set"], row["kernel"], row["device"]) for row in rows)
    return np.array([1 / sizes[row["set"], row["kernel"], row["device"]] for row in rows])


def factors(rows, quantiles):
    """For each kind of limiter, the ends of the interval. It always holds the prediction."""
    found = {}
    for kind in sorted({kind_of(row["limiter"]) for row in rows}):
        own = [row for row in rows if kind_of(row["limiter"]) == kind]
        ratios = [ratio(row) for row in own]
        low, high = np.quantile(ratios, quantiles, weights=weights(own), method="inverted_cdf")
        found[kind] = [round(min(low, 1 / LEAST_WIDTH), 3), round(max(high, LEAST_WIDTH), 3)]
    return found


def coverage(rows, column, quantiles):
    """The share of rows inside an interval that was derived without their kernel, or their GPU."""
    inside = np.zeros(len(rows))
    for value in {row[column] for row in rows}:
        ends = factors([row for row in rows if row[column] != value], quantiles)
        for at, row in enumerate(rows):
            low, high = ends[kind_of(row["limiter"])]
            inside[at] += row[column] == value and low <= ratio(row) <= high
    return np.average(inside, weights=weights(rows))


def validated_boards(rows):
    """The boards on which the median error is small."""
    errors = defaultdict(list)
    for row in rows:
        errors[row["device"]].append(abs(row["error_pct"]))
    return sorted(name for name, each in errors.items() if np.median(each) <= VALIDATED_MEDIAN_PCT)


@click.command(help=__doc__)
@click.argument("run", type=click.File(encoding="utf-8"))
def main(run):
    rows = held_out(json.load(run)["rows"])
    boards = validated_boards(rows)
    own = [row for row in rows if row["device"] in boards]
    table = {name: factors(own, quantiles) for name, quantiles in QUANTILES.items()}
    text = HEADER + tomlkit.dumps({"boards": boards, **table})
    (HERE / "intervals.toml").write_text(text, encoding="utf-8")
    click.echo(
        f"{text}\n{len(own)} rows, mean error {np.mean([abs(r['error_pct']) for r in own]):.1f}%"
    )
    click.echo(
        f"Coverage on a kernel left out: {coverage(own, 'kernel', QUANTILES['validated']):.0%}"
    )
    wide = coverage(rows, "device", QUANTILES["unvalidated"])
    click.echo(f"Coverage of the wide interval on any GPU left out: {wide:.0%}")


if __name__ == "__main__":
    main()
