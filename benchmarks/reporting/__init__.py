"""The tables and figures of a report."""
