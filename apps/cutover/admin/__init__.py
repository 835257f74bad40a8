from apps.cutover.admin import evidence, procedures  # noqa: F401 - registers the screens
