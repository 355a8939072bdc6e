"""Repeated Hyperband: a schedule that pauses, promotes and breeds candidates."""
