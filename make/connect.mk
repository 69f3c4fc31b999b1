# Tests that need more than `make test` has: a Spark Connect server, and older libraries.

# The lowest versions that pyproject.toml declares, and the latest ones with pandas 3.
OLDEST = $$($(PYTHON) tests/lowest_versions.py)
NEWEST = 'pandas>=3'
# Left out: a test that makes its catalog table in a way new in Spark 4, and one that needs ruff.
QUICK := tests/test_engines.py tests/test_api.py tests/test_ml.py tests/io/test_forms.py \
	tests/execution/test_frames.py tests/execution/test_spark.py \
	-k 'not spark_submit and not a_catalog_table and not generated_files'

.PHONY: connect-test versions-test oldest-test newest-test

connect-test: $(READY) .venv/dev  ## run every command on a Spark Connect server of this machine
	$(BIN)/python -m pip install --quiet --disable-pip-version-check --editable '.[connect]'
	$(RUN) pytest -q -m connect $(ARGS)

versions-test: oldest-test newest-test  ## run quick tests with the oldest libraries, and the newest

oldest-test newest-test: %-test: .venv-%/ready java
	$(RUN) PATH="$$PWD/.venv-$*/bin:$$PATH" .venv-$*/bin/pytest -q $(or $(ARGS),$(QUICK))

.venv-oldest/ready .venv-newest/ready: .venv-%/ready: pyproject.toml
	$(PYTHON) -m venv --clear .venv-$*
	.venv-$*/bin/pip install --quiet --disable-pip-version-check --editable . \
		$(if $(filter oldest,$*),$(OLDEST),$(NEWEST)) pytest hypothesis openpyxl
	@touch $@
