"""The words with which a comparison says what it cannot decide."""

from gpusim.report.text import percent
from gpusim.result import Prediction

UNCLEAR = "unclear"
"""In a table, in place of a speed-up that may come from sampling alone."""


def untold(subject: str, error: float) -> str:
    """That some times lie within their combined error, and how to decide."""
    return (
        f"{subject} cannot be told apart within the sampling error of {percent(error)}. "
        "Add --exact to decide."
    )


def on_which_data(*results: Prediction) -> str:
    """What follows a speed-up if other data could give very different times."""
    return " on made-up data" * any(each.data_range for each in results)
