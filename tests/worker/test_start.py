"""What a worker loads before its first call. Each test run, build and import in the window starts one."""

import subprocess
import sys


def test_a_worker_starts_without_an_http_client():
    program = "import sys, studio.worker.main; assert not {'aiohttp', 'litellm'} & sys.modules.keys()"
    subprocess.run([sys.executable, "-c", program], check=True)
