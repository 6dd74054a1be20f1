"""The HTTP service: routes, model kinds, tables and storage."""

VERSION = "0.1.0"
