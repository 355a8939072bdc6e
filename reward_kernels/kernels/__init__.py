"""Governance kernels: functions of a position or a joint action."""
