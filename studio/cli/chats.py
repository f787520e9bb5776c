"""`studio chats`: the project's history."""

import sys
from argparse import ArgumentParser, ArgumentTypeError, Namespace
from contextlib import closing
from datetime import datetime
from pathlib import Path
from typing import Any, get_args

from studio.build.outputs import begins_with, check_output
from studio.cli import EXIT_OK
from studio.cli.options import add_project, eprint, open_journal, print_json, typed_text
from studio.cli.terminal import question_text
from studio.core.records import TurnStatus
from studio.core.usage import format_cost, format_duration, format_tokens, iso_instant
from studio.errors import StudioError
from studio.store.finalize import chat_questions
from studio.store.journal import Journal, JournalReader
from studio.store.retention import clear_out, delete_chat, plan_clearing, rename_chat
from studio.traces.chat_list import ChatFilter, ListedChat, excerpt_of, find_chats
from studio.traces.export.bundle import Redaction
from studio.traces.export.chat_file import FORMAT, export_chat, import_chat
from studio.traces.export.masked_journal import MaskedJournal
from studio.traces.outline import printable, usage_json
from studio.traces.statistics import Figures, statistics
from studio.util.wording import counted, one_line

LISTED = 50
_FILTERS = ("text", "agent", "status", "since", "before", "limit")
_ACTIONS = ("show", "stats", "export", "import", "rename", "delete", "clear_before")


def configure(parser: ArgumentParser) -> None:
    add_project(parser)
    parser.add_argument("text", metavar="WORD", nargs="*", type=typed_text, help="in a title, a message or an answer")
    parser.add_argument("--agent", type=typed_text, help="only chats with this agent")
    parser.add_argument("--status", type=str.lower, choices=get_args(TurnStatus), help="of the latest turn")
    parser.add_argument("--since", metavar="DATE", type=_instant, help="last used on or after, such as 2027-01-31")
    parser.add_argument("--before", metavar="DATE", type=_instant, help="last used before")
    parser.add_argument("--limit", metavar="N", type=_count, help=f"how many to list; {LISTED} by default")
    parser.add_argument("--json", action="store_true", help="print one JSON object")
    action = parser.add_mutually_exclusive_group().add_argument
    action("--show", metavar="CHAT_ID", help="print a chat's messages, answers and open questions")
    action("--stats", action="store_const", const=True, help="spend, latency and failures by day, agent and model")
    action("--export", nargs=2, metavar=("CHAT_ID", "FILE"), help="write a chat to a file, masked")
    action("--import", metavar="FILE", type=Path, help="add an exported chat to this history")
    action("--rename", nargs=2, metavar=("CHAT_ID", "TITLE"), type=typed_text, help="give a chat another title")
    action("--delete", metavar="CHAT_ID", help="delete a chat and its tasks for good")
    action("--clear-before", metavar="DATE", type=_instant, help="delete the chats last used before that date")
    parser.add_argument("--yes", action="store_true", help="confirm --clear-before")


def run(options: Namespace) -> int:
    given = {name: value for name, value in vars(options).items() if value not in (None, [])}
    action = next((name for name in _ACTIONS if name in given), None)
    allowed = {None: _FILTERS, "stats": ("since", "before")}.get(action, ())
    # A filter that was ignored would let someone delete more than they meant to.
    if action and (stray := next((name for name in _FILTERS if name in given and name not in allowed), None)):
        words = "search words" if stray == "text" else f"--{stray}"
        raise StudioError(f"--{action.replace('_', '-')} does not take {words}.")
    with closing(open_journal(options.project)) as journal:
        if action is None:
            _list(journal, options)
        elif action == "show":
            _show_chat(MaskedJournal(journal), options.show, options.json)
        elif action == "stats":
            _show_statistics(journal, options)
        else:
            result, report = _act(journal, action, given[action], options)
            eprint(printable(report))
            if options.json:
                print_json(result)
            elif action == "import":
                print(result["chat_id"])
    return EXIT_OK


def _act(journal: Journal, action: str, value: Any, options: Namespace) -> tuple[dict[str, Any], str]:
    match action:
        case "export":
            from studio.project.loading.loader import ProjectLoader
            from studio.project.redaction import redaction_settings

            redaction = Redaction(*redaction_settings(ProjectLoader(options.project).load()))
            check_output(Path(value[1]), "an exported chat", begins_with(rf'\s*{{\s*"format":\s*"{FORMAT}"'))
            export_chat(journal, value[0], Path(value[1]), redaction)
            return {"chat_id": value[0], "file": typed_text(value[1])}, f"Wrote {value[1]}."
        case "import":
            chat = import_chat(journal, value)
            return {"chat_id": chat.id}, f"Imported “{chat.title}”."
        case "rename":
            chat = rename_chat(journal, *value)
            return {"chat_id": chat.id, "title": chat.title}, f"Renamed it “{chat.title}”."
        case "delete":
            delete_chat(journal, value)
            return {"deleted": 1}, "Deleted the chat."
    if not options.yes and (plan := plan_clearing(journal, value)).chat_ids:
        kept = f" It keeps {_spared_text(plan.spared, plan.waiting)}." if plan.spared else ""
        raise StudioError(
            f"This deletes up to {counted(len(plan.chat_ids), 'chat')} for good.{kept} Add --yes to go on."
        )
    cleared = clear_out(journal, value, only=None if options.yes else ())
    kept = f" Kept {_spared_text(cleared.spared, cleared.waiting)}." if cleared.spared else ""
    counts = {"deleted": cleared.deleted, "spared": cleared.spared, "waiting": cleared.waiting}
    return counts, f"Deleted {counted(cleared.deleted, 'chat')}.{kept}"


