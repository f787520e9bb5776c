"""`studio serve`: a project or an archive behind the HTTP API."""

import asyncio
import logging
import signal
import socket
import sys
from argparse import ArgumentParser, Namespace
from contextlib import AsyncExitStack, ExitStack
from pathlib import Path
from secrets import token_urlsafe
from typing import TYPE_CHECKING

from studio.build.installing import install_requirements
from studio.build.preflight import NotReady, make_ready, scripted_models, stubbed_apis
from studio.build.requirements import conflicting_pins, lists_packages
from studio.build.stranded import stranded_chats
from studio.cli import EXIT_FAILED, EXIT_OK
from studio.cli.history_option import add_history, history_url
from studio.cli.opening import open_store
from studio.cli.options import absolute_path, add_config, eprint
from studio.errors import StudioError
from studio.project.python.environment import site_packages
from studio.runtime.scheduler import MAX_TASKS
from studio.runtime.turn.engine import Runtime
from studio.runtime.turn.sources import ProjectFiles
from studio.secrets.keys import Secrets, check_key
from studio.server.app import address_of, listen, serving
from studio.server.erasing import keeping_chats
from studio.server.monitoring.lines import start_server_log
from studio.store.opening import missing_extra
from studio.traces.outline import printable
from studio.util.event_loop import run_on_fast_loop
from studio.util.garbage import collect_often

if TYPE_CHECKING:
    from studio.cluster.replica import Replica

TOKEN_VARIABLE = "STUDIO_TOKEN"
_OPEN_FILES = 10_240  # the most that macOS grants

log = logging.getLogger(__name__)


def configure(parser: ArgumentParser) -> None:
    parser.add_argument(
        "project", metavar="PROJECT_OR_FILE", type=absolute_path, help="a project's folder, or an archive"
    )
    parser.add_argument("--host", default="127.0.0.1", help="the address to listen on (default: %(default)s)")
    parser.add_argument("--port", type=int, default=8420, help="0 takes a free one (default: %(default)s)")
    parser.add_argument(
        "--folder",
        metavar="DIR",
        type=absolute_path,
        help="where an archive and its history live (default: NAME-served)",
    )
    parser.add_argument(
        "--grace",
        metavar="SECONDS",
        type=float,
        default=25,
        help="how long turns may go on after SIGTERM (default: %(default)s)",
    )
    parser.add_argument(
        "--max-tasks",
        metavar="N",
        type=int,
        default=MAX_TASKS,
        help="how many background and scheduled tasks run at once (default: %(default)s)",
    )
    parser.add_argument(
        "--keep-days", metavar="DAYS", type=float, help="erase each chat after so many unused days (default: keep all)"
    )
    parser.add_argument(
        "--send-reasoning",
        action="store_true",
        help="stream the model's reasoning to callers; it may quote prompts and tool results",
    )
    parser.add_argument(
        "--install", action="store_true", help="first install requirements.txt in the project's own .venv"
    )
    parser.add_argument("--check", action="store_true", help="make the checks of a start, and exit without serving")
    add_config(parser)
    add_history(parser)


def run(options: Namespace) -> int:
    root: Path = options.project
    if not 0 <= options.grace <= 86_400:
        raise StudioError("--grace takes a number of seconds from 0 to 86400.")
    if not options.host.strip():
        raise StudioError("--host is empty. Give an address, such as 0.0.0.0 for every network.")
    if options.folder and root.is_dir():
        raise StudioError("--folder is for an archive. A project's folder keeps its own history.")
    if options.max_tasks < 1:
        raise StudioError("--max-tasks takes a number from 1.")
    if options.keep_days is not None and not 0 < options.keep_days <= 36_500:
        raise StudioError("--keep-days takes a number of days above 0, up to 36500.")
    url = history_url(options)
    replica = _replica(url) if url else None
    build = None
    _allow_many_connections()
    with ExitStack() as stack:
        listener = None if options.check else stack.enter_context(listen(options.host, options.port))
        if root.is_file():
            from studio.build.unpacking import default_folder, unpacked

            root = options.folder or default_folder(root)
            manifest = stack.enter_context(unpacked(options.project, root, eprint))
            build = manifest.id
            eprint(f"Build {build} is unpacked in {root}{'.' if replica else ', which keeps its history.'}")
        try:
            if options.install:
                install_requirements(root)
            if conflicts := list(conflicting_pins(root)):
                raise NotReady("The project cannot be served:", conflicts)
            store = replica.store if replica else open_store(root)
            runtime = Runtime(
                root, origin="http", config_file=options.config, store=store, build=build, max_tasks=options.max_tasks
            )
            return run_on_fast_loop(_serve(runtime, replica, listener, options))
        except NotReady as error:
            eprint(printable(str(error)))
            if not options.install and site_packages(root) is None and lists_packages(root):
                eprint("The project lists packages and has no .venv. Add --install to make one.")
            return EXIT_FAILED


