"""One self-contained HTML page for a model of any kind."""
