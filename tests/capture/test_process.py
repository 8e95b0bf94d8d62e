"""The script runs as under `python script.py`. An empty package beside it stands in for Triton."""

import os
import signal
import subprocess
import sys

import pytest

from bdtool import capture_script
from tests.support import SAMPLES, bdtool

SELF_PORTRAIT = """
import atexit, sys
atexit.register(print, "at exit")
print(__name__, __file__, __spec__ and __spec__.name, sys.argv, sys.path, sys.stdin.read())
print("triton" in sys.modules, "click" in sys.modules, getattr(sys, "customized", None))
raise ValueError("the script's own")
"""
PLACE = "// Triton override: KEY/kernel.ttir\n"


@pytest.fixture
def write(tmp_path, monkeypatch):
    def write(name, text):
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).write_text(text)
        return name

    monkeypatch.chdir(tmp_path)
    write("triton/__init__.py", "__version__ = '3.6.0'")
    write("script.py", "open('ran', 'w').close()")
    return write


@pytest.mark.parametrize("script", [["script.py"], ["-m", "script"]], ids=["file", "module"])
def test_the_script_cannot_tell(write, tmp_path, monkeypatch, script):
    write("script.py", SELF_PORTRAIT)
    write("site/sitecustomize.py", "import sys; sys.customized = True")
    monkeypatch.setenv("PYTHONPATH", os.pathsep.join([str(tmp_path / "site"), str(SAMPLES.parent)]))
    words = [*script, "-o", "two words", "--help", "--", "--limit"]
    plain, captured = (
        subprocess.run([sys.executable, *prefix, *words], input="typed", capture_output=True, text=True)
        for prefix in ([], ["-m", "bdtool", "capture", "-o", "out"])
    )
    assert "False False True" in plain.stdout
    assert (captured.returncode, captured.stdout) == (1, plain.stdout)
    ours = f"{script[-1]}: warning: the script ended with status 1\nsaved 0 launches in out\n"
    assert captured.stderr == plain.stderr + ours


@pytest.mark.parametrize(
    ("ending", "status"), [("sys.exit(7)", 7), ("os._exit(3)", 3), ("os.kill(os.getpid(), 9)", 137)]
)
def test_the_exit_status_is_the_scripts(write, ending, status):
    bdtool("capture", "-o", "out", write("script.py", f"import os, sys; {ending}"), status=status)


def test_a_request_to_terminate_reaches_the_script(write, monkeypatch):
    monkeypatch.setenv("PYTHONPATH", str(SAMPLES.parent))
    write("script.py", "import time; time.sleep(0.3); print(flush=True); time.sleep(60)")
    command = [sys.executable, "-m", "bdtool", "capture", "-o", "out", "script.py"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL) as process:
        process.stdout.readline()
        process.terminate()
        assert process.wait() == 128 + signal.SIGTERM


def test_no_launch_and_older_files_are_pointed_out(write):
    write("out/old.ttir", "")
    capture = capture_script("script.py", output="out")
    assert (capture.files, capture.status) == ((), 0)
    assert [remark.message for remark in capture.remarks] == [
        "the script launched no Triton kernel",
        "this folder also holds 1 IR file from before, such as old.ttir",
    ]


@pytest.mark.parametrize(
    ("triton", "cause"),
    [("import absent", "No module named 'absent'"), ("__version__ = '2.3.1'", "it has 2.3.1")],
)
def test_without_a_usable_triton(write, tmp_path, triton, cause):
    write("triton/__init__.py", triton)
    message = bdtool("capture", "-o", "out", "script.py", status=2).stderr
    assert "capture needs Triton 3" in message
    assert cause in message
    assert not (tmp_path / "ran").exists()
    assert not (tmp_path / "out").exists()


@pytest.mark.parametrize(
    ("words", "message"),
    [
        ("-o out absent.py", "absent.py: error: there is no such script"),
        ("-o script.py script.py", "script.py: error: cannot make this folder"),
        ("-o out --python absent script.py", "absent: error: cannot run this Python"),
        ("-o out --limit 0 script.py", "--limit must be at least 1"),
        ("-o out --override absent.ttir script.py", "cannot read this file"),
        ("-o out --override unmarked.ttir script.py", "does not say which kernel it replaces"),
        ("-o out --override empty.ttir script.py", "has no function"),
        ("-o out --override blocks.ttir script.py", "run the file through `bdtool lower` first"),
        ("-o out --override good.ttir --override good.ttir script.py", "replace the same kernel"),
        ("-o . --override good.ttir script.py", "could overwrite the override"),
    ],
)
def test_bad_input_stops_before_the_script_runs(write, tmp_path, words, message):
    good = (SAMPLES / "vector_add.ttir").read_text()
    write("unmarked.ttir", good)
    write("good.ttir", PLACE + good)
    write("empty.ttir", PLACE)
    write("blocks.ttir", PLACE + (SAMPLES / "matmul_block_pointer.ttir").read_text())
    assert message in bdtool("capture", *words.split(), status=2).stderr
    assert not (tmp_path / "ran").exists()
