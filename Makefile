# Needs only make and Python 3.11 or later. Choose one with `make PYTHON=/path/to/python`.

PYTHON ?=
FUZZ_SECONDS ?= 30
CANDIDATES := python3 python3.13 python3.12 python3.11 python3.14 python3.15 python
# The interpreter behind any active virtual environment, which may be the one about to be replaced.
IF_RECENT := import sys; sys.version_info >= (3, 11) and print(sys._base_executable)

# .venv is finished only while this file exists. A moved checkout or new dependencies change its name.
FINISHED := .venv/finished-$(firstword $(shell { pwd; echo "$(PYTHON)"; cat pyproject.toml constraints.txt; } | cksum))
INSTALL := .venv/bin/python -m pip install --quiet --disable-pip-version-check -c constraints.txt
IN_VENV := PATH="$$PWD/.venv/bin:$$PATH:$$PWD/.servers/bin"

.PHONY: demo test lint fuzz
.NOTPARALLEL:

demo: $(FINISHED)
	@$(IN_VENV) evalfarm demo

test: .venv/with-test
	$(IN_VENV) pytest -n 3 --dist worksteal $(ARGS)

lint: .venv/with-lint
	.venv/bin/ruff check .
	.venv/bin/ruff format --check .
	.venv/bin/mypy
	.venv/bin/lint-imports

fuzz: .venv/with-fuzz
	for fuzzer in tests/fuzz/fuzz_*.py; do \
	    .venv/bin/python $$fuzzer -max_total_time=$(FUZZ_SECONDS) -artifact_prefix=.venv/ || exit 1; \
	done

$(FINISHED):
	@for name in $(if $(PYTHON),"$(PYTHON)",$(CANDIDATES)); do \
	    python=$$("$$name" -c '$(IF_RECENT)' 2>/dev/null) && [ -n "$$python" ] && break; \
	done; \
	if [ -z "$$python" ]; then \
	    echo "evalfarm needs Python 3.11 or later. Tried: $(or $(PYTHON),$(CANDIDATES))." >&2; \
	    echo "Install one, or name it: make PYTHON=/path/to/python" >&2; exit 1; \
	fi; \
	echo "Installing evalfarm into .venv with $$python. This takes a minute or two, once." >&2; \
	"$$python" -m venv --clear .venv || { \
	    echo "Could not make .venv. On Debian and Ubuntu, install python3-venv first." >&2; exit 1; }
	@$(INSTALL) -e .
	@touch $@

.venv/with-%: $(FINISHED)
	@echo "Installing the $* tools into .venv." >&2
	@mv $(FINISHED) .venv/unfinished
	@$(INSTALL) -e ".[$*]"
	@mv .venv/unfinished $(FINISHED)
	@touch $@
