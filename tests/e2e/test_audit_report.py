"""`audit report`, as headless Chromium shows it."""

import html
import json
import random
import re
import subprocess

import pytest

import host
import logs
from logs import audit, denial

pytestmark = pytest.mark.only_if(not host.IN_GUEST)

MARKUP = '</script><!--<script><img src=x onerror="document.title=1">\u202e'

# Added to the end of a report, this uses it as a reader would and says what it saw.
READER = """<script>
const all = (selector) => [...document.querySelectorAll(selector)];
const texts = (selector) => all(selector).map((node) => node.innerText);
const look = () => ({
  credentials: texts("#credentials tbody tr"), denials: texts("#denials tbody tr"),
  sandboxes: texts("#sandboxes details"),
});
const seen = {
  laidOut: document.body.offsetHeight, milliseconds: performance.now(),
  title: document.title, chain: texts("#chain")[0], tiles: texts(".tile b"),
  bars: all("#timeline g").filter((bar) => bar.getBBox().height > 0).length,
  tips: all("#timeline title").map((tip) => tip.textContent),
  overflows: document.documentElement.scrollWidth > innerWidth, first: look(),
};
all("#denials button").forEach((button) => button.click());
seen.unfolded = look();
all("#credentials a")[0]?.click();
seen.followed = look();
all("#filter")[0].value = "ONERROR make";
all("#filter")[0].dispatchEvent(new Event("input"));
seen.filtered = look();
seen.images = all("img").length;
document.body.innerHTML = "<pre id=seen></pre>";
all("#seen")[0].textContent = JSON.stringify(seen);
</script>"""


def browse(report):
    page = report.with_name("page.html")
    page.write_text(report.read_text() + READER)
    command = ["chromium", "--headless", "--no-sandbox", "--disable-gpu", "--dump-dom"]
    command += [f"--user-data-dir={report.parent}/profile", "--window-size=1280,900"]
    env = {"PATH": host.SYSTEM_PATH, "HOME": report.parent, "TMPDIR": host.SCRATCH}
    result = subprocess.run(
        [*command, page.as_uri()], env=env, capture_output=True, text=True, timeout=120
    )
    found = re.search(r'<pre id="seen">([^<]+)</pre></body>', result.stdout)
    assert found, result.stderr
    return json.loads(html.unescape(found[1]))


def test_report_of_an_intact_log(tmp_path):
    records = list(logs.busy_host(random.Random(3), 1500, 5))
    hostile = {"sandbox": "ffffffffffff", "policy": MARKUP, "labels": {MARKUP: MARKUP}}
    records += [
        {"type": "tool_execution_start", "command": [MARKUP], "tool": "make"} | hostile,
        denial(MARKUP + "x" * 4000, **hostile, tags=["credential"], count=500),
        {"type": "events_lost", "count": 7},
    ]
    log, report = logs.write_log(records, 100, rotateSize="200K"), tmp_path / "r.html"
    assert audit("report", "--log", log, "-o", report).status == 0
    assert not re.search(
        r"<(link|img|iframe)|<script[^>]*src|url\(", report.read_text()
    )
    seen = browse(report)

    denials = [record for record in records if "operation" in record]
    counts = [
        sum(record["count"] for record in denials),
        sum(record["count"] for record in denials if record["tags"]),
        sum(r["count"] for r in denials if r["type"] == "security_violation"),
        len({record["sandbox"] for record in records if "sandbox" in record}),
        7,
    ]
    assert seen["tiles"] == [f"{count:,}" for count in counts]
    assert seen["chain"].startswith("The log is intact")
    charted = [int(n) for tip in seen["tips"] for n in re.findall(r"\n(\d+) o", tip)]
    assert seen["bars"] > 30 and sum(charted) == counts[0]
    assert len(seen["first"]["denials"]) == 12 < len(seen["unfolded"]["denials"])

    assert (seen["title"], seen["images"]) == ("pinfold audit report", 0)
    assert not seen["overflows"]
    shown = MARKUP.replace("\u202e", "\\xe2\\x80\\xae")
    for view in (seen["followed"], seen["filtered"]):
        assert [len(rows) for rows in view.values()] == [1, 1, 1]
        assert all(shown in rows[0] for rows in view.values())
    assert "Command" in seen["followed"]["sandboxes"][0]


def test_report_of_an_altered_log_says_so(tmp_path):
    log = logs.write_log([denial(tags=["credential"])] * 3 + [denial(policy="web")])
    lines = logs.lines_of(log / "audit.jsonl")
    logs.write_lines(log / "audit.jsonl", lines[:1] + lines[2:])
    result = audit("report", "--log", log, "--policy", "ci", "-o", tmp_path / "r.html")
    assert result.status == 1 and "record 2: it is missing" in result.stderr
    seen = browse(tmp_path / "r.html")
    assert seen["chain"].startswith("The log does not verify")
    assert "Record 2: it is missing" in seen["chain"] and seen["tiles"][0] == "2"
