# Tests that need more than `make test` has: a Spark Connect server, and older libraries.

# Left out: a test that makes its catalog table in a way new in Spark 4, and one that needs ruff.
QUICK := tests/test_engines.py tests/test_api.py tests/test_ml.py tests/io/test_forms.py \
	tests/execution/test_frames.py tests/execution/test_spark.py \
	-k 'not spark_submit and not a_catalog_table and not generated_files'

.PHONY: connect-test versions-test

connect-test: $(READY) .venv/dev  ## run every command on a Spark Connect server of this machine
	$(BIN)/python -m pip install --quiet --disable-pip-version-check --editable '.[connect]'
	$(RUN) pytest -q -m connect $(ARGS)

versions-test: .venv-oldest/ready java  ## run quick tests with the oldest libraries that are allowed
	$(RUN) PATH="$$PWD/.venv-oldest/bin:$$PATH" .venv-oldest/bin/pytest -q $(or $(ARGS),$(QUICK))

.venv-oldest/ready: pyproject.toml
	$(PYTHON) -m venv --clear .venv-oldest
	.venv-oldest/bin/pip install --quiet --disable-pip-version-check --editable . \
		$$($(PYTHON) tests/lowest_versions.py) pytest hypothesis openpyxl
	@touch $@
