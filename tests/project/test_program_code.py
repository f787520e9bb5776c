import subprocess
import sys

import pytest

from studio.project.python.program_code import script_digest

PROGRAM = """
import money
from studio.project.python.program_code import function_digest

FEE = 1

def cents(amount):
    return amount * 1

def pay(amount):
    return money.send(cents(amount) + FEE)  # a comment

greeting = "Hello"
print(function_digest(pay))
"""


def digest(folder, program=PROGRAM, money="def send(amount): return amount"):
    (folder / "app.py").write_text(program)
    (folder / "money.py").write_text(money)
    return subprocess.run([sys.executable, "-B", folder / "app.py"], capture_output=True, check=True).stdout


@pytest.mark.parametrize(("old", "new"), [("amount * 1", "amount * 100"), ("FEE = 1", "FEE = 2"), ("+ FEE", "- FEE")])
def test_what_a_function_uses_of_its_file_counts(tmp_path, old, new):
    assert digest(tmp_path) != digest(tmp_path, PROGRAM.replace(old, new))


def test_a_module_that_it_imports_counts(tmp_path):
    assert digest(tmp_path) != digest(tmp_path, money="def send(amount): return amount * 100")


@pytest.mark.parametrize(("old", "new"), [("Hello", "Hi"), ("a comment", "another")])
def test_the_rest_of_the_program_does_not_count(tmp_path, old, new):
    assert digest(tmp_path) == digest(tmp_path, PROGRAM.replace(old, new))


def test_a_servers_script_covers_its_neighbours(tmp_path):
    script = tmp_path / "server.py"
    script.write_text("from rate import RATE\nprint(RATE)")
    (tmp_path / "rate.py").write_text("RATE = 1")
    before = script_digest(script)
    (tmp_path / "rate.py").write_text("RATE = 100")
    assert script_digest(script) != before
