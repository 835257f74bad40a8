"""Requests that await approval: asking, deciding, and what an approver is shown."""
