"""`studio chats`: the project's history."""

import sys
from argparse import ArgumentParser, ArgumentTypeError, Namespace
from collections.abc import Mapping
from contextlib import closing
from datetime import datetime
from pathlib import Path
from typing import Any, NamedTuple, get_args

from studio.build.outputs import begins_with, check_output
from studio.cli import EXIT_OK
from studio.cli.history_option import add_history, history_url
from studio.cli.opening import open_journal
from studio.cli.options import add_project, eprint, pair, print_json, typed_text, unique
from studio.cli.terminal import question_text
from studio.core.chat_format import attachment_json
from studio.core.records import ORIGINS, Rating, Turn, TurnStatus
from studio.core.usage import format_cost, format_duration, format_tokens, iso_instant
from studio.errors import StudioError
from studio.store.finalize import chat_questions
from studio.store.follow_ups import specialist_of
from studio.store.journal import Journal
from studio.store.retention import plan_clearing, rename_chat
from studio.traces.chat_list import ChatFilter, ListedChat, every_chat, excerpt_of, find_chats
from studio.traces.erasing import erase_chats
from studio.traces.experiments.analyses import analyses_of
from studio.traces.experiments.retention import clear_out, delete_chat
from studio.traces.export.bundle import Redaction
from studio.traces.export.chat_file import FORMAT, export_chat, import_chat
from studio.traces.export.masked_journal import MaskedJournal
from studio.traces.outline import printable, usage_json
from studio.traces.shared_chats import is_copy
from studio.traces.statistics import Figures, statistics
from studio.util.wording import counted, one_line

LISTED = 50
_FILTERS = ("text", "agent", "user", "input", "status", "origin", "rating", "since", "before", "limit")
_HEADINGS = ("CHAT", "LAST TRACE", "USED", "STATUS", "AGENT", "USER", "TURNS", "TOKENS", "COST", "TITLE")
_RATINGS: dict[str, Rating] = {"good": 1, "bad": -1, "none": 0}
_ACTIONS = ("show", "stats", "export", "import", "rename", "delete", "erase", "clear_before")
_ERASING = ("delete", "erase", "clear_before")  # the only actions that change a shared history
_FILTERS_OF_ACTIONS = {"stats": ("since", "before", "origin"), "erase": ("user", "input")}


class _Outcome(NamedTuple):
    result: dict[str, Any]  # for --json
    report: str  # for a person


def configure(parser: ArgumentParser) -> None:
    add_project(parser)
    parser.add_argument(
        "text", metavar="WORD", nargs="*", type=typed_text, help="in a title, a message, an answer or a note"
    )
    parser.add_argument("--agent", type=typed_text, help="only chats with this agent")
    parser.add_argument("--user", type=typed_text, help="only this user's chats")
    parser.add_argument(
        "--input", metavar="K=V", type=pair, action="append", default=[], help="only chats that have this input"
    )
    parser.add_argument("--status", type=str.lower, choices=get_args(TurnStatus), help="of the latest turn")
    parser.add_argument(
        "--origin", type=str.lower, choices=ORIGINS, help="where they began; by default any but experiment"
    )
    parser.add_argument("--rating", type=str.lower, choices=list(_RATINGS), help="of any of the turns")
    parser.add_argument("--since", metavar="DATE", type=_parse_date, help="last used on or after, such as 2027-01-31")
    parser.add_argument("--before", metavar="DATE", type=_parse_date, help="last used before")
    parser.add_argument("--limit", metavar="N", type=_parse_count, help=f"how many to list; {LISTED} by default")
    parser.add_argument("--json", action="store_true", help="print one JSON object")
    action = parser.add_mutually_exclusive_group().add_argument
    action("--show", metavar="CHAT_ID", help="print a chat's messages, answers and open questions")
    action("--stats", action="store_const", const=True, help="spend, latency and failures by day, agent and model")
    action("--export", nargs=2, metavar=("CHAT_ID", "FILE"), help="write a chat to a file, masked")
    action("--import", metavar="FILE", type=Path, help="add an exported chat to this history")
    action("--rename", nargs=2, metavar=("CHAT_ID", "TITLE"), type=typed_text, help="give a chat another title")
    action("--delete", metavar="CHAT_ID", help="delete a chat and its tasks for good")
    action("--erase", action="store_const", const=True, help="delete all chats of --user or --input, even at work")
    action("--clear-before", metavar="DATE", type=_parse_date, help="delete the chats last used before that date")
    parser.add_argument("--yes", action="store_true", help="confirm --erase or --clear-before")
    add_history(parser)