def _spared_text(spared: int, waiting: int) -> str:
    groups = []
    if waiting:
        groups.append(f"{waiting:,} waiting for an approval or an answer")
    if spared > waiting:
        groups.append(f"{spared - waiting:,} with a turn or a task still to finish")
    return ", and ".join(groups)


def _list(journal: Journal, options: Namespace) -> None:
    wanted = ChatFilter(" ".join(options.text), options.agent, options.status, options.since, options.before)
    page = find_chats(journal, wanted, limit=options.limit or LISTED)
    masked = MaskedJournal(journal)
    for listed in page.chats:
        listed.chat = masked.chat(listed.chat.id)
        if listed.excerpt:  # cut anew, because a secret that the first cut went through would not be recognised
            listed.excerpt = excerpt_of(masked.turns(listed.chat.id), wanted.text)
    if options.json:
        print_json({"chats": list(map(_as_json, page.chats)), "more": page.next is not None})
        return
    rows = [["CHAT", "LAST TRACE", "USED", "STATUS", "AGENT", "TURNS", "TOKENS", "COST", "TITLE"]]
    for listed in page.chats:
        chat, traces = listed.chat, listed.trace_ids
        used = iso_instant(chat.updated)[:16].replace("T", " ")
        spent = (str(len(traces)), format_tokens(listed.usage), format_cost(listed.usage.cost))
        title = one_line(chat.title) + (f"  ({listed.excerpt})" if listed.excerpt else "")
        rows.append([chat.id, "".join(traces[-1:]), used, listed.status, chat.agent_id, *spent, title])
    if page.chats:
        _print_table(rows)
    else:
        eprint("This project has no chats." if wanted == ChatFilter() else "No chat matches.")
    if page.next:
        eprint("There are more. Narrow the search, or raise --limit.")


def _as_json(listed: ListedChat) -> dict[str, Any]:
    chat = listed.chat
    return {
        "id": chat.id,
        "title": chat.title,
        "agent": chat.agent_id,
        "origin": chat.origin,
        "status": listed.status,
        "created": iso_instant(chat.created),
        "updated": iso_instant(chat.updated),
        "forked_from": chat.forked_from,
        "trace_ids": listed.trace_ids,
        "usage": usage_json(listed.usage),
        "excerpt": listed.excerpt,
    }


def _show_chat(journal: JournalReader, chat_id: str, as_json: bool) -> None:
    chat, questions = journal.chat(chat_id), chat_questions(journal, chat_id)
    turns = journal.turns(chat.id)
    if as_json:
        shown = ("status", "message", "answer", "error", "task_id")
        said = [{"trace_id": None if t.task_id else t.id} | {name: getattr(t, name) for name in shown} for t in turns]
        print_json(
            {"id": chat.id, "agent": chat.agent_id, "inputs": chat.inputs, "turns": said, "questions": questions}
        )
        return
    for turn in turns:
        opening = f"── {turn.message}" if turn.task_id else f"> {turn.message}"
        ending = f"({turn.status})" if turn.task_id else f"({turn.status} · trace {turn.id})"
        print(printable("\n".join(filter(None, [opening, turn.answer, turn.error, ending]))), end="\n\n")
    for question in questions:
        print(f"{question_text(question)}\n  id {question.id}")


def _show_statistics(journal: Journal, options: Namespace) -> None:
    found = statistics(journal, options.since, options.before)
    if options.json:
        print_json(found)
        return
    days = {str(day): figures for day, figures in found.by_day.items()} | {"total": found.total}
    rows: list[list[str]] = []
    for *heading, table in (
        ("DAY", "TURNS", days),
        ("AGENT", "RUNS", found.by_agent),
        ("MODEL", "CALLS", found.by_model),
    ):
        rows += [[""] * 7] * bool(rows) + [[*heading, "FAILED", "MEDIAN", "P95", "TOKENS", "COST"]]
        rows += ([name, *_cells(figures)] for name, figures in table.items())
    _print_table(rows)


def _cells(figures: Figures) -> list[str]:
    times = ("" if time is None else format_duration(time) for time in (figures.median_seconds, figures.p95_seconds))
    cost = format_cost(figures.usage.cost)
    if figures.unpriced_calls and figures.known_cost:
        cost = f"{format_cost(figures.known_cost)} + {counted(figures.unpriced_calls, 'call')} with no price"
    return [f"{figures.count:,}", f"{figures.failures:,}", *times, format_tokens(figures.usage), cost]


def _print_table(rows: list[list[str]]) -> None:
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    print(printable("\n".join("  ".join(map(str.ljust, row, widths)).rstrip() for row in rows)))


def _instant(text: str) -> float:
    """A date alone is its midnight, in local time."""
    try:
        return datetime.fromisoformat(text.strip()).timestamp()
    except (ValueError, OverflowError, OSError):
        raise ArgumentTypeError(f"“{text}” is not a date. Write it like 2027-01-31 or 2027-01-31T09:00") from None


def _count(text: str) -> int:
    if not (text.isdecimal() and 0 < int(text) < sys.maxsize):
        raise ArgumentTypeError(f"“{text}” is not a whole number above 0")
    return int(text)
