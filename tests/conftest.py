import importlib
import os

from hypothesis import settings

os.environ["SDL_VIDEODRIVER"] = "dummy"

settings.register_profile("quick", deadline=None, derandomize=True, max_examples=40, database=None)
settings.load_profile("quick")


def pytest_xdist_setupnodes():
    """QuantEcon compiles when first imported, and two workers that do so at once corrupt its cache."""
    importlib.import_module("quantecon")
