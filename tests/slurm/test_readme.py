"""Runs the README's transcripts. They are here because the last needs Slurm."""

from transcripts import ROOT, follow


def test_each_command_prints_what_the_readme_shows(tmp_path):
    assert follow(ROOT / "README.md", tmp_path) == 5
