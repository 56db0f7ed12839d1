import signal

import psutil

from spanloop import Settings
from spanloop.service.reporter import Reporter
from spanloop.service.store import Store
from spanloop.service.tables import Project


def test_an_assessment_that_gets_no_cpu_time_is_ended_all_the_same(tmp_path):
    reporter = Reporter(Store(Settings(model_dir=tmp_path, report_seconds=1e-9)))
    earlier = set(psutil.Process().children())
    reporter.poll([(Project(id=1, trained_on=100), 200)])
    [assessment] = set(psutil.Process().children()) - earlier
    assessment.suspend()
    try:
        reporter.close()
        assert assessment.wait(60) == -signal.SIGKILL
    finally:
        assessment.is_running() and assessment.kill()
