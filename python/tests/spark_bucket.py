"""An object store in memory, as weak as a state allows, and clients that stall and die."""

import io
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress

from pyarrow import fs


class Killed(BaseException):
    pass


class Client:
    """The calls of `pyarrow.fs.FileSystem` that are used. `step` is called before each request."""

    def __init__(self, objects, step=lambda: None):
        self.objects, self.step = objects, step

    def create_dir(self, _path):
        pass

    def get_file_info(self, wanted):
        self.step()
        if not isinstance(wanted, fs.FileSelector):
            kind = fs.FileType.File if wanted in self.objects else fs.FileType.NotFound
            return fs.FileInfo(wanted, kind)
        # A listing takes time, and misses whatever comes or goes meanwhile.
        before = self._children(wanted.base_dir)
        self.step()
        return [fs.FileInfo(path) for path in before & self._children(wanted.base_dir)]

    def _children(self, folder):
        depth = folder.count("/") + 2
        inside = (path for path in list(self.objects) if path.startswith(f"{folder}/"))
        return {"/".join(path.split("/")[:depth]) for path in inside}

    def _get(self, path):
        self.step()
        if path not in self.objects:
            raise FileNotFoundError(path)
        return self.objects[path]

    def open_input_stream(self, path, compression):
        return io.BytesIO(self._get(path))

    @contextmanager
    def open_output_stream(self, path, compression):
        self.step()
        self.objects[path], file = b"partial", io.BytesIO()
        yield file
        self.step()
        self.objects[path] = file.getvalue()

    def move(self, source, destination):
        self.objects[destination] = self._get(source)
        self.step()
        self.objects.pop(source, None)

    def delete_file(self, path):
        self._get(path)
        del self.objects[path]

    def delete_dir(self, folder):
        self.step()
        for path in [path for path in self.objects if path.startswith(f"{folder}/")]:
            del self.objects[path]


def dying_after(steps):
    left = iter(range(steps))

    def step():
        if next(left, None) is None:
            raise Killed

    return step


def interleave(programs, random, after_step):
    """Runs one program at a time, and switches or kills at random. Each takes a `step`."""
    wake = [threading.Semaphore(0) for _ in programs]
    paused, alive, killed = threading.Semaphore(0), [*range(len(programs))], set()
    allowed = [0] * len(programs)

    def run(index):
        def step():
            after_step()
            if index not in killed and allowed[index] == 0:
                paused.release()
                wake[index].acquire()
            if index in killed:
                raise Killed
            allowed[index] -= 1

        wake[index].acquire()
        try:
            with suppress(Killed):
                programs[index](step)
        finally:
            alive.remove(index)
            paused.release()

    with ThreadPoolExecutor(len(programs)) as pool:
        outcomes = pool.map(run, list(alive))
        while alive:
            index = random.choice(alive)
            allowed[index] = random.randint(1, random.choice([4, 30, 120]))
            if random.random() < 0.1:
                killed.add(index)
            wake[index].release()
            paused.acquire()
        list(outcomes)
