"""Questions put to a long log. Each answer of `query` must be jq's, byte for byte."""

import filecmp
import json
from pathlib import Path

from busy_log import days_ago, write_log
from figures import Figure, Samples, growth
from lab import Caller, Lab, Words, check
from timing import Entrant, race

RECORDS = 1_000_000
ROUNDS = 3
CREDENTIALS = "--tag credential", '.tags[]? == "credential"'
JQ = 'zcat -f "$0"/*.jsonl* | jq -c "select($1)"'


def every_filter(log: Path) -> dict[str, str]:
    """Options of `query`, and the same in jq's words."""
    week = days_ago(7)
    with (log / "audit.jsonl").open() as segment:
        sandbox = json.loads(segment.readline())["sandbox"]
    return {
        "--type permission_denied": '.type == "permission_denied"',
        "--host build-0": '.host == "build-0"',
        f"--sandbox {sandbox}": f'.sandbox == "{sandbox}"',
        "--policy ci": '.policy == "ci"',
        "--label task=npm": '.labels.task == "npm"',
        "--operation net.*": '.operation // "" | startswith("net.")',
        "--target *.h": '.target // "" | endswith(".h")',
        CREDENTIALS[0]: CREDENTIALS[1],
        "--user 1002": ".uid == 1002",
        "--tool make": '.tool == "make"',
        "--approver 1000": ".approver == 1000",
        f"--since {week}": f'.time >= "{week}"',
        f"--until {week}": f'.time <= "{week}"',
    }


def audit(lab: Lab, log: Path, words: str) -> Words:
    return [lab.pinfold, "audit", *words.split(), "--log", log]


def query(
    lab: Lab, caller: Caller, log: Path, options: str, test: str, rounds: int
) -> tuple[Entrant, Entrant]:
    answers = lab.root / "ours", lab.root / "jq"
    jq: Words = ["sh", "-c", JQ, log, test]
    ours = Entrant(caller, audit(lab, log, f"query --json {options}"), "", answers[0])
    peer = Entrant(caller, jq, "jq", answers[1])
    race(lab, [ours, peer], rounds, warm=False)
    same = filecmp.cmp(answers[0], answers[1], shallow=False)
    check(same and answers[0].stat().st_size, f"jq's answer to {options}")
    return ours, peer


def slowest_filter(lab: Lab, caller: Caller, log: Path, records: int) -> Figure:
    figures = []
    for options, test in every_filter(log).items():
        ours, peer = query(lab, caller, log, options, test, 1)
        work = f"Its worst filter over {records:,}, `{options.split()[0]}`"
        figures.append(Figure(work, ours.time, peer.time, at_most=0.2))
    return max(figures, key=lambda figure: figure.value)


def check_damage_is_reported(lab: Lab, caller: Caller, log: Path) -> None:
    """In a line that the filter would pass over."""
    with (log / "audit.jsonl").open("r+b") as segment:
        segment.seek(len(segment.readline()) - len("}\n"))
        segment.write(b"]")
    status, said = caller.attempt(audit(lab, log, "query --tool none"))
    check(status == 1 and "audit.jsonl:1: not a line" in said, f"damage, not {said}")


def readers(lab: Lab, caller: Caller, logs: dict[int, Path]) -> list[Figure]:
    figures = []
    for words in ("query --type permission_denied", "summary", "verify", "report -o r"):
        small, large = (
            Entrant(caller, audit(lab, log, words), f"{count:,}:")
            for count, log in logs.items()
        )
        race(lab, [small, large], lab.scaled(ROUNDS), warm=False)
        work = f"records, `audit {words.split()[0]}`"
        figures.append(growth(work, small.time, large.time))
        figures.append(growth(f"{work}, memory", small.memory, large.memory))
    return figures


def beside_jq(lab: Lab) -> list[Figure]:
    """audit query beside jq; the log's readers as it grows."""
    caller, records = lab.embedded(), lab.scaled(RECORDS, 50_000)
    logs = {n: lab.directory("state") / "log" for n in (records // 10, records)}
    for count, log in logs.items():
        write_log(log, count)
    small, large = logs.values()
    ours, peer = query(lab, caller, large, *CREDENTIALS, lab.scaled(ROUNDS))
    work = f"`audit query {CREDENTIALS[0]}` over {records:,} records"
    figures = [
        Figure(work, ours.time, peer.time, at_most=0.2),
        Figure("Its peak memory", Samples([max(ours.peaks)], "B"), at_most=32 << 20),
        slowest_filter(lab, caller, small, records // 10),
        *readers(lab, caller, logs),
    ]
    check_damage_is_reported(lab, caller, small)
    return figures
