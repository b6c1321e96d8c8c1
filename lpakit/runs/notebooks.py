"""Executes the kit's notebooks through papermill, in a kernel of this very Python."""

import logging
import os
import re
import sys
import tempfile
import uuid
from concurrent.futures import Future, ThreadPoolExecutor
from pathlib import Path
from typing import IO, Any, Self

from lpakit.errors import InputError, NotebookFailed
from lpakit.files import write_own
from lpakit.paths import NOTEBOOKS

# Imported before the kernel, tqdm draws bars of text, which a terminal can show.
START = "import tqdm.auto; from ipykernel import kernelapp; kernelapp.launch_new_instance()"
# Importing makes millions of objects and no garbage, so collecting it only costs time.
WARM_UP = """
import gc
gc.disable()
try:
    import lpakit.gradients.probe, transformers.modeling_utils
finally:
    gc.freeze()
    gc.enable()
"""
KERNEL_FLAGS = ["--IPKernelApp.log_level=CRITICAL", "--HistoryManager.hist_file=:memory:"]


class Kernel:
    """A kernel that lasts for a `with` block. It runs `prelude` while we import papermill."""

    def __init__(self, environment: dict[str, str] | None = None, prelude: str = "") -> None:
        from jupyter_client.kernelspec import KernelSpec, KernelSpecManager
        from jupyter_client.manager import KernelManager

        class ThisPython(KernelSpecManager):
            """The kernel that is installed as "python3" may belong to another environment."""

            def get_kernel_spec(self, kernel_name: str) -> KernelSpec:
                command = [sys.executable, "-P", "-c", START, "-f", "{connection_file}"]
                return KernelSpec(argv=command + KERNEL_FLAGS, language="python")

        client = "jupyter_client.asynchronous.AsyncKernelClient"
        self._manager = KernelManager(kernel_spec_manager=ThisPython(), client_class=client)
        self._manager.start_kernel(env=os.environ | (environment or {}))
        self._client = self._manager.blocking_client()
        self._client.execute(prelude, silent=True, allow_stdin=False, stop_on_error=False)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._client.shell_channel.close()
        self._manager.shutdown_kernel(now=True)

    def execute(self, *task: Any) -> Any:
        """`submit`, and wait for the executed notebook."""
        return self.submit(*task).result()

    def submit(self, *task: Any) -> Future:
        """`_execute` in a thread, since in the main one papermill would take over the signals."""
        import papermill  # noqa: F401 (here, so that Ctrl-C can still stop the slow import)

        return ThreadPoolExecutor(1).submit(self._execute, *task)

    def _execute(
        self,
        name: str,
        parameters: dict[str, Any],
        folder: Path,
        copy: str,
        stderr: IO[str] | None = None,
    ) -> Any:
        """Run a notebook, and keep it as notebooks/`copy` in a run's folder."""
        import papermill

        logging.getLogger("papermill").setLevel(logging.CRITICAL)
        # Two clients of one name would get each other's replies.
        self._manager.session.session = str(uuid.uuid4())
        with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as scratch:
            output = Path(scratch, name)
            # papermill takes a path for a template, so braces are doubled.
            paths = [re.sub("([{}])", r"\1\1", str(path)) for path in (NOTEBOOKS / name, output)]
            try:
                notebook = papermill.execute_notebook(
                    *paths,
                    parameters,
                    km=self._manager,
                    kernel_name="python3",
                    progress_bar=False,
                    request_save_on_cell_execute=False,
                    start_timeout=600,
                    stderr_file=stderr,
                )
            except papermill.PapermillExecutionError as error:
                if error.ename in ("InputError", "TooLarge"):
                    raise InputError(error.evalue) from None
                trace = re.sub(r"\x1b\[[0-9;]*m", "", "\n".join(error.traceback))
                raise NotebookFailed(f"{trace}\n{copy} stopped with that error.") from None
            except RuntimeError as error:
                raise NotebookFailed(
                    f"The kernel of {copy} was killed ({error}). If memory ran out, set a memory "
                    "limit. The same command resumes."
                ) from None
            write_own(folder, f"notebooks/{copy}", output.read_bytes())
        return notebook
