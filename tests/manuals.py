"""The pages under docs/, and the examples in them."""

import re
from pathlib import Path


def read_manual(name):
    return (Path(__file__).parents[1] / "docs" / f"{name}.md").read_text(encoding="utf-8")


def blocks(text, language):
    return re.findall(rf"```{language}\n(.*?)```", text, re.DOTALL)


def run_examples(text):
    """Run the Python examples in order, as one script."""
    examples = blocks(text, "python")
    assert examples
    exec("\n".join(examples), {})


def command_lines(text):
    """What follows `gpusim` in each command of a page, up to a comment or a redirection."""
    fenced = re.findall(r"^```(\w*)\n(.*?)^```", text, re.DOTALL | re.MULTILINE)
    shell = "".join(body for language, body in fenced if language in ("", "sh", "console"))
    lines = re.findall(r"(?:^|\$ |&& )gpusim ([^#>\n]*)", shell.replace("\\\n", ""), re.MULTILINE)
    return [" ".join(line.split()) for line in lines]
