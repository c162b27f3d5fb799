"""This module marks the parts of a report that rest on shipped tables, which were not computed here."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Protocol

from harness.report.layout import Section, comma_list

SHIPPED_TOPIC = "Shipped"
ORIGIN = "were read from the project's reference results, and were not computed on this machine"


class HasOrigin(Protocol):
    """These are the fields of a table that say where it came from."""

    suite: str
    from_reference: bool


def shipped_sentence(tables: Sequence[HasOrigin]) -> str:
    """Say which of the tables were shipped, without a full stop. The text is empty if none was."""
    shipped = [table for table in tables if table.from_reference]
    if not shipped:
        return ""
    if len(shipped) == len(tables):
        return f"All figures {ORIGIN}"
    suites = comma_list(dict.fromkeys(table.suite for table in shipped))
    return f"Any figures from these suites {ORIGIN}: {suites}"


def marked(section: Section, tables: Sequence[HasOrigin]) -> Section:
    """Open a section's protocol with a line on shipped tables, if any of those that it reads is one."""
    sentence = shipped_sentence(tables)
    if not sentence:
        return section
    protocol = dict(section.protocol)
    if SHIPPED_TOPIC in protocol:
        sentence += f". {protocol.pop(SHIPPED_TOPIC)}"
    return replace(section, protocol={SHIPPED_TOPIC: sentence} | protocol)
