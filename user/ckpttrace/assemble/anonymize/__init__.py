"""Replace names, so that a trace or a report can be posted in public.

A trace is anonymised before it is measured, so no sentence about it can hold a real name.
"""

from ckpttrace.assemble.anonymize.aliases import Aliases
from ckpttrace.assemble.anonymize.report import anonymize_report
from ckpttrace.assemble.anonymize.trace import anonymize_trace

__all__ = ["Aliases", "anonymize_report", "anonymize_trace"]
