import re
import subprocess
import sys
from pathlib import Path

ROOT = Path(__file__).parents[2]
READERS = ["arrays", "arrow", "carbondata", "json_lines", "pickles", "plans", "states"]

PLANTED = """
import sys
from fuzz import running

class Fuzzer:
    def attempt(self, chance):
        [][chance.randrange(2)]

sys.exit(not running.run("planted", Fuzzer, range(5, 9), 60))
"""


def python(*arguments):
    return subprocess.run([sys.executable, *arguments], cwd=ROOT, capture_output=True, text=True)


def test_each_readers_fuzzer_makes_mutants_that_are_read_and_others_that_are_refused():
    done = python("-m", "fuzz", *READERS, "--runs=30")
    assert done.returncode == 0, done.stdout + done.stderr
    refused = dict(re.findall(r"(\w+): 30 runs, (\d+) refused", done.stdout))
    assert list(refused) == READERS
    assert all(0 < int(count) < 30 for count in refused.values()), refused


def test_another_error_than_ours_is_one_finding_with_the_command_that_repeats_it():
    done = python("-c", PLANTED)
    assert done.returncode == 1
    assert "Again: python -m fuzz planted --first 5 --runs 1" in done.stdout
    assert "4 runs, 0 refused, 1 findings" in done.stdout
