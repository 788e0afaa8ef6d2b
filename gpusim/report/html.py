"""Fill the templates. Every value is escaped, so users' text stays text."""

from functools import cache

import jinja2

from gpusim.report import names, text


def render(template: str, is_whole: bool, **values: object) -> str:
    """A whole page, or the fragment that a notebook shows."""
    return _environment().get_template(template).render(values, is_whole=is_whole)


@cache
def _environment() -> jinja2.Environment:
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader("gpusim.report"),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        finalize=_shown,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    filters = text.count, text.percent, names.stall_label
    environment.filters |= {each.__name__: each for each in filters}
    environment.globals |= {"STALLS": names.STALLS}
    return environment


def _shown(value: object) -> object:
    """Coordinates need one decimal. Markup, which macros give, is a subclass of str."""
    if isinstance(value, float):
        return round(value, 1)
    return text.printable(value) if type(value) is str else value
