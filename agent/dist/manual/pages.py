"""One man page for each command."""

import os
import re
import time
from pathlib import Path

from helps import Command, Option

# What no help text has: an introduction and, after an empty line, the last sections.
OVERVIEW = Path(__file__).with_name("overview.roff")


def name_of(command: Command) -> str:
    return "-".join(("pinfold", *command.words))


def escaped(text: str) -> str:
    for plain, roff in (
        ("\\", r"\e"),
        ("-", r"\-"),
        ("'", r"\(aq"),
        ('"', r"\(dq"),
        ("~", r"\(ti"),
    ):
        text = text.replace(plain, roff)
    text = re.sub(r"`([^`]*)`", r"\\fB\1\\fR", text)
    return re.sub(r"(?m)^\.", r"\\&.", text)


def reference(command: Command) -> str:
    return rf"\fB\%{escaped(name_of(command))}\fR(1)"


def describe(item: str | Option) -> list[str]:
    if isinstance(item, str):
        return [".PP", escaped(item)]
    names = ", ".join(rf"\fB{escaped(name)}\fR" for name in item.spellings())
    value = rf" \fI{escaped(item.value)}\fR" if item.value else ""
    return [".TP", names + value, escaped(item.meaning) or r"\&"]


def list_commands(command: Command) -> list[str]:
    lines = [".SH COMMANDS"] if command.children else []
    for child in command.children:
        lines += [".TP", reference(child), escaped(child.summary)]
    return lines


def render(command: Command, version: str) -> str:
    now = int(os.environ.get("SOURCE_DATE_EPOCH") or time.time())
    introduction, sections = OVERVIEW.read_text().split("\n\n")
    date, name = time.strftime("%F", time.gmtime(now)), escaped(name_of(command))
    lines = [f'.TH {name.upper()} 1 {date} "{version}"', ".nh", ".ad l"]
    lines += [".SH NAME", rf"{name} \- {escaped(command.summary)}", ".SH SYNOPSIS"]
    lines += ["\n.br\n".join(map(escaped, command.usages)), ".SH DESCRIPTION"]
    lines += [] if command.parent else [introduction]
    for item in command.body:
        lines += describe(item)
    lines += [*list_commands(command), ".SH EXAMPLES"]
    for example in command.examples:
        lines += [".PP", escaped(example).replace("\n", "\n.br\n")]
    related = [command.inherits_from(), command.parent]
    if command.parent:
        lines += [".SH SEE ALSO", ",\n".join(reference(r) for r in related if r)]
    else:
        lines += sections.splitlines()
    return "\n".join(lines) + "\n"
