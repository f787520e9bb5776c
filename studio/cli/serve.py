"""`studio serve`: a project or an archive behind the HTTP API."""

import asyncio
import logging
import signal
import socket
import sys
from argparse import ArgumentParser, Namespace
from contextlib import ExitStack, suppress
from pathlib import Path
from secrets import token_urlsafe

from studio.build.preflight import NotReady, make_ready, scripted_models
from studio.cli import EXIT_FAILED, EXIT_OK
from studio.cli.options import add_config, eprint, open_store
from studio.errors import StudioError
from studio.runtime.turn.engine import Runtime
from studio.runtime.turn.sources import ProjectFiles
from studio.secrets.keys import Secrets, check_key
from studio.server.app import address_of, listen, serving
from studio.store.protocol import Store
from studio.traces.outline import printable

TOKEN_VARIABLE = "STUDIO_TOKEN"
_OPEN_FILES = 10_240  # the most that macOS grants


def configure(parser: ArgumentParser) -> None:
    def path(text: str) -> Path:
        return Path(text).resolve()

    parser.add_argument("project", metavar="PROJECT_OR_FILE", type=path, help="a project's folder, or an archive")
    parser.add_argument("--host", default="127.0.0.1", help="the address to listen on (default: %(default)s)")
    parser.add_argument("--port", type=int, default=8420, help="0 takes a free one (default: %(default)s)")
    parser.add_argument(
        "--folder", metavar="DIR", type=path, help="where an archive and its history live (default: NAME-served)"
    )
    parser.add_argument(
        "--grace",
        metavar="SECONDS",
        type=float,
        default=25,
        help="how long turns may go on after SIGTERM (default: %(default)s)",
    )
    add_config(parser)


def run(options: Namespace) -> int:
    root: Path = options.project
    if not 0 <= options.grace <= 86_400:
        raise StudioError("--grace takes a number of seconds from 0 to 86400.")
    if not options.host.strip():
        raise StudioError("--host is empty. Give an address, such as 0.0.0.0 for every network.")
    if options.folder and root.is_dir():
        raise StudioError("--folder is for an archive. A project's folder keeps its own history.")
    _allow_many_connections()
    with ExitStack() as stack:
        listener = stack.enter_context(listen(options.host, options.port))
        if root.is_file():
            from studio.build.unpacking import default_folder, unpacked

            root = options.folder or default_folder(root)
            manifest = stack.enter_context(unpacked(options.project, root, eprint))
            eprint(f"Build {manifest.id} is unpacked in {root}, which keeps its history.")
        try:
            return asyncio.run(_serve(root, open_store(root), listener, options))
        except NotReady as refusal:
            eprint(printable(str(refusal)))
            return EXIT_FAILED


async def _serve(root: Path, store: Store, listener: socket.socket, options: Namespace) -> int:
    runtime = Runtime(root, origin="http", config_file=options.config, store=store)
    secrets = runtime.services.secrets
    try:
        assert isinstance(runtime.source, ProjectFiles)
        project = runtime.source.project()  # the one that turns will read, so the first finds it loaded and checked
        token, is_new = _token(secrets)
        await make_ready(runtime, project)
        for _, sentence in scripted_models(project.team):
            eprint(printable(f"{sentence} To serve a real one, give --config."))
        _log_to_standard_error(secrets)
        ending, hurry = _on_signals()
        async with serving(runtime, listener, token, options.grace, hurry) as turn_manager:
            print(f"Serving on {address_of(listener)}" + (f"\nToken: {token}" if is_new else ""), flush=True)
            await ending.wait()
            eprint(f"Finishing the work in flight, for up to {options.grace:g} s. Signal again to stop it now.")
        return EXIT_FAILED if turn_manager.cut_off else EXIT_OK
    finally:
        await runtime.aclose()


def _token(secrets: Secrets) -> tuple[str, bool]:
    if token := secrets.get(TOKEN_VARIABLE, keyring=False):
        check_key(token, TOKEN_VARIABLE)
        return token, False
    secrets.override(TOKEN_VARIABLE, token_urlsafe(32))
    return _token(secrets)[0], True  # asked for, so that it is masked like any other key


def _on_signals() -> tuple[asyncio.Event, asyncio.Event]:
    """What the first signal sets, and what the second does."""
    loop, first, second = asyncio.get_running_loop(), asyncio.Event(), asyncio.Event()

    def receive(*_: object) -> None:
        if not loop.is_closed():
            loop.call_soon_threadsafe(lambda: (second if first.is_set() else first).set())

    for number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(number, receive)
    return first, second


def _log_to_standard_error(secrets: Secrets) -> None:
    class Masking(logging.Formatter):
        def format(self, record: logging.LogRecord) -> str:
            return secrets.mask(super().format(record))

    handler = logging.StreamHandler()
    handler.setFormatter(Masking("%(asctime)s %(levelname)s %(message)s"))
    for name in ("studio", "aiohttp", "asyncio"):
        logging.getLogger(name).addHandler(handler)
        logging.getLogger(name).propagate = False


def _allow_many_connections() -> None:
    """A chat takes two sockets, and a shell often allows only 256 or 1,024 open files."""
    if sys.platform != "win32":
        import resource

        soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
        if 0 <= soft < _OPEN_FILES:
            with suppress(OSError, ValueError):
                resource.setrlimit(resource.RLIMIT_NOFILE, (min(_OPEN_FILES, hard) if hard > 0 else _OPEN_FILES, hard))
