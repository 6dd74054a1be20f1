"""The HTTP service: routes, model kinds, tables and storage."""