def run(options: Namespace) -> int:
    action = _chosen_action(options)
    with closing(open_journal(options.project, history_url(options), erases=action in _ERASING)) as journal:
        if action is None:
            _list(journal, options)
        elif action == "show":
            _show_chat(journal, options.show, options.json)
        elif action == "stats":
            _show_statistics(journal, options)
        else:
            result, report = _perform(journal, action, options)
            eprint(printable(report))
            if options.json:
                print_json(result)
            elif action == "import":
                print(result["chat_id"])
    return EXIT_OK


def _chosen_action(options: Namespace) -> str | None:
    """Name the chosen action, or None for a listing. Raises StudioError for a filter that it does not take."""
    given = {name for name, value in vars(options).items() if value not in (None, [])}
    action = next((name for name in _ACTIONS if name in given), None)
    if action is None:
        return None
    allowed = _FILTERS_OF_ACTIONS.get(action, ())
    # A filter that was ignored would let someone delete more than they meant to.
    for name in _FILTERS:
        if name in given and name not in allowed:
            words = "search words" if name == "text" else f"--{name}"
            raise StudioError(f"--{action.replace('_', '-')} does not take {words}.")
    return action


def _perform(journal: Journal, action: str, options: Namespace) -> _Outcome:
    value = getattr(options, action)
    match action:
        case "export":
            chat_id, file = value
            return _export(journal, options.project, chat_id, file)
        case "import":
            chat = import_chat(journal, value)
            return _Outcome({"chat_id": chat.id}, f"Imported “{chat.title}”.")
        case "rename":
            chat_id, title = value
            chat = rename_chat(journal, chat_id, title)
            return _Outcome({"chat_id": chat.id, "title": chat.title}, f"Renamed it “{chat.title}”.")
        case "delete":
            delete_chat(journal, options.project, value)
            return _Outcome({"deleted": 1}, "Deleted the chat.")
        case "erase":
            return _erase(journal, options)
    return _clear(journal, options.project, value, is_confirmed=options.yes)


def _export(journal: Journal, root: Path, chat_id: str, file: str) -> _Outcome:
    from studio.project.loading.loader import ProjectLoader
    from studio.project.redaction import redaction_settings

    redaction = Redaction(*redaction_settings(ProjectLoader(root).load()))
    check_output(Path(file), "an exported chat", begins_with(rf'\s*{{\s*"format":\s*"{FORMAT}"'))
    export_chat(journal, chat_id, Path(file), redaction)
    return _Outcome({"chat_id": chat_id, "file": typed_text(file)}, f"Wrote {file}.")


def _erase(journal: Journal, options: Namespace) -> _Outcome:
    """Delete the chats of a user, or with certain inputs. Unless it is confirmed, only say how many that would be."""
    if options.user is None and not options.input:
        raise StudioError("--erase needs --user or --input, to say whose chats.")
    wanted = ChatFilter(user=options.user, inputs=unique(options.input, "input"))
    with journal.snapshot():
        chat_ids = [chat.id for chat in every_chat(journal, wanted)]
    copy_ids = []
    with closing(open_journal(options.project)) as own:
        if history_url(options):
            copy_ids = [chat.id for chat in every_chat(own, wanted) if is_copy(chat)]
        analyses = analyses_of(own, chat_ids + copy_ids)
        copy_ids += set(analyses).difference(chat_ids, copy_ids)
        also = f", and {len(copy_ids):,} copied, rerun or analyzed in this project" if copy_ids else ""
        if (chat_ids or copy_ids) and not options.yes:
            raise StudioError(f"This deletes {counted(len(chat_ids), 'chat')} for good{also}. Add --yes to go on.")
        deleted = erase_chats(journal, options.project, chat_ids)
        if copy_ids:
            erase_chats(own, options.project, copy_ids)
    return _Outcome({"deleted": deleted}, f"Deleted {counted(deleted, 'chat')}{also}.")


