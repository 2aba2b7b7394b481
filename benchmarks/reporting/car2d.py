"""The obstacle-avoidance paper's studies: control rate, and the obstacle's share of the road."""

from tiller.benchmarks.reporting.comparison import success_against
from tiller.benchmarks.reporting.intervals import estimate
from tiller.benchmarks.reporting.page import Page, shown
from tiller.benchmarks.reporting.study import Study

RATES_HZ = (20, 30, 37, 50, 70, 90)
SHARES = [step / 20 for step in range(1, 21)]


def draw(study: Study, page: Page) -> None:
    _int8(study, page)
    success_against(study, page, "rate", RATES_HZ, "decisions a second", "multiple")
    success_against(study, page, "obstacle_share", SHARES, "the obstacle's share of the road", "single")


def _int8(study: Study, page: Page) -> None:
    rows = [["", "float", "int8", "difference"]]
    for arm in study.arms:
        if all("int8" in run.result for run in arm.runs):
            pairs = [(run.result["success_rate"], run.result["int8"]["success_rate"]) for run in arm.runs]
            columns = *zip(*pairs, strict=True), [int8 - exact for exact, int8 in pairs]
            rows.append([arm.name, *(shown(estimate(column), percent=True) for column in columns)])
    if len(rows) > 1:
        page.heading("Success (%) of the int8 files")
        page.say("From each run's closing evaluation, over all its worlds.")
        page.table(rows)
