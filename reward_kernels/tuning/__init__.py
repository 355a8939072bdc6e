"""Running a study from its first check to its report, for a given space or a proposed one."""
