"""Assessing one project and storing the report. `Reporter` starts it."""

import sys

from sqlalchemy import select

from spanloop.learning.forecasters import make_forecaster
from spanloop.learning.picks import settled_rounds
from spanloop.quality import plots
from spanloop.quality.choosing import weights_over_time
from spanloop.quality.review import LIKELY
from spanloop.service import history
from spanloop.service.assessing import ProjectAssessment
from spanloop.service.fit_process import end_with_parent
from spanloop.service.reports import Report, read_report, stamps
from spanloop.service.store import Store
from spanloop.service.tables import Project, StoredReport, Task
from spanloop.settings import Settings
from spanloop.strategies import expert_names

_KEPT_SUSPECTS, _KEPT_SPOT_CHECKS, _CURVE_POINTS = 20, 5, 200


def write_report(store: Store, project: Project, stamp: str) -> None:
    with store.begin() as db:
        last, annotated, picks = read_report(db, project), stamps(db, project), history.picks(db, project.id)
    assessment = ProjectAssessment(store, project)
    report = Report(labelled=assessment.tasks, estimate=assessment.whole.estimate(), advice=assessment.advice())
    suspects = [finding for finding in assessment.suspects() if finding.score >= LIKELY]
    report.suspected_tasks = len({finding.key for finding in suspects})
    report.findings = suspects[:_KEPT_SUSPECTS] + assessment.spot_checks()[:_KEPT_SPOT_CHECKS]

    earlier = [(tasks, f1) for tasks, f1 in last.curve.items() if tasks < report.labelled]
    report.curve = dict(earlier[:: 1 + len(earlier) // _CURVE_POINTS])
    if report.estimate:
        report.curve[report.labelled] = report.estimate.new_text.f1
        report.plots["curve"] = plots.learning_curve(report.curve, report.advice)
    experts = expert_names(assessment.settings)
    if rounds := settled_rounds(picks.values(), experts):
        weights = weights_over_time(make_forecaster(assessment.settings), experts, rounds)
        report.plots["weights"] = plots.expert_weights(weights)

    with store.begin() as db:
        texts = select(Task.id, Task.text_hash).where(Task.id.in_({finding.key for finding in report.findings}))
        report.stamps = {
            key: hashed + annotated.get(key, "") for key, hashed in db.execute(texts.filter_by(project_id=project.id))
        }
        if (now := db.get(Project, project.id)) and now.tag == project.tag:  # else it was purged meanwhile
            body = report.model_dump(mode="json")
            db.merge(StoredReport(project_id=project.id, stamp=stamp, body=body))


if __name__ == "__main__":
    end_with_parent()
    opened = Store(Settings.read())
    write_report(opened, opened.project(int(sys.argv[1])), sys.argv[2])
