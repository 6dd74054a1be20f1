"""The Celery worker that runs fits."""
