"""The script that starts a flow worker. A process pool that spawns runs it too, to find the flows' modules."""

import gc
import os
import sys

if sys.version_info[:2] < (3, 10):  # noqa: UP036 (a project chooses its own interpreter)
    sys.exit("Flows need Python 3.10 or newer, and this is " + sys.version.split()[0] + ".")


def _provide_studio() -> None:
    """Make `studio` importable, without the packages that are installed beside it."""
    from importlib.machinery import PathFinder

    here = os.path.dirname(os.path.abspath(__file__))
    sys.path[:] = [folder for folder in sys.path if folder != here]
    spec = PathFinder.find_spec("studio", [os.path.normpath(os.path.join(here, "..", "..", ".."))])
    assert spec
    assert spec.loader
    package = sys.modules["studio"] = type(sys)("studio")
    vars(package).update(__spec__=spec, __path__=spec.submodule_search_locations, __file__=spec.origin)
    vars(package)["_in_flow_worker"] = True
    spec.loader.exec_module(package)


def _main() -> None:
    from studio.flows.worker import guardian

    plain_express, async_express, general = map(int, sys.argv[1:4])
    board = sys.argv[4]
    del sys.argv[1:]
    guardian.guard([plain_express, async_express, general])

    from studio.flows.worker import server

    gc.freeze()
    gc.enable()
    server.serve(plain_express, async_express, general, board)


if __name__ == "__main__":
    gc.disable()  # starting makes no garbage
    _provide_studio()
    _main()
elif __name__ == "__mp_main__":
    _provide_studio()
    from studio.flows.worker import modules

    modules.install()
