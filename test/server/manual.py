"""The examples in the manual's pages."""

import re
import textwrap
from pathlib import Path

ROOT = Path(__file__).parents[2]


def examples(page, language="sql"):
    """All of the page's blocks in that language, as one program."""
    blocks = re.findall(rf"^ *```{language}\n(.*?)^ *```$", page.read_text(), re.M | re.S)
    return "".join(map(textwrap.dedent, blocks))
