import os
import signal
from pathlib import Path

import pytest
from hypothesis import HealthCheck, settings

settings.register_profile(
    "offbeat", derandomize=True, deadline=None, max_examples=25, suppress_health_check=list(HealthCheck)
)
settings.load_profile("offbeat")

# The workers of pytest-xdist have a core each, and more threads would only wait for one another.
os.environ |= {"PJRT_NPROC": "1", "OPENBLAS_NUM_THREADS": "1"}

# A shell starts its background jobs with Ctrl-C ignored.
signal.signal(signal.SIGINT, signal.default_int_handler)

# So that the processes which tests start can import the toys too.
os.environ["PYTHONPATH"] = os.pathsep.join(
    filter(None, [str(Path(__file__).parent), os.getenv("PYTHONPATH")])
)


@pytest.fixture
def out(tmp_path):
    return tmp_path / "run"
