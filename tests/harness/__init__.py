"""Real Riata processes, and throwaway PostgreSQL and Redis servers, for tests."""

from tests.harness.requests import finished, fit, submit, upload, wait_until

__all__ = ["finished", "fit", "submit", "upload", "wait_until"]
