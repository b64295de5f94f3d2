PYTHON ?= python3
BIN := .venv/bin

.PHONY: demo test package lowest routes sabotage reference benchmarks

demo: .venv/installed
	$(BIN)/hf-agents learn FrozenLake-v1 --epsilon 0.1 --seed 0

test: .venv/dev-installed
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/pytest -q -n 2 --dist worksteal

package:
	$(PYTHON) tests/project/release.py wheel

lowest:
	$(PYTHON) tests/project/release.py lowest

routes: .venv/dev-installed
	ROUTE_SEEDS=40 $(BIN)/pytest -q -n 2 tests/agents/test_all_routes.py

sabotage: .venv/dev-installed
	$(BIN)/python -m tests.project.sabotage

reference: .venv/installed
	$(BIN)/python tests/project/reference.py

benchmarks: .venv/dev-installed
	$(BIN)/python -m benchmarks $(if $(QVBS),--qvbs $(QVBS))

.venv/installed: pyproject.toml
	$(PYTHON) -m venv .venv
	$(BIN)/pip install -q -e .
	touch $@

# Left to choose, pip would fetch a build of torch that takes several GB. MASA's environments
# need none of its dependencies, which include TensorFlow and JAX.
.venv/dev-installed: .venv/installed Makefile
	$(BIN)/pip install -q --no-deps masa-safe-rl==0.3.6
	$(BIN)/pip install -q torch==2.13.0
	$(BIN)/pip install -q -e '.[dev]'
	touch $@
