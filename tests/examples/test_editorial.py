from datetime import datetime

WORKERS = ["editor/spawn_worker/worker"] * 4
SPECIALISTS = ["editor/writer/writer", "editor/fact-checker/fact-checker"]


def test_it_has_no_problems(gazette):
    assert gazette.command("validate", "--format", "json") == {"problems": []}


def test_workers_summarise_whatever_is_in_the_folder(gazette):
    (gazette.root / "notes/zoo.md").write_bytes(b"# A new goat\r\n\r\nIt weighs 9 kilograms.\r\n")
    result = gazette.run("editor", "Summarise the notes")
    assert result["answer"].startswith("**The footbridge reopens.** The footbridge over Sample Creek")
    assert result["answer"].endswith("**A new goat.** It weighs 9 kilograms.")
    assert gazette.runs(result) == ["editor", *WORKERS, WORKERS[0]]


def test_the_newsletter_is_checked_and_a_follow_up_is_scheduled(gazette):
    before = datetime.now().astimezone()
    result = gazette.run("editor", "Draft the newsletter and check it again in a minute")
    assert result["answer"].startswith("## The Example Gazette") and "$182,000" in result["answer"]
    assert "All 7 figures are in the notes. I scheduled" in result["answer"]
    assert gazette.runs(result) == ["editor", *WORKERS, *SPECIALISTS]
    [task] = gazette.command("tasks", "--json")["tasks"]
    assert (task["agent"], task["status"]) == ("fact-checker", "scheduled")
    assert datetime.fromisoformat(task["run_at"]) > before


def test_a_follow_up_that_is_due_runs(gazette):
    gazette.run("editor", "Draft the newsletter and check it again in 0 minutes")
    [task] = gazette.command("tasks", "--json")["tasks"]
    assert (task["status"], task["result"]) == ("done", "All 7 figures are in the notes.")


def test_a_wrong_figure_is_reported(gazette):
    result = gazette.run("editor/fact-checker", "Check this draft:\n\nThere are 46 stalls and 47 goats.")
    assert result["answer"] == "These figures are not in the notes:\n\n- 47"
