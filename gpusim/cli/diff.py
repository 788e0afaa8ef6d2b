"""``gpusim diff``: two kernels, or two devices, side by side."""

from copy import copy
from typing import TYPE_CHECKING, Any

import click
from click.core import ParameterSource

import gpusim
from gpusim.cli import options
from gpusim.cli.output import show, show_json
from gpusim.cli.progress_bar import progress_shown

if TYPE_CHECKING:
    from gpusim.prediction.predict import Prepared

_SEPARATOR = "--vs"
_LAUNCH = ("grid", "block", "shared", "args", "cache", "registers")


class _TwoSided(click.Command):
    """The words after ``--vs`` are parsed apart, and reach the command as ``second``."""

    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        at = args.index(_SEPARATOR) if _SEPARATOR in args else len(args)
        asks_help = [each for each in args[at:] if each in ctx.help_option_names]
        rest = super().parse_args(ctx, args[:at] + asks_help)
        optional = [copy(each) for each in self.params]
        for each in optional:
            each.required = False
        other = click.Command(None, params=optional).make_context(_SEPARATOR, args[at + 1 :], ctx)
        ctx.call_on_close(other.close)
        ctx.params["second"] = {
            name: value
            for name, value in other.params.items()
            if other.get_parameter_source(name) is ParameterSource.COMMANDLINE
        }
        return rest

    def collect_usage_pieces(self, ctx: click.Context) -> list[str]:
        return [*super().collect_usage_pieces(ctx), f"{_SEPARATOR} [OPTIONS] [FILE]"]


@click.command(cls=_TwoSided)
@options.prediction_options
@options.html_option
@options.json_option
def diff(second: dict[str, Any], **first: Any) -> None:
    """Compare two kernels, two devices or two launches.

    Give the first as for `gpusim predict`, then --vs, then only what differs in the second:

    \b
    gpusim diff old.cu --device t4 --grid 4096 --block 256 --vs new.cu
    gpusim diff old.cu --device t4 --grid 4096 --block 256 --vs --device l40
    """
    from gpusim.cli import documents

    html, as_json = (second.pop(name, first.pop(name)) for name in ("html", "as_json"))
    if not second:
        raise gpusim.GpusimError("say what differs after --vs, as in --vs --device h100-sxm")
    merged = {key: first[key] | each for key, each in second.items() if isinstance(each, dict)}
    sides = first, first | second | merged
    read = (options.input_files(each["file"], each["device"], each["args"]) for each in sides)
    targets = documents.checked({"--html": html}, (name for names in read for name in names))
    with progress_shown():
        from gpusim.prediction.predict import examine
        from gpusim.report.difference import difference_page, difference_text

        checked = [(_prepared(each), each["exact"]) for each in sides]
        difference = gpusim.diff(*(examine(*each).prediction for each in checked))
    if html:
        documents.write(targets, {"--html": difference_page(difference).encode()})
    if as_json:
        show_json(difference.to_dict())
    else:
        show([*difference_text(difference), *documents.notices(targets)])


def _prepared(side: dict[str, Any]) -> "Prepared":
    from gpusim.launch.launch import Launch
    from gpusim.prediction.predict import prepare

    machine = gpusim.device(side["device"]).replace(side["changes"])
    loaded = options.load_kernel(side["file"], side["kernel"], side["defines"], machine)
    return prepare(loaded, machine, Launch(**{name: side[name] for name in _LAUNCH}))
