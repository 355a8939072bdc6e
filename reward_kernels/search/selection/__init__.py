"""From a search to a result: validation, the audit, the decision and the test."""
