"""The recipes for YARN give what threads give, from S3 to HDFS and from HDFS to S3."""

import pytest

from processes import (
    ROOT,
    SPARK_HOME,
    SUBMIT,
    as_options,
    new_python,
    sandbox_in,
)
from servers import QUICK_JVM, assert_same_result, upload

pytestmark = pytest.mark.services

SMALL = {
    "spark.executor.instances": 2,
    "spark.executor.cores": 1,
    "spark.yarn.am.waitTime": "900s",
    "spark.ui.enabled": "false",
    "spark.yarn.jars": f"local:{SPARK_HOME}/jars/*",  # which spares their upload
    **{f"spark.{each}.memory": "1g" for each in ("driver", "executor")},
    **{f"spark.{each}.memoryOverhead": "1g" for each in ("driver", "executor")},
    **{f"spark.{each}.extraJavaOptions": QUICK_JVM for each in ("driver", "executor", "yarn.am")},
}


@pytest.fixture
def submit(hdfs, s3, spark, work, tmp_path):
    """Runs `mine` with a Python and some of Spark's options, and checks the result."""

    def run(python, options, job, source, out):
        with sandbox_in(tmp_path) as sandbox:
            process = sandbox.start(
                *(SUBMIT, *options, *as_options(SMALL), *s3.options, job),
                # As users write them, with the NameNode left to Hadoop's settings.
                upload(work / "input", source).replace(hdfs.uri, "hdfs://"),
                *("--out", out.replace(hdfs.uri, "hdfs://")),
                *("--response", "liver", "--response", "kidney"),
                HADOOP_CONF_DIR=hdfs.conf,
                **sandbox.submitting(python),
            )
            said = process.communicate(timeout=1800)
        logs = [path.read_text()[-3000:] for path in hdfs.folder.rglob("container_*/std*")]
        assert process.returncode == 0, "\n".join([*said, *logs])
        assert_same_result(out, work / "threads")

    return run


def test_client_mode_where_the_dependencies_are_installed(submit, hdfs, s3, tmp_path):
    python, job = new_python(tmp_path / "env", with_dependencies=True), ROOT / "jobs" / "mine.py"
    submit(python, ["--master", "yarn"], job, f"{s3.uri}/client/input", f"{hdfs.uri}/client/out")


def test_cluster_mode_with_make_dist_and_a_bare_python(submit, hdfs, s3, tmp_path):
    (tmp_path / "dist").symlink_to(ROOT / "dist")
    python, job = new_python(tmp_path / "env"), "dist/jobs/mine.py"
    options = ["--properties-file", ROOT / "conf" / "spark-yarn.conf", "--deploy-mode", "cluster"]
    submit(python, options, job, f"{hdfs.uri}/cluster/input", f"{s3.uri}/cluster/out")
