import hashlib
import importlib
import os
from pathlib import Path

from hypothesis import settings

ROOT = Path(__file__).parent.parent

# Numba notices a change to a kernel's own file, but not to a file that the kernel calls into.
sources = [path.read_bytes() for path in sorted((ROOT / "hf_agents").rglob("*.py"))]
digest = hashlib.sha256(b"".join(s for s in sources if b"kernel\n" in s)).hexdigest()
os.environ["NUMBA_CACHE_DIR"] = str(ROOT / ".cache" / "numba" / digest[:12])
os.environ["SDL_VIDEODRIVER"] = "dummy"

settings.register_profile("quick", deadline=None, derandomize=True, max_examples=40, database=None)
settings.load_profile("quick")


def pytest_xdist_setupnodes():
    """QuantEcon compiles when first imported, and two workers that do so at once corrupt its cache."""
    importlib.import_module("quantecon")
