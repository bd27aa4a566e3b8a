"""What a fresh process loads."""

import subprocess
import sys


def test_help_and_bad_options_load_no_heavy_library():
    script = (
        "import sys; from rowloom.cli.main import main; "
        "statuses = main(['run', '--help']), main(['run', 'a.csv', '--to', 'out', '--scale', '0']); "
        "print(*statuses, {'pandas', 'prefect', 'mlflow', 'distributed'} & set(sys.modules))"
    )
    result = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True, check=True)
    assert result.stdout.splitlines()[-1] == "0 2 set()"


def test_the_opening_steps_load_no_library_that_only_later_ones_need():
    later = {"xgboost", "sklearn", "matplotlib", "great_expectations", "prefect", "mlflow", "distributed"}
    code = f"import sys, rowloom.flows.foreground; print(*sys.modules.keys() & {later})"
    assert subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=True).stdout == "\n"
