"""Worker processes that cannot outlive their parent, and whose death costs only the task in hand.

The standard pools do neither, and they import the user's script again in every worker.
"""

import contextlib
import ctypes
import os
import pickle
import queue
import signal
import subprocess
import sys
import threading
import traceback
from collections import Counter, deque
from collections.abc import Callable, Hashable, Iterable, Iterator
from typing import IO, Any, Generic, TypeVar

from gnnkit.core.errors import GnnkitError, InputError
from gnnkit.core.progress import log

ATTEMPTS = 3
_PR_SET_PDEATHSIG = 1
_ONE_THREAD = dict.fromkeys(("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS"), "1")

Task = TypeVar("Task", bound=Hashable)


def available_cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


class _Worker(Generic[Task]):
    task: Task

    def __init__(self, work: bytes, replies: queue.SimpleQueue[tuple["_Worker[Task]", Any]]) -> None:
        self._process = subprocess.Popen(
            [sys.executable, "-P", "-m", __name__],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            env={**os.environ, **_ONE_THREAD, "PYTHONPATH": os.pathsep.join(map(os.path.abspath, sys.path))},
            start_new_session=True,  # Ctrl-C is for the parent, which then ends the workers
        )
        self._unsent = work
        threading.Thread(target=self._listen, args=[replies], daemon=True).start()

    def give(self, task: Task) -> None:
        assert self._process.stdin is not None
        self.task = task
        with contextlib.suppress(OSError):  # a dead worker is reported by its listener
            self._process.stdin.write(self._unsent + pickle.dumps(task))
            self._process.stdin.flush()
        self._unsent = b""

    def _listen(self, replies: queue.SimpleQueue[tuple["_Worker[Task]", Any]]) -> None:
        assert self._process.stdout is not None
        with self._process.stdout as stream:
            for reply in _messages(stream):
                replies.put((self, reply))
        status = self._process.wait()
        ending = (
            f"was killed by {signal.Signals(-status).name}" if status < 0 else f"exited with status {status}"
        )
        replies.put((self, f"its worker {ending}"))

    def end(self) -> None:
        assert self._process.stdin is not None
        with contextlib.suppress(OSError):
            if self._process.returncode is None and os.name == "posix":
                os.killpg(self._process.pid, signal.SIGKILL)  # with any solver that it started
            self._process.kill()
        with contextlib.suppress(OSError):
            self._process.stdin.close()
        self._process.wait()


def run_in_workers(
    work: Callable[[Task], None], tasks: Iterable[Task], count: int
) -> Iterator[tuple[Task, str | None]]:
    """Yield each task as it ends, with None, or with the reason why its last attempt failed."""
    waiting, attempts = deque(tasks), Counter[Task]()
    pickled = pickle.dumps(pickle.dumps(work))
    replies: queue.SimpleQueue[tuple[_Worker[Task], Any]] = queue.SimpleQueue()
    busy: set[_Worker[Task]] = set()
    try:
        while waiting or busy:
            while waiting and len(busy) < count:
                worker = _Worker(pickled, replies)
                busy.add(worker)
                worker.give(waiting.popleft())
            worker, reply = replies.get()
            if worker not in busy:
                continue
            task = worker.task
            if isinstance(reply, InputError):
                raise reply
            if reply is None and waiting:
                worker.give(waiting.popleft())
            else:
                busy.remove(worker)
                worker.end()
            attempts[task] += 1
            if reply is not None and attempts[task] < ATTEMPTS:
                log.warning("%s; trying the same work again", reply.strip().splitlines()[-1])
                waiting.appendleft(task)
            else:
                yield task, reply
    finally:
        for worker in busy:
            worker.end()


def _messages(stream: IO[bytes]) -> Iterator[Any]:
    with contextlib.suppress(EOFError, pickle.UnpicklingError):
        while True:
            yield pickle.load(stream)


def _serve() -> None:
    if sys.platform == "linux":  # this acts even while compiled code holds the interpreter
        ctypes.CDLL(None).prctl(_PR_SET_PDEATHSIG, signal.SIGKILL)
    orders, replies = os.fdopen(os.dup(0), "rb"), os.fdopen(os.dup(1), "wb")
    os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
    os.dup2(2, 1)  # whatever a solver prints must stay out of the replies
    inbox: queue.SimpleQueue[Any] = queue.SimpleQueue()

    def listen() -> None:
        for message in _messages(orders):
            inbox.put(message)
        os._exit(1)  # the parent is gone

    threading.Thread(target=listen, daemon=True).start()
    work = pickle.loads(inbox.get())
    while True:
        reply: InputError | str | None = None
        try:
            work(inbox.get())
        except InputError as error:
            reply = InputError(str(error))
        except GnnkitError as error:
            reply = str(error) or repr(error)
        except Exception:
            reply = traceback.format_exc()
        pickle.dump(reply, replies)
        replies.flush()


if __name__ == "__main__":
    _serve()
