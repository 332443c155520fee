from pathlib import Path

from benchmarks import __main__ as runner


def test_make_bench_runs_every_benchmark():
    files = Path(runner.__file__).parent.glob("*.py")
    assert {file.stem for file in files if "\ndef run(bench" in file.read_text()} == set(runner.MODULES)
