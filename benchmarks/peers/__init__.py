"""The programs that Riata is timed against, each in an environment of its own."""
