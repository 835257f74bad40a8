from apps.cutover.admin import evidence, procedures

__all__ = ["evidence", "procedures"]
