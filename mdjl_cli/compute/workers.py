"""Run tasks on single-threaded worker processes. Results are independent of the worker count."""

import ctypes
import os
import platform
import signal
import threading
import time
import traceback
import warnings
from collections.abc import Callable, Generator, Iterator, Sequence
from concurrent.futures import BrokenExecutor
from contextlib import contextmanager

from threadpoolctl import threadpool_limits

from mdjl_cli.errors import MdjlError

M_TRIM_THRESHOLD, M_MMAP_MAX = -1, -4  # from glibc's malloc.h
PRE_DISPATCH_PER_WORKER = (
    4  # tasks dispatched per worker, so that none idles while the caller writes a report
)
OUT_OF_MEMORY_MESSAGE = (
    "A worker process died, most likely for lack of memory. Finished splits are kept: repeat the "
    "command with workers=1, or with more memory."
)


def run_tasks[Result](
    tasks: Sequence[Callable[[], Result]], workers: int, should_run: Callable[[int], bool] = lambda _: True
) -> Generator[tuple[int, Result | Exception]]:
    """Yield each task's index with its result or error, in completion order. Closing kills the workers.

    With one worker, the tasks run in this process. A task is skipped if `should_run(index)` is false when
    it is dispatched.
    """
    queue = (index for index in range(len(tasks)) if should_run(index))
    if min(workers, len(tasks)) <= 1:
        for index in queue:
            yield _run_single_threaded(index, tasks[index])
    else:
        with _handle_shutdown_race():
            yield from _run_in_processes(tasks, queue, min(workers, len(tasks)))


def call_capturing_error[Result](task: Callable[[], Result]) -> Result | Exception:
    """Call `task`, and return its result or the exception that it raised."""
    try:
        return task()
    except MemoryError:
        return MdjlError(OUT_OF_MEMORY_MESSAGE)
    except Exception as error:
        return error


def keep_freed_memory() -> None:
    """Configure glibc to retain freed pages, which a network would otherwise page-fault in every epoch.

    This is irreversible: call it only in processes that mdjl starts, never in a library caller's.
    """
    if platform.libc_ver()[0] == "glibc":
        libc = ctypes.CDLL(None)
        libc.mallopt(M_MMAP_MAX, 0)
        libc.mallopt(M_TRIM_THRESHOLD, 2**30)


def _run_single_threaded[Result](index: int, task: Callable[[], Result]) -> tuple[int, Result | Exception]:
    with threadpool_limits(1):
        return index, call_capturing_error(task)


def _run_in_worker[Result](index: int, task: Callable[[], Result]) -> tuple[int, Result | Exception]:
    index, result = _run_single_threaded(index, task)
    if isinstance(result, Exception) and not isinstance(result, MdjlError):
        result.add_note("".join(traceback.format_tb(result.__traceback__)))  # pickling drops it
    return index, result


def _run_in_processes[Result](
    tasks: Sequence[Callable[[], Result]], queue: Iterator[int], workers: int
) -> Generator[tuple[int, Result | Exception]]:
    from joblib import Parallel, delayed, parallel_config
    from joblib.externals.loky import get_reusable_executor

    with parallel_config(
        "loky", inner_max_num_threads=1, initializer=_initialize_worker, initargs=(os.getpid(),)
    ):
        parallel = Parallel(
            workers,
            return_as="generator_unordered",
            batch_size=1,
            pre_dispatch=PRE_DISPATCH_PER_WORKER * workers,
            max_nbytes=None,  # patients' values are not written to a temporary directory
        )
    results = parallel(delayed(_run_in_worker)(index, tasks[index]) for index in queue)
    unfinished = set(range(len(tasks)))
    try:
        for index, result in results:
            unfinished.remove(index)
            yield index, result
    except BrokenExecutor:
        for index in sorted(unfinished):
            yield index, MdjlError(OUT_OF_MEMORY_MESSAGE)
    finally:
        with warnings.catch_warnings(action="ignore"):  # joblib warns about cancelled tasks
            results.close()
        get_reusable_executor(reuse=True).shutdown(kill_workers=True)


@contextmanager
def _handle_shutdown_race() -> Iterator[None]:
    """Complete the shutdown of loky's manager thread, which raises `KeyError` on a just-cancelled task."""
    previous_hook = threading.excepthook

    def handle_exception(arguments: threading.ExceptHookArgs) -> None:
        is_manager_thread = arguments.thread and arguments.thread.name == "ExecutorManagerThread"
        if is_manager_thread and arguments.exc_type is KeyError:
            arguments.thread.join_executor_internals()  # type: ignore[union-attr]
        else:
            previous_hook(arguments)

    threading.excepthook = handle_exception
    try:
        yield
    finally:
        threading.excepthook = previous_hook


def _initialize_worker(parent_pid: int) -> None:
    from joblib.externals.loky import process_executor

    signal.signal(signal.SIGINT, signal.SIG_IGN)  # the parent handles SIGINT and kills all workers
    threading.Thread(target=_exit_with_parent, args=(parent_pid,), daemon=True).start()
    keep_freed_memory()
    process_executor._USE_PSUTIL = False  # otherwise loky restarts the worker for a memory leak


def _exit_with_parent(parent_pid: int) -> None:
    while os.getppid() == parent_pid:
        time.sleep(0.2)
    os._exit(1)
