"""Reads the tree of commands out of their help texts.

A help text is paragraphs, of which the first is the usage. An indented line is an
option, or in a group a command. A line that starts with "Example:" is one.
"""

import re
import subprocess
from collections.abc import Iterator
from dataclasses import dataclass, field

OPTION = re.compile(r"(?:-(\w), )?--([a-z][a-z-]*)(?: (\S+))?")
OPTION_IN_USAGE = re.compile(r"(?<!\w)--?([a-z][a-z-]*)(?: ([^-|\s\[][^\s\])]*))?")
GROUP_USAGE = "COMMAND [ARGUMENTS]"


@dataclass
class Option:
    name: str
    letter: str = ""
    value: str = ""
    meaning: str = ""

    def spellings(self) -> list[str]:
        return [f"-{self.letter}"] * bool(self.letter) + [f"--{self.name}"]


@dataclass
class Command:
    words: tuple[str, ...]
    summary: str
    usages: list[str] = field(default_factory=list)
    # Paragraphs and options, in the order of the text.
    body: list[str | Option] = field(default_factory=list)
    examples: list[str] = field(default_factory=list)
    children: list["Command"] = field(default_factory=list)
    parent: "Command | None" = None

    def walk(self) -> Iterator["Command"]:
        yield self
        for child in self.children:
            yield from child.walk()

    def find(self, *words: str) -> "Command | None":
        if self.parent:
            return self.parent.find(*words)
        return next((each for each in self.walk() if each.words == words), None)

    def inherits_from(self) -> "Command | None":
        return self.find("run") if "OPTIONS OF RUN" in " ".join(self.usages) else None

    def options(self) -> list[Option]:
        """All that it takes. One that has a line for each of its values comes once."""
        found = {item.name: item for item in self.body if isinstance(item, Option)}
        for name, value in OPTION_IN_USAGE.findall(" ".join(self.usages)):
            if len(name) > 1 and (name not in found or value.islower()):
                found[name] = Option(name, value=value)
        source = self.inherits_from()
        for option in source.options() if source else []:
            found.setdefault(option.name, option)
        found.setdefault("help", Option("help", "h", meaning="print the help"))
        return list(found.values())

    def operands(self) -> list[str]:
        usages = OPTION_IN_USAGE.sub("", " ".join(self.usages))
        return re.findall(r"[A-Z]+", usages)


def output_of(binary: str, *words: str) -> str:
    return subprocess.check_output([binary, *words], text=True)


def add_options(command: Command, line: str) -> None:
    """A line has options side by side, then the meaning of the last; or more of it."""
    for cell in re.split(r"  +", line.strip()):
        match = OPTION.match(cell)
        if match:
            command.body.append(Option(match[2], match[1] or "", match[3] or ""))
            cell = cell[match.end() :]
        last = command.body[-1]
        if isinstance(last, Option):
            last.meaning = f"{last.meaning} {cell}".strip()
        else:
            command.body[-1] = f"{last}\n{cell}"


def add_child(binary: str, command: Command, line: str) -> None:
    name, summary = line.split(maxsplit=1)
    if name.startswith("--"):
        command.body.append(Option(name[2:], meaning=summary))
    else:
        command.children.append(read(binary, (*command.words, name), summary))
        command.children[-1].parent = command


def read(
    binary: str,
    words: tuple[str, ...] = (),
    summary: str = "confine tools, and log what they are denied",
) -> Command:
    usage, *paragraphs = output_of(binary, *words, "--help").strip().split("\n\n")
    command = Command(words, summary)
    command.usages = re.split(r"\s+(?=pinfold )", " ".join(usage.split()))[1:]
    for paragraph in paragraphs:
        for piece in re.split(r"\n(?= |Example:)", paragraph):
            if piece.startswith("Example:"):
                command.examples.append(piece.removeprefix("Example:").strip())
            elif not piece.startswith(" "):
                command.body.append(piece)
            elif paragraph.startswith("Example:"):
                command.examples[-1] += f"\n{piece.strip()}"
            elif usage.endswith(GROUP_USAGE):
                add_child(binary, command, piece)
            else:
                add_options(command, piece)
    if not command.usages or not command.examples:
        raise SystemExit(f"the help of {words} needs a usage and an example")
    return command
