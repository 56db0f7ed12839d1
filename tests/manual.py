"""The examples in the README and in docs/."""

import re
import shlex
from pathlib import Path

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]


def blocks(page, language):
    return re.findall(rf"```{language}\n(.*?)```", (ROOT / page).read_text(encoding="utf-8"), re.DOTALL)


def commands(page):
    """The arguments of each `spanloop` line, with any redirection."""
    for line in "".join(blocks(page, "sh")).replace("\\\n", " ").splitlines():
        # Some give a list of strategies through printf.
        line = re.sub(r"\$\(printf.*?' (.*)\)", lambda found: re.sub(r"(\S+)", r"--strategy \1", found[1]), line)
        if "spanloop" in (words := shlex.split(line, comments=True)):
            yield [word for word in words[words.index("spanloop") + 1 :] if word != "&"]
