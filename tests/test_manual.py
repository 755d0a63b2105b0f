"""Checks the manual's links, flags and config keys against the code."""

import re

import click
import pytest

from edgetrack.cli.group import edgetrack
from edgetrack.runtime.config import Config
from tools.paths import CHECKOUT

PAGES = [CHECKOUT / "README.md", CHECKOUT / "CHANGELOG.md", *sorted(CHECKOUT.glob("docs/*.md"))]
parametrize_by_page = pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)


def get_anchors(page):
    headings = re.findall(r"(?m)^#+ (.*)", page.read_text())
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


def get_flags(name):
    command = edgetrack.get_command(click.Context(edgetrack), name)
    return {
        flag
        for parameter in command.params
        for flag in (*parameter.opts, *parameter.secondary_opts)
    }


@parametrize_by_page
def test_manual_links_resolve(page):
    def is_broken(file, anchor):
        target = page.parent / file if file else page
        return not target.exists() or (anchor and anchor not in get_anchors(target))

    links = re.findall(r"\]\((?!https?:)([^#)]*)#?([^)]*)\)", page.read_text())
    assert not [link for link in links if is_broken(*link)]


def test_manual_examples_use_existing_flags():
    manual = "\n".join(page.read_text() for page in PAGES)
    examples = re.findall(r"(?m)(?:^ *|`)edgetrack (\w+) ([^`#\n]*--[^`#\n]*)", manual)
    assert len(examples) > 20
    for name, arguments in examples:
        assert set(re.findall(r"--[\w-]+", arguments)) <= get_flags(name), arguments


def test_config_page_lists_every_key_and_each_has_a_flag():
    cells = re.findall(r"(?m)^\| (`[^|]*)\|", (CHECKOUT / "docs/config.md").read_text())
    keys = set(re.findall(r"\w+", " ".join(cells)))
    assert keys == set(Config.__struct_fields__)
    assert {
        f"--{key.replace('_', '-')}" for key in keys - {"source", "tracker", "zones"}
    } <= get_flags("run")
