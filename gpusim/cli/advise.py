"""``gpusim advise``: what would help most."""

from typing import Any

import click

import gpusim
from gpusim.cli import options
from gpusim.cli.output import show_result
from gpusim.cli.progress_bar import progress_shown
from gpusim.cli.request import Request


@click.command()
@options.prediction_options
@click.option("--only", type=click.Choice(["code", "hardware"]), help="Give one kind of advice.")
@click.option(
    "--field", "fields", multiple=True, metavar="FIELD", help="Try this field of the device."
)
@options.html_option
@options.json_option
def advise(
    only: str | None, fields: tuple[str, ...], html: str | None, as_json: bool, **given: Any
) -> None:
    """Rank what would make a kernel faster, in its code and in the hardware.

    The kernel is simulated again with each cost removed, and with each likely field of the device
    twice as good. FILE and the launch are given as for `gpusim predict`.
    """
    from gpusim.cli import documents

    if fields and only == "code":
        raise gpusim.GpusimError("--field asks about the hardware; drop it or --only code")
    request = Request(**given)
    targets = documents.checked({"--html": html}, request.inputs)
    has_code, hardware = only != "hardware", () if only == "code" else fields or None
    with progress_shown():
        from gpusim.report.advice import advice_page, advice_report

        kernel, device = request.load()
        advice = gpusim.advise(kernel, device, code=has_code, hardware=hardware, **request.launch)
    if html:
        page = advice_page(advice, kernel, request.changes, has_code)
        documents.write(targets, {"--html": page.encode()})
    report = advice_report(advice, request.changes, has_code)
    show_result(as_json, advice.to_dict(), report, documents.notices(targets))