def _clear(journal: Journal, root: Path, before: float, *, is_confirmed: bool) -> _Outcome:
    """Delete the chats last used before that time. Unless it is confirmed, only say how many that would be."""
    if not is_confirmed:
        plan = plan_clearing(journal, before)
        if plan.chat_ids:
            spared = f" It keeps {_spared_text(plan.spared, plan.waiting)}." if plan.spared else ""
            chats = counted(len(plan.chat_ids), "chat")
            raise StudioError(f"This deletes up to {chats} for good.{spared} Add --yes to go on.")
    cleared = clear_out(journal, root, before, only=None if is_confirmed else ())
    spared = f" Kept {_spared_text(cleared.spared, cleared.waiting)}." if cleared.spared else ""
    counts = {"deleted": cleared.deleted, "spared": cleared.spared, "waiting": cleared.waiting}
    return _Outcome(counts, f"Deleted {counted(cleared.deleted, 'chat')}.{spared}")


def _spared_text(spared: int, waiting: int) -> str:
    groups = []
    if waiting:
        groups.append(f"{waiting:,} waiting for an approval or an answer")
    if spared > waiting:
        groups.append(f"{spared - waiting:,} with a turn or a task still to finish")
    return ", and ".join(groups)


def _list(journal: Journal, options: Namespace) -> None:
    words = " ".join(options.text)
    wanted = ChatFilter(
        words,
        agent=options.agent,
        status=options.status,
        since=options.since,
        before=options.before,
        origin=options.origin,
        rating=_RATINGS.get(options.rating),
        user=options.user,
        inputs=unique(options.input, "input"),
    )
    page = find_chats(journal, wanted, limit=options.limit or LISTED)
    masked = MaskedJournal(journal)
    masked.mask_chats([listed.chat for listed in page.chats])
    for listed in page.chats:
        if listed.excerpt:  # cut anew, because a secret that the first cut went through would not be recognised
            listed.excerpt = excerpt_of(masked.turns(listed.chat.id), wanted.text)
    if options.json:
        print_json({"chats": list(map(_as_json, page.chats)), "more": page.next is not None})
        return
    rows = [list(_HEADINGS), *map(_row, page.chats)]
    if not any(listed.chat.user for listed in page.chats):
        for row in rows:
            del row[_HEADINGS.index("USER")]
    if page.chats:
        _print_table(rows)
    else:
        eprint("This project has no chats." if wanted == ChatFilter() else "No chat matches.")
    if page.next:
        eprint("There are more. Narrow the search, or raise --limit.")


def _row(listed: ListedChat) -> list[str]:
    chat = listed.chat
    last_trace = listed.trace_ids[-1] if listed.trace_ids else ""
    used = iso_instant(chat.updated)[:16].replace("T", " ")
    turns = str(len(listed.trace_ids))
    tokens = format_tokens(listed.usage)
    cost = format_cost(listed.usage.cost)
    title = one_line(chat.title)
    if marks := listed.marks:
        title += f"  [{', '.join(marks)}]"
    if listed.excerpt:
        title += f"  ({listed.excerpt})"
    return [chat.id, last_trace, used, listed.status, chat.agent_id, chat.user or "", turns, tokens, cost, title]


def _turn_json(turn: Turn) -> dict[str, Any]:
    return {
        "trace_id": None if turn.task_id else turn.id,
        "status": turn.status,
        "message": turn.message,
        "attachments": [attachment_json(part) for part in turn.attachments],
        "answer": turn.answer,
        "warnings": list(turn.warnings),
        "error": turn.error,
        "task_id": turn.task_id,
        "rating": turn.rating,
        "note": turn.rating_note,
        "build": turn.build,
    }


