import subprocess
import time


def eventually(condition, seconds=600):
    deadline = time.monotonic() + seconds
    while not (result := condition()):
        assert time.monotonic() < deadline, "it never happened"
        time.sleep(0.2)
    return result


def output_of(*command):
    return subprocess.run(command, capture_output=True, text=True).stdout
