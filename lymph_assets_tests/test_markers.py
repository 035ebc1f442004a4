import os
import subprocess
import sys

import pytest

from lymph_assets_tests.support import ROOT, write_file

SKIPPING_TEST = """
import pytest

def test_with_real_data():
    pytest.skip("needs ../shared/data")
"""


@pytest.mark.slow
@pytest.mark.parametrize(("ci", "has_shared", "exit_code"), [("true", True, 1), ("true", False, 0), ("", True, 0)])
def test_a_skip_for_missing_data_fails_only_in_ci_with_the_directory(tmp_path, ci, has_shared, exit_code):
    checkout = write_file(tmp_path / "checkout" / "test_example.py", SKIPPING_TEST).parent
    write_file(checkout / "pytest.ini", "")
    if has_shared:
        (tmp_path / "shared").mkdir()
    environment = os.environ | {"CI": ci, "PYTHONPATH": str(ROOT), "PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1"}
    command = [sys.executable, "-m", "pytest", "-p", "lymph_assets_tests.markers"]
    result = subprocess.run(command, cwd=checkout, env=environment, capture_output=True, text=True)
    assert result.returncode == exit_code, result.stdout
