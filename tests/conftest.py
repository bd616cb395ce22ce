import pytest
import torch
from hypothesis import settings

# Collecting its doctests would import it, and so give every other test a half-made accelerator.
collect_ignore = ["mock_device.py"]

settings.register_profile("seeded", derandomize=True, deadline=None, database=None, max_examples=40)
settings.load_profile("seeded")


@pytest.fixture(autouse=True)
def seeded():
    torch.manual_seed(0)
