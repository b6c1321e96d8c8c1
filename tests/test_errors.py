"""How a notice looks to someone who runs a script."""

import subprocess
import sys


def test_a_notice_is_one_line_without_our_paths_and_is_not_repeated():
    script = "from lpakit.errors import notice; notice('Mind this.'); notice('Mind this.')"
    done = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True)
    assert done.stderr == "lpakit:0: Notice: Mind this.\n"
