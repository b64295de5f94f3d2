import inspect
import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
from numba.core.dispatcher import Dispatcher

import hf_agents
from hf_agents._core.compiled import KEPT_FOLDERS

PACKAGE = Path(hf_agents.__file__).parent
MODULES = {
    "__init__": "",
    "constants": "SCALE = 2",
    "inner": "from hf_agents._core.compiled import inner_kernel\n"
    "from hf_agents.constants import SCALE\n"
    "@inner_kernel\ndef scaled(x): return SCALE * x",
    "outer": "from hf_agents._core.compiled import kernel\n"
    "from hf_agents.inner import scaled\n"
    "@kernel\ndef answer(x): return scaled(x)",
    "unrelated": "",
}


@pytest.fixture
def small(tmp_path):
    """A package of one kernel, which calls into another file, with the real decorators."""
    (core := tmp_path / "hf_agents" / "_core").mkdir(parents=True)
    for name in ("__init__", "compiled"):
        shutil.copy(PACKAGE / "_core" / f"{name}.py", core)
    for name, source in MODULES.items():
        (core.parent / f"{name}.py").write_text(source)
    return core.parent


def run(package, **variables):
    """The kernel's answer in a new process, and whether it came from a cache."""
    code = "from hf_agents.outer import answer; print(answer(5), len(answer.stats.cache_hits))"
    environment = {**os.environ, "NUMBA_CACHE_DIR": "", **variables}
    printed = subprocess.check_output(
        [sys.executable, "-Bc", code], cwd=package.parent, env=environment, text=True
    )
    answer, hits = map(int, printed.split())
    return answer, hits > 0


def test_a_kernel_is_compiled_again_just_when_what_it_imports_has_changed(small):
    assert run(small) == (10, False)
    (small / "unrelated.py").write_text("NEW = 1")
    assert run(small) == (10, True)
    (small / "constants.py").write_text("SCALE = 3")
    assert run(small) == (15, False)
    (small / "inner.py").write_text(MODULES["inner"].replace("* x", "+ x"))
    assert run(small) == (8, False)


def test_the_caches_used_longest_ago_are_deleted_from_the_chosen_folder(small, tmp_path):
    chosen = {"NUMBA_CACHE_DIR": str(tmp_path / "chosen")}
    run(small, **chosen)
    [own] = tmp_path.glob("chosen/*/kernels/*")
    for age in range(2 * KEPT_FOLDERS):
        (old := own.with_name(str(age))).mkdir()
        (old / "kernel.nbi").touch()
        os.utime(old, (1000 - age, 1000 - age))
    assert run(small, **chosen) == (10, True)
    kept = {folder.name for folder in own.parent.iterdir()}
    assert kept == {own.name, *map(str, range(KEPT_FOLDERS - 1))}


def test_the_imports_of_a_kernels_module_cover_all_that_it_uses():
    for file in PACKAGE.rglob("*.py"):
        assert not re.search(r"^ *from \.", file.read_text("utf-8"), re.MULTILINE), file
    modules = [vars(each) for name, each in sys.modules.items() if name.startswith("hf_agents.")]
    kernels = {f.py_func for names in modules for f in names.values() if isinstance(f, Dispatcher)}
    assert 0 < len({kernel.__module__ for kernel in kernels}) <= KEPT_FOLDERS / 2
    for kernel in kernels:
        assert "Any" not in str(list(inspect.signature(kernel).parameters.values())), kernel