def _as_json(listed: ListedChat) -> dict[str, Any]:
    chat = listed.chat
    return {
        "id": chat.id,
        "title": chat.title,
        "agent": chat.agent_id,
        "user": chat.user,
        "origin": chat.origin,
        "status": listed.status,
        "verdict": chat.verdict,
        "ratings": {"good": listed.rated_good, "bad": listed.rated_bad},
        "created": iso_instant(chat.created),
        "updated": iso_instant(chat.updated),
        "forked_from": chat.forked_from,
        "trace_ids": listed.trace_ids,
        "usage": usage_json(listed.usage),
        "excerpt": listed.excerpt,
    }


def _show_chat(history: Journal, chat_id: str, as_json: bool) -> None:
    journal = MaskedJournal(history)
    chat = journal.chat(chat_id)
    questions = chat_questions(journal, chat_id)
    turns = journal.turns(chat.id)
    if as_json:
        shown = [_turn_json(turn) for turn in turns]
        print_json(
            {
                "id": chat.id,
                "agent": chat.agent_id,
                "user": chat.user,
                "inputs": chat.inputs,
                "turns": shown,
                "questions": questions,
                "specialist": specialist_of(history, chat.id),
            }
        )
        return
    if chat.user:
        print(printable(f"User: {chat.user}"), end="\n\n")
    for turn in turns:
        opening = f"── {turn.message}" if turn.task_id else f"> {turn.message}"
        opening += "".join(f"\n  [attached: {part.name}]" for part in turn.attachments)
        build = f" · build {turn.build}" if turn.build else ""
        ending = f"({turn.status})" if turn.task_id else f"({turn.status} · trace {turn.id}{build})"
        print(
            printable("\n".join(filter(None, [opening, turn.answer, turn.error, _rating_text(turn), ending]))),
            end="\n\n",
        )
    for question in questions:
        print(f"{question_text(question)}\n  id {question.id}")


def _rating_text(turn: Turn) -> str:
    if not (turn.rating or turn.rating_note):
        return ""
    heading = {1: "Rated good", -1: "Rated bad", 0: "Note"}[turn.rating]
    return f"{heading}: {turn.rating_note}" if turn.rating_note else heading


def _show_statistics(journal: Journal, options: Namespace) -> None:
    found = statistics(journal, options.since, options.before, options.origin)
    if options.json:
        print_json(found)
        return
    days = {str(day): figures for day, figures in found.by_day.items()} | {"total": found.total}
    day_rows = _section("DAY", "TURNS", days)
    agent_rows = _section("AGENT", "RUNS", found.by_agent)
    model_rows = _section("MODEL", "CALLS", found.by_model)
    blank_row = [""] * len(day_rows[0])
    _print_table([*day_rows, blank_row, *agent_rows, blank_row, *model_rows])


def _section(name_heading: str, count_heading: str, table: Mapping[str, Figures]) -> list[list[str]]:
    rows = [[name_heading, count_heading, "FAILED", "MEDIAN", "P95", "TOKENS", "COST"]]
    for name, figures in table.items():
        rows.append([name, *_cells(figures)])
    return rows


def _cells(figures: Figures) -> list[str]:
    times = ("" if time is None else format_duration(time) for time in (figures.median_seconds, figures.p95_seconds))
    cost = format_cost(figures.usage.cost)
    if figures.unpriced_calls and figures.known_cost:
        cost = f"{format_cost(figures.known_cost)} + {counted(figures.unpriced_calls, 'call')} with no price"
    return [f"{figures.count:,}", f"{figures.failures:,}", *times, format_tokens(figures.usage), cost]


def _print_table(rows: list[list[str]]) -> None:
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    for row in rows:
        cells = [cell.ljust(width) for cell, width in zip(row, widths, strict=True)]
        print(printable("  ".join(cells).rstrip()))


def _parse_date(text: str) -> float:
    """Read a date or a time as a timestamp. A date alone is its midnight, in local time."""
    try:
        return datetime.fromisoformat(text.strip()).timestamp()
    except (ValueError, OverflowError, OSError):
        raise ArgumentTypeError(f"“{text}” is not a date. Write it like 2027-01-31 or 2027-01-31T09:00") from None


def _parse_count(text: str) -> int:
    if not (text.isdecimal() and 0 < int(text) < sys.maxsize):
        raise ArgumentTypeError(f"“{text}” is not a whole number above 0")
    return int(text)
