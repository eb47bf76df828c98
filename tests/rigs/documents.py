"""Reads the manual, so that tests can hold it to its word."""

import re

from tests.rigs.daemon import ROOT


def page(name):
    return (ROOT / "docs" / name).read_text()


def examples(name, language):
    return re.findall(rf"^```{language}\n(.*?)^```", page(name), re.MULTILINE | re.DOTALL)
