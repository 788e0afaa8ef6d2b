"""``gpusim advise``: what would help most."""

from typing import Any

import click

import gpusim
from gpusim.cli import options
from gpusim.cli.output import show, show_json
from gpusim.cli.progress_bar import progress_shown


@click.command()
@options.prediction_options
@click.option("--only", type=click.Choice(["code", "hardware"]), help="Give one kind of advice.")
@click.option(
    "--field", "fields", multiple=True, metavar="FIELD", help="Try this field of the device."
)
@options.html_option
@options.json_option
def advise(
    file: str,
    kernel: str | None,
    defines: dict[str, str],
    device: str,
    changes: dict[str, str],
    only: str | None,
    fields: tuple[str, ...],
    html: str | None,
    as_json: bool,
    **launch: Any,
) -> None:
    """Rank what would make a kernel faster, in its code and in the hardware.

    The kernel is simulated again with each cost removed, and with each likely field of the device
    twice as good. FILE and the launch are given as for `gpusim predict`.
    """
    from gpusim.cli import documents

    if fields and only == "code":
        raise gpusim.GpusimError("--field asks about the hardware; drop it or --only code")
    targets = documents.checked({"--html": html}, options.input_files(file, device, launch["args"]))
    has_code, hardware = only != "hardware", () if only == "code" else fields or None
    with progress_shown():
        from gpusim.report.advice import advice_page, advice_text

        machine = gpusim.device(device).replace(changes)
        loaded = options.load_kernel(file, kernel, defines, machine)
        advice = gpusim.advise(loaded, machine, code=has_code, hardware=hardware, **launch)
    if html:
        documents.write(
            targets, {"--html": advice_page(advice, loaded, changes, has_code).encode()}
        )
    if as_json:
        show_json(advice.to_dict())
    else:
        show([*advice_text(advice, changes, has_code), *documents.notices(targets)])
