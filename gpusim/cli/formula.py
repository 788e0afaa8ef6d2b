"""``gpusim formula``: the time as an expression in the kernel's sizes and the device's fields."""

from typing import Any

import click

from gpusim.cli import options
from gpusim.cli.output import show, show_json
from gpusim.cli.progress_bar import progress_shown
from gpusim.cli.request import Request
from gpusim.errors import GpusimError


@click.command()
@options.kernel_options
@options.device_options
@options.pairs_option(
    "--symbol",
    "symbols",
    "NAME=KEY",
    "Call an argument NAME. n=3,4 names two at once, and g=grid one that only --grid uses.",
)
@options.launch_options
@options.placement_options
@options.pairs_option("--at", "at", "NAME=NUMBER", "The size at which the formula is explained.")
@click.option("--full", is_flag=True, help="Print every equation, for every regime.")
@click.option("--latex", is_flag=True, help="Print the equations as LaTeX.")
@click.option("--numpy", is_flag=True, help="Print them as a NumPy function.")
@options.json_option
def formula(at: dict[str, str], **given: Any) -> None:
    """Derive a kernel's time as a formula.

    It is an expression in the arguments that --symbol names, and in the device's fields. FILE and
    the launch are given as for `gpusim predict`, but --grid and --arg may use the symbols.
    A formula that is more than 20% from the simulator at the sizes checked is refused.
    """
    forms = [name for name in ("full", "latex", "numpy", "as_json") if given.pop(name)]
    if len(forms) > 1:
        raise GpusimError("give only one of --full, --latex, --numpy and --json")
    with progress_shown():
        from gpusim.analysis.formula import NoClosedForm, derivation

        request = Request(**given)
        sizes: Any = {name: int(text) if text.isdecimal() else text for name, text in at.items()}
        try:
            derived = derivation.formula(*request.load(), at=sizes, **request.launch)
        except NoClosedForm as refusal:
            if forms == ["as_json"]:
                show_json(refusal.to_dict())
            raise
    from gpusim.report.formula import COLUMNS, caveat, explanation

    if derived.reason and forms in (["latex"], ["numpy"]):
        click.echo(caveat(derived), err=True)
    match forms:
        case ["as_json"]:
            show_json(derived.to_dict())
        case ["latex"]:
            click.echo(derived.latex())
        case ["numpy"]:
            click.echo(derived.numpy_source())
        case _:
            show(explanation(derived, is_full=bool(forms)), columns=COLUMNS)
