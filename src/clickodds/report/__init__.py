"""A run's record, and the page that shows one or several."""

from clickodds.report.page import write_report
from clickodds.report.record import ColumnRecord, ModelRecord, RejectRecord, RunRecord

__all__ = ["ColumnRecord", "ModelRecord", "RejectRecord", "RunRecord", "write_report"]
