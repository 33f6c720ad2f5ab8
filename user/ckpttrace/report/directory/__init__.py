"""The report and the comparison for traces of directories."""
