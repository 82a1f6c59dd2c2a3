# SPDX-License-Identifier: BSD-2-Clause
"""The commands of docs/guide/, and the manual's links. REFRESH_GUIDE=1 writes their output anew."""

import os
import re
import subprocess

import pytest
from harness.paths import BUILD, ROOT
from harness.run import TIMEOUT_S, environment

GUIDE = ROOT / "docs/guide"
# A block of commands, and the block of their output if one follows.
EXAMPLE = re.compile(r"^```sh\n(.*?)^```\n(?:\n```\n(.*?)^```)?", re.M | re.S)
# A plain user, who owns the test's files all the same.
NO_POWERS = ["unshare", "--map-user=1000", "--map-group=1000"]
SLEEP = "slow_steps.py:10 time.sleep(0.5)"

# What each page shows and a busy machine cannot change. None stands for all of it.
SHOWN = {
    "gpu-is-idle": ["Where an average step goes", "idle: Python idle_gpu.py:12", "What to fix"],
    "slow-steps": [
        "The slowest steps, and what each spent beyond the median step",
        "asleep at slow_steps.py:10 in upload_metrics()",
        "Take this pause out of the loop",
        f"{SLEEP} asleep, while the GPU idles",
    ],
    "one-rank-lags": ["wait for rank 1, because it has more GPU work", "waiting transfer"],
    "job-hangs": ["The job seems stuck: rank 0", "rank 1 was elsewhere"],
    "no-root": ["Traced by the agent alone. With sudo", f"idle: sleeping {SLEEP}"],
    "existing-trace": None,
}


def run(commands, directory, under):
    (setting_up,) = re.findall(r"^export PATH=.*", (GUIDE / "installing.md").read_text(), re.M)
    done = subprocess.run(
        [*under, "bash", "-ec", f'sudo() {{ "$@"; }}\n{setting_up}\n{commands}'],
        cwd=directory,
        env=environment(PATH="/usr/bin:/bin", COLUMNS=110, PYTHONDONTWRITEBYTECODE=1),
        capture_output=True,
        text=True,
        timeout=TIMEOUT_S,
        check=False,
    )
    assert done.returncode == 0, done.stderr
    return done.stdout.replace(str(BUILD), "/path/to/build")


@pytest.mark.parametrize("name", SHOWN)
def test_a_pages_commands_print_what_it_shows(name, tmp_path):
    path = GUIDE / f"{name}.md"
    (tmp_path / "build").symlink_to(BUILD)
    (tmp_path / "examples").symlink_to(ROOT / "examples")

    def with_new_output(example):
        printed = run(example[1], tmp_path, NO_POWERS if name == "no-root" else [])
        return f"```sh\n{example[1]}```\n" + (f"\n```\n{printed}```" if printed else "")

    now = EXAMPLE.sub(with_new_output, path.read_text())
    if os.environ.get("REFRESH_GUIDE"):
        path.write_text(now)
    if SHOWN[name] is None:
        assert now == path.read_text(), "run this test with REFRESH_GUIDE=1, and read the page"
    for page in (path.read_text(), now):
        printed = " ".join(" ".join(output for _, output in EXAMPLE.findall(page)).split())
        assert [words for words in SHOWN[name] or [] if words not in printed] == [], page


def test_every_page_of_the_guide_is_run():
    elsewhere = {"installing", "item-is-slow"}  # by tests/install/ and test_tutorial.py
    assert {page.stem for page in GUIDE.glob("*.md")} == SHOWN.keys() | elsewhere


def prose_of(page):
    return re.sub(r"^```.*?^```", "", page.read_text(), flags=re.M | re.S)


def anchors_of(page):
    headings = re.findall(r"^#+ (.*)", prose_of(page), re.M)
    return {re.sub(r"[^\w\- ]", "", heading.lower()).replace(" ", "-") for heading in headings}


def test_every_link_leads_somewhere_and_the_readme_lists_every_page():
    manual = set(ROOT.glob("docs/**/*.md"))
    broken, listed = [], set()
    for page in [*manual, *ROOT.glob("*.md"), *ROOT.glob("tests/**/*.md")]:
        for link in re.findall(r"\]\((?!https?:)([^)\s]+)\)", prose_of(page)):
            path, _, anchor = link.partition("#")
            target = (page.parent / path).resolve() if path else page
            if not target.exists() or (anchor and anchor not in anchors_of(target)):
                broken.append(f"{page.relative_to(ROOT)}: {link}")
            if page == ROOT / "README.md":
                listed.add(target)
    assert broken == []
    assert manual - listed == set()
