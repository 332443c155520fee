"""The Django project: it stores, schedules and shows. Importing it must not load Django."""
