"""Running a sweep's jobs."""
