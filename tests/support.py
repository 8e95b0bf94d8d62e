"""Helpers that tests of several packages share."""

from pathlib import Path

from click.testing import CliRunner

from bdtool.cli.main import main

ROOT = Path(__file__).parent.parent
SAMPLES = ROOT / "samples"
GOLDEN = ROOT / "tests" / "golden"


def bdtool(*words, stdin=None, status=0):
    """Runs the real command in this process, and checks its exit status."""
    result = CliRunner().invoke(main, [str(word) for word in words], input=stdin, catch_exceptions=False)
    assert result.exit_code == status, result.output
    return result
