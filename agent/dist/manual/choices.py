"""What a shell can offer for a value, going by the name that the help gives it."""

import json
import re
from dataclasses import dataclass, field
from pathlib import Path

from helps import Command, Option

SCHEMA = Path(__file__).parents[3] / "policies/policy.schema.json"
WORDS = {
    "LEVEL": ["lsm", "trace", "rootless"],
    "GAP": json.loads(SCHEMA.read_text())["properties"]["tolerate"]["items"]["enum"],
}
KINDS = {
    "FILE": "files",
    "PATH": "files",
    "POLICY": "files",
    "TARGET": "files",
    "DIR": "directories",
    "USER": "users",
}
# What lists the ids for an option or a command. In a group, its own `list` does.
LISTERS = {
    "sandbox": "ps",
    "kill": "ps",
    "detach": "ps",
    "trace": "ps",
    "policy": "policy list",
    "approve": "requests",
    "reject": "requests",
    "revoke": "requests",
}


@dataclass
class Choices:
    words: list[str] = field(default_factory=list)
    lister: str = ""
    kind: str = ""


def for_names(names: list[str], lister: str) -> Choices:
    choices = Choices()
    for name in names:
        choices.words += [name] if name.islower() else WORDS.get(name, [])
        choices.kind = KINDS.get(name, choices.kind)
    if {"ID", "POLICY"} & set(names):
        choices.lister = LISTERS["policy"] if "POLICY" in names else lister
    return choices


def for_option(option: Option) -> Choices:
    names = ["POLICY"] if option.name == "policy" else []
    return for_names(
        names + re.findall(r"\w+", option.value), LISTERS.get(option.name, "")
    )


def for_operands(command: Command) -> Choices:
    if command.children:
        return Choices([child.words[-1] for child in command.children])
    sibling = command.find(*command.words[:-1], "list")
    lister = " ".join(sibling.words) if sibling else LISTERS.get(command.words[0], "")
    return for_names(command.operands(), lister)
