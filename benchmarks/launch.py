"""From launch to a painted window, beside an empty PySide6 window: python -m benchmarks.launch

Run `python -m compileall -q studio` first. Memory is that of the window's process once every panel is in place.
"""

import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from statistics import median

from benchmarks import big_project
from studio.analysis.edits.create import new_project

ROUNDS = 5
MOST_TIMES, MOST_MEGABYTES = 3, 150

# Each program prints when it was painted, when it was ready, and its memory. The paint is over when the timer fires.
REPORTING = """
import os, sys, time
from PySide6.QtCore import QTimer
from benchmarks.system import peak_megabytes
paints = []
def note_paint():
    QTimer.singleShot(0, lambda: paints.append(time.time()))
def report():
    print(paints[0], time.time(), peak_megabytes(with_descendants=False), flush=True)
"""
EMPTY = f"""{REPORTING}
from PySide6.QtWidgets import QApplication, QMainWindow
class Window(QMainWindow):
    def paintEvent(self, event):
        note_paint()
        QTimer.singleShot(0, lambda: (report(), os._exit(0)))
application, window = QApplication([]), Window()
window.resize(1440, 900)
window.show()
application.exec()
"""
STUDIO = f"""{REPORTING}
from studio.cli import main
from studio.ui import app
class Window(app.MainWindow):
    def __init__(self, root):
        super().__init__(root)
        self.resize(1440, 900)
        self.filled.connect(lambda: QTimer.singleShot(0, lambda: (report(), self.close())))
    def paintEvent(self, event):
        note_paint()
        super().paintEvent(event)
app.MainWindow = Window
main(sys.argv[1:])
"""


def launch(program: str, *arguments: Path) -> tuple[float, float, float]:
    """Seconds until painted and until ready, and megabytes."""
    began = time.time()
    done = subprocess.run([sys.executable, "-c", program, *arguments], check=True, capture_output=True, timeout=60)
    painted, ready, megabytes = map(float, done.stdout.split()[:3])
    return painted - began, ready - began, megabytes


def main() -> int:
    with tempfile.TemporaryDirectory() as folder:
        os.environ["STUDIO_HOME"] = str(Path(folder, "home"))
        if sys.platform == "linux" and not (os.environ.get("DISPLAY") or os.environ.get("WAYLAND_DISPLAY")):
            os.environ.setdefault("QT_QPA_PLATFORM", "offscreen")
        example = new_project(Path(folder, "banking"), "banking")
        big_project.write(big := Path(folder, "big"), 1000)
        rounds = [(launch(EMPTY), launch(STUDIO, example), launch(STUDIO, big)) for _ in range(ROUNDS)]
    empty, *ours = ([median(figures) for figures in zip(*runs, strict=True)] for runs in zip(*rounds, strict=True))
    print(f"{'empty window':14} painted {empty[0] * 1000:4.0f} ms{'':23}{empty[2]:4.0f} MB")
    within = True
    for title, (painted, ready, megabytes) in zip(("the example", "1,000 agents"), ours, strict=True):
        times = painted / empty[0]
        print(f"{title:14} painted {painted * 1000:4.0f} ms ({times:.1f}x)  ready {ready:4.2f} s  {megabytes:4.0f} MB")
        within &= times <= MOST_TIMES and not megabytes > MOST_MEGABYTES
    print(f"{'Within' if within else 'Over'} the limits of {MOST_TIMES}x and {MOST_MEGABYTES} MB.")
    return int(not within)


if __name__ == "__main__":
    sys.exit(main())