def _replica(url: str) -> "Replica":
    """Make this server's part in a history that several share."""
    if sys.platform == "win32":
        raise StudioError("A server with --history does not run on Windows. Use Linux, macOS or a container.")
    try:
        from studio.cluster.replica import Replica
        from studio.cluster.timing import Timing
    except ImportError as error:
        raise missing_extra(error.name) from None
    return Replica(url, Timing.from_environment())


async def _serve(
    runtime: Runtime, replica: "Replica | None", listener: socket.socket | None, options: Namespace
) -> int:
    root = runtime.root
    secrets = runtime.services.secrets
    async with AsyncExitStack() as stack:
        stack.push_async_callback(runtime.aclose)
        assert isinstance(runtime.source, ProjectFiles)
        project = runtime.source.project()  # the one that turns will read, so the first finds it loaded and checked
        token, is_new = _token(secrets)
        await make_ready(runtime, project)
        for _, sentence in scripted_models(project.team):
            eprint(printable(f"{sentence} To serve a real one, give --config."))
        for sentence in stubbed_apis(project.team):
            eprint(printable(sentence))
        for sentence in await asyncio.to_thread(stranded_chats, runtime.journal, project.team):
            eprint(printable(sentence))
        if listener is None:
            print("The project is ready to be served.")
            return EXIT_OK
        start_server_log(root)
        shutdown, hurry = _watch_signals()
        if replica:
            await stack.enter_async_context(replica.joined(runtime))
        async with (
            serving(
                runtime, listener, token, options.grace, hurry, sends_reasoning=options.send_reasoning
            ) as turn_manager,
            keeping_chats(runtime, options.keep_days),
        ):
            if replica:
                replica.start()
            collect_often()
            banner = f"Serving on {address_of(listener)}"
            if is_new:
                banner += f"\nToken: {token}"
            print(banner, flush=True)
            await shutdown.wait()
            doing = "Handing over" if replica else "Finishing"
            eprint(f"{doing} the work in flight, for up to {options.grace:g} s. Signal again to stop it now.")
        return EXIT_FAILED if turn_manager.cut_off else EXIT_OK


def _token(secrets: Secrets) -> tuple[str, bool]:
    """Give the server's token, and whether it was made just now."""
    token = secrets.get(TOKEN_VARIABLE, keyring=False)
    if token:
        check_key(token, TOKEN_VARIABLE)
        return token, False
    token = token_urlsafe(32)
    secrets.override(TOKEN_VARIABLE, token)
    secrets.get(TOKEN_VARIABLE, keyring=False)  # a key is masked once it has been asked for
    return token, True


def _watch_signals() -> tuple[asyncio.Event, asyncio.Event]:
    """Give an event that the first SIGINT or SIGTERM sets, and one that the second sets."""
    loop = asyncio.get_running_loop()
    first = asyncio.Event()
    second = asyncio.Event()

    def set_next() -> None:
        if first.is_set():
            second.set()
        first.set()

    def receive(*_: object) -> None:
        if not loop.is_closed():
            loop.call_soon_threadsafe(set_next)

    for number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(number, receive)
    return first, second


def _allow_many_connections() -> None:
    """Raise the limit on open files. A chat takes two sockets, and a shell often allows only 256 or 1,024."""
    if sys.platform != "win32":
        import resource

        soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
        if 0 <= soft < _OPEN_FILES:
            wanted = min(_OPEN_FILES, hard) if hard > 0 else _OPEN_FILES
            try:
                resource.setrlimit(resource.RLIMIT_NOFILE, (wanted, hard))
            except (OSError, ValueError) as error:
                log.debug("The limit of %d open files stays: %s", soft, error)
