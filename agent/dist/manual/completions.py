"""Completions: each shell's logic from its template, and its tables from the help."""

import shlex
from pathlib import Path

import choices
from choices import Choices
from helps import Command, Option

# This reads the same in all three shells. It passes on nothing that one would expand.
IDS = """--json 2>/dev/null | grep -o '"id":"[[:alnum:]_.-]*"' | cut -d '"' -f 4"""


def fill(template: str, root: Command, table: list[str]) -> str:
    text = Path(__file__).with_name(template).read_text()
    groups = [" ".join(each.words) for each in root.walk() if each.children]
    text = text.replace("@GROUPS@", " ".join(groups[1:])).replace("@IDS@", IDS)
    return text.replace("@TABLE@", "\n".join(table))


def offer(offered: Choices) -> str:
    """Each template has a function of this name."""
    return shlex.join(["_pinfold_offer", offered.kind, offered.lister, *offered.words])


def for_bash(root: Command) -> str:
    table = []
    for command in root.walk():
        path, options = " ".join(command.words), command.options()
        for option in (option for option in options if option.value):
            cases = " | ".join(f"'{path}':{name}:*" for name in option.spellings())
            table.append(f"\t{cases}) {offer(choices.for_option(option))} ;;")
        names = Choices([f"--{option.name}" for option in options])
        table.append(f"\t'{path}':*:-*) {offer(names)} ;;")
        table.append(f"\t'{path}':*) {offer(choices.for_operands(command))} ;;")
    return fill("template.bash", root, table)


def zsh_specs(option: Option) -> list[str]:
    meaning = option.meaning.replace("[", r"\[").replace("]", r"\]")
    value = option.value.replace(":", r"\:")
    action = f":{value}:{{{offer(choices.for_option(option))}}}" if value else ""
    names = [f"-{option.letter}"] if option.letter else []
    names.append(f"--{option.name}=" if value else f"--{option.name}")
    return [f"*{name}[{meaning}]{action}" for name in names]


def for_zsh(root: Command) -> str:
    table = []
    for command in root.walk():
        specs = [spec for option in command.options() for spec in zsh_specs(option)]
        described = [f"{c.words[-1]}:{c.summary}" for c in command.children]
        operands = offer(choices.for_operands(command))
        specs.append(
            "1: :{_describe command commands}" if described else f"*: :{{{operands}}}"
        )
        table.append(f"'{' '.join(command.words)}')")
        table.append(f"\tcommands=({shlex.join(described)})")
        table.append(
            "\t_arguments " + " \\\n\t\t".join(map(shlex.quote, specs)) + " ;;"
        )
    return fill("template.zsh", root, table)


def fish_line(command: Command, *words: str) -> str:
    condition = shlex.join(["_pinfold_is", *command.words])
    return shlex.join(["complete", "-c", "pinfold", "-n", condition, *words])


def for_fish(root: Command) -> str:
    table = []
    for command in root.walk():
        for option in command.options():
            words = ["-l", option.name, "-d", option.meaning]
            words += ["-s", option.letter] if option.letter else []
            if option.value:
                words += ["-xa", f"({offer(choices.for_option(option))})"]
            table.append(fish_line(command, *words))
        for child in command.children:
            table.append(fish_line(command, "-a", child.words[-1], "-d", child.summary))
        if not command.children:
            operands = offer(choices.for_operands(command))
            table.append(fish_line(command, "-a", f"({operands})"))
    return fill("template.fish", root, table)
