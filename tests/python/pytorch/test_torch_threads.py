"""Our threads beside PyTorch's OpenMP, which may pin the main thread to one core."""

import json
import os
import subprocess
import sys

import anybf16
import pytest

pytest.importorskip("torch")
pytestmark = pytest.mark.skipif(anybf16.get_num_threads() < 2, reason="one core")

REPORT = """
import json, os, pathlib, time
os.sched_setaffinity(0, {cpus})
import torch, anybf16
x = torch.ones(1024, 1024).bfloat16()
anybf16.matmul(x, x)
time.sleep(0.1)  # A worker names itself once it runs.
tasks = pathlib.Path("/proc/self/task").iterdir()
workers = [int(task.name) for task in tasks if (task / "comm").read_text() == "anybf16\\n"]
cpus_of = lambda thread: sorted(os.sched_getaffinity(thread))
print(json.dumps([anybf16.get_num_threads(), cpus_of(0), [cpus_of(w) for w in workers]]))
"""


def threads_of_a_process_on(cpus):
    """Its default number of threads, the CPUs of its main thread, and those of each worker."""
    settings = {"OMP_PROC_BIND": "true", "OMP_PLACES": "threads"}
    command = [sys.executable, "-c", REPORT.format(cpus=cpus)]
    return json.loads(subprocess.check_output(command, env=os.environ | settings))


def test_a_main_thread_that_openmp_pinned_has_workers_on_all_of_the_processs_cores():
    cpus = sorted(os.sched_getaffinity(0))[:2]
    threads, main, workers = threads_of_a_process_on(cpus)
    assert (threads, len(main), workers) == (2, 1, [cpus])


def test_a_confined_process_stays_confined():
    cpus = [max(os.sched_getaffinity(0))]
    assert threads_of_a_process_on(cpus) == [1, cpus, []]
